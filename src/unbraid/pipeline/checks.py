"""All that can be found wrong with a run before it starts, the quickest first."""

import copy
import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from snakemake.utils import update_config
from tokenizers import Tokenizer

from unbraid.analysis.calibration import NOT_SAMPLED_HERE
from unbraid.analysis.labellers import own_labeller
from unbraid.analysis.verifying.functions import Case
from unbraid.analysis.verifying.verifiers import Judge, check_answers_column
from unbraid.errors import UserError
from unbraid.model.folders.base_folders import locate
from unbraid.pipeline_files import PIPELINE
from unbraid.reading.folders import files_in
from unbraid.reading.prompts import Prompt, as_json, read_prompts, texts_by_group
from unbraid.reading.response_rows import Response
from unbraid.reading.responses import ResponseTable
from unbraid.reading.splits import split_prompts
from unbraid.settings.schema import Config
from unbraid.settings.validation import check_groups, resolve
from unbraid.storage.tables import Row, read_manifest
from unbraid.user_functions import load_function

logger = logging.getLogger(__name__)
ADVISED_PROMPTS = 100  # for training, in a group
# A larger table is checked by the job that reads it, and not twice.
MOST_BYTES_CHECKED = 2**26


def checked_config(settings: Mapping[Any, Any]) -> Config:
    defaults = yaml.safe_load((PIPELINE / "config.yaml").read_bytes())
    merged = copy.deepcopy(defaults)
    for key, value in json.loads(json.dumps(settings)).items():
        try:
            update_config(merged, {key: value})
        except (TypeError, AttributeError):  # a section where a value belongs
            merged[key] = value
    return resolve(merged, defaults)


def check_inputs(config: Config, taken_base: Path, threads: int) -> list[str]:
    """Returns lines on what was read, and on the time that the run will take."""
    if config["labeller"]:
        own_labeller(config["labeller"])
    verifier = config["verifier"]
    if verifier["function"]:
        load_function(verifier["function"], "verifier")
    reading, table = config["prompts"], config["responses"]["file"]
    size = sum(file.stat().st_size for file in files_in(Path(table))) if table else 0
    if size > MOST_BYTES_CHECKED and not config["base"]["model"]:
        return []
    how = reading["column"], reading["template"]
    if table:
        responses = ResponseTable(Path(table), *how, config["responses"]["columns"])
        responses.check_can_be_searched()
        if config["base"]["model"]:
            responses.check_can_be_encoded()
        prompts, said = responses.prompts, f"{responses.counts.total()} responses to "
        Judge(verifier, lambda: cases_in(responses.responses()), responses.dealt).close()
    else:
        prompts, said = read_prompts(Path(reading["file"] or ""), *how), ""
        if verifier["answers"]:
            check_answers_column(verifier["answers"], (each.columns for each in prompts))
    rows = split_prompts(groups := texts_by_group(prompts), reading, config["seed"])
    check_groups(config, groups)
    _warn_of_too_few(rows, config)
    splits = Counter(row["split"] for row in rows)
    counts = ", ".join(f"{splits[name]} {name}" for name in ("train", "validation", "test"))
    lines = [f"{said}{len(rows)} prompts: {counts}."]
    if config["base"]["model"]:
        lines += _check_against_model(config, prompts, rows, taken_base, threads)
    return [*lines, NOT_SAMPLED_HERE] if table and config["run"] else lines


def cases_in(responses: Iterable[Response]) -> Iterator[Case]:
    """As a verifier gets them in a run, where the user's columns have been stored as JSON."""
    for each in responses:
        row = json.loads(as_json(each.columns) or "{}") | {"prompt": each.prompt.text}
        yield Case(row, each.text, each.spans, each.finished, each.place, each.row_size)


def _warn_of_too_few(rows: Sequence[Row], config: Config) -> None:
    training = [
        row["group"] if config["use_groups"] else "all" for row in rows if row["split"] == "train"
    ]
    group, count = Counter(training).most_common()[-1]
    if count < ADVISED_PROMPTS:
        logger.warning(
            "The group %r has only %d training prompts. The search compares halves of them, so "
            "with under %d it finds only the plainest strategies, and often none. Add prompts.",
            group,
            count,
            ADVISED_PROMPTS,
        )
    if config["sample"]["per_prompt"] < 2 and not config["responses"]["file"]:
        logger.warning(
            "With one response to each prompt, nothing can be found. Raise sample.per_prompt."
        )


def _check_against_model(
    config: Config, prompts: Sequence[Prompt], rows: Sequence[Row], taken: Path, threads: int
) -> list[str]:
    folder, texts = _base_folder(config, taken), [each.text for each in prompts]
    _refuse_far_too_long(folder, max(texts, key=len))

    # Only now, because torch takes seconds to import.
    from unbraid.model.backbone.loading import Loading, load_outline
    from unbraid.model.backbone.text import check_context, encode_prompts
    from unbraid.pipeline.estimate import estimate

    trust, sample = config["compute"]["trust_remote_code"], config["sample"]
    model, tokenizer = load_outline(folder, Loading(trust_remote_code=trust))
    ids = encode_prompts(
        tokenizer, [e.messages or e.text for e in prompts], sample["prefill"], sample["template"]
    )
    check_context(model, texts, ids, sample["max_new_tokens"])
    return [] if config["responses"]["file"] else [estimate(config, model, rows, ids, threads)]


def _refuse_far_too_long(folder: Path, text: str) -> None:
    """From its beginning alone, and without torch. Tokenizing all of a huge prompt takes long."""
    try:
        config = json.loads((folder / "config.json").read_bytes())
        size = context = int(config.get("text_config", config)["max_position_embeddings"])
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception:  # which is all that tokenizers raises. The exact check comes later.
        return
    while 0 < (size := 2 * size) < len(text):
        if len(tokenizer.encode(text[:size])) > 2 * context:
            raise UserError(
                f"The prompt {text[:60]!r} has {len(text):,} characters, far beyond the model's "
                f"context of {context} tokens. Shorten it."
            )


def _base_folder(config: Config, taken: Path) -> Path:
    """The run's own copy, where it is the model asked for: that needs no network."""
    wanted = {"model": config["base"]["model"] or "", "revision": config["base"]["revision"]}
    if (taken / "unbraid.json").exists() and read_manifest(taken, "base")["settings"] == wanted:
        return taken
    return locate(wanted["model"] or "", wanted["revision"])[0]
