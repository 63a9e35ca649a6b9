"""The commands that use a model. They import torch only once their flags are checked."""

import argparse
import json
import logging

from unbraid.axes.strategies import parsed_strategy
from unbraid.commands import definitions_in
from unbraid.errors import UserError
from unbraid.extras import require_full_install

logger = logging.getLogger(__name__)


def generate(arguments: argparse.Namespace) -> None:
    if arguments.exact and (arguments.variant or arguments.strength is not None):
        raise UserError("--exact uses no fitted model: drop --strength and --variant.")
    require_full_install("unbraid generate")
    from unbraid.model.trained import load, load_exact

    given = vars(arguments)
    loading = {name: given[name] for name in ("vllm", "device", "trust_remote_code")}
    loading["define"] = definitions_in(arguments.define)
    if arguments.exact:
        model = load_exact(arguments.folder, **loading)
    else:
        model = load(arguments.folder, variant=arguments.variant, **loading)
    names = "group", "max_new_tokens", "seed", "strength", "draws", "most_draws", "check"
    options = {name: given[name] for name in names}
    options["temperature"] = 0.0 if arguments.greedy else arguments.temperature
    options |= {"strategy": parsed_strategy(arguments.strategy, model.names, model.axes)}
    if arguments.explore is None and not arguments.json:
        # Plain text cannot say that it missed, so this call raises an error on a miss.
        print(*model.generate(arguments.prompt, **options))
        return
    if arguments.explore is None:
        responses = model.generate(arguments.prompt, details=True, **options)
    else:
        responses = model.explore(arguments.prompt, arguments.explore, details=True, **options)
    for each in responses:
        if not arguments.json:
            print(f"--- {json.dumps(each.strategy, ensure_ascii=False)}")
        print(json.dumps(vars(each)) if arguments.json else each.text)


def export(arguments: argparse.Namespace) -> None:
    require_full_install("unbraid export")
    from unbraid.model.trained import load
    from unbraid.reading.prompts import read_prompts

    logging.getLogger("unbraid").setLevel(logging.INFO)  # distilling takes minutes
    read = read_prompts(arguments.prompts) if arguments.prompts else []
    loading = {name: vars(arguments)[name] for name in ("variant", "device", "trust_remote_code")}
    model = load(arguments.folder, define=definitions_in(arguments.define), **loading)
    written = model.export(
        arguments.out,
        [parsed_strategy(each, model.names, model.axes) for each in arguments.strategy or []],
        group=arguments.group,
        prompts=[each.messages or each.text for each in read] or None,
        steps=arguments.steps,
        verifier=arguments.verifier,
    )
    for folder, kl in written.items():
        print(f"{folder}: distilled, to within {kl:.3f} nats a response" if kl else folder)


def serve(arguments: argparse.Namespace) -> None:
    require_full_install("unbraid serve")
    from unbraid.model.serving.server import serve

    logging.getLogger("unbraid").setLevel(logging.INFO)
    names = "variant", "host", "port", "python", "passed_on"
    serve(arguments.folder, *(vars(arguments)[name] for name in names))
