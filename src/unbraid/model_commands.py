"""`unbraid generate` and `unbraid export`. They import torch only once their flags are checked."""

import argparse
import json
import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

from unbraid.commands import definitions_in
from unbraid.errors import UserError
from unbraid.extras import require_full_install
from unbraid.settings.axis_names import is_number

logger = logging.getLogger(__name__)


def generate(arguments: argparse.Namespace) -> None:
    if arguments.exact and (
        arguments.explore
        or arguments.greedy
        or arguments.temperature is not None
        or arguments.variant
        or arguments.strength is not None
    ):
        raise UserError(
            "--exact draws at temperature 1: drop --explore, --greedy, --temperature, --strength "
            "and --variant."
        )
    require_full_install("unbraid generate")
    from unbraid.model.exact import load_exact
    from unbraid.model.trained import load

    given = vars(arguments)
    loading = {name: given[name] for name in ("vllm", "trust_remote_code")}
    options = {e: given[e] for e in ("group", "max_new_tokens", "seed") if given[e] is not None}
    options["details"] = True
    if arguments.exact:
        options |= {"strategy": _strategy(arguments.strategy), "most_draws": arguments.most_draws}
        exact = load_exact(arguments.folder, define=definitions_in(arguments.define), **loading)
        responses = exact.generate(arguments.prompt, **options)
        logger.warning("Draws: %d.", responses[0].draws)
    else:
        model = load(arguments.folder, variant=arguments.variant, **loading)
        temperature = 1.0 if arguments.temperature is None else arguments.temperature
        options["temperature"] = 0.0 if arguments.greedy else temperature
        options["strength"] = arguments.strength
        options["strategy"] = _strategy(arguments.strategy, model.names)
        if arguments.explore is None:
            responses = model.generate(arguments.prompt, **options)
        else:
            responses = model.explore(arguments.prompt, arguments.explore, **options)
    for each in responses:
        if arguments.explore and not arguments.json:
            print(f"--- {json.dumps(each.strategy, ensure_ascii=False)}")
        print(json.dumps(vars(each)) if arguments.json else each.text)


def export(arguments: argparse.Namespace) -> None:
    require_full_install("unbraid export")
    from unbraid.model.trained import load
    from unbraid.reading.prompts import read_prompts

    logging.getLogger("unbraid").setLevel(logging.INFO)  # distilling takes minutes
    read = read_prompts(arguments.prompts) if arguments.prompts else []
    trust = arguments.trust_remote_code
    model = load(arguments.folder, variant=arguments.variant, trust_remote_code=trust)
    written = model.export(
        arguments.out,
        [_strategy(each, model.names) for each in arguments.strategy or []],
        group=arguments.group,
        prompts=[each.messages or each.text for each in read] or None,
        steps=arguments.steps,
    )
    for folder, kl in written.items():
        print(f"{folder}: distilled, to within {kl:.3f} nats a response" if kl else folder)


def _strategy(text: str | None, names: Mapping[str, Sequence[str | None]] | None = None) -> Any:
    """Parse `--strategy`: a code's number or name, or AXIS=VALUE pairs separated by commas."""

    def word(each: str) -> int | str:
        return int(each) if is_number(each) and len(each) < 10 else each

    if not text or "=" not in text or any(text in each for each in (names or {}).values()):
        return text and word(text)
    pairs = (each.partition("=") for each in re.split(r",(?=[^,=]+=)", text))
    return {word(axis.strip()): word(value.strip()) for axis, _, value in pairs}
