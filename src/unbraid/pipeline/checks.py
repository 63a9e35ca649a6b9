"""Checks a run's inputs before it starts, with the quickest checks first."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tokenizers import Tokenizer

from unbraid.analysis.calibration import NOT_SAMPLED_HERE
from unbraid.analysis.verifying.verifiers import Judge, check_answers_column
from unbraid.axes.defined import counted_axes
from unbraid.defaults import MAX_NEW_TOKENS
from unbraid.errors import DamagedFile, UserError
from unbraid.library.table_checks import (
    Columns,
    cases_in,
    check_functions,
    checked_splits,
    levels_of,
)
from unbraid.model.folders.base_folders import locate
from unbraid.reading.prompts import Prompt, read_prompts
from unbraid.reading.responses import ResponseTable
from unbraid.report.user_columns import check_can_be_shown
from unbraid.settings.schema import Config
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row, read_manifest


def check_inputs(config: Config, taken_base: Path, threads: int) -> list[str]:
    """Check the inputs, and return lines on what was read and how long the run will take."""
    check_functions(config)
    if file := config["responses"]["file"]:
        table = _checked_table(Path(file), config)
        if config["base"]["model"]:
            table.check_can_be_encoded()
        prompts, said = table.prompts, f"{table.size} responses to "
    else:
        how = config["prompts"]
        prompts, said = read_prompts(Path(how["file"] or ""), how["column"], how["template"]), ""
        if column := config["verifier"]["answers"]:
            check_answers_column(column, (each.columns for each in prompts))
        check_can_be_shown(config["report"]["columns"], (each.columns for each in prompts), [])
    rows, counts = checked_splits(prompts, config)
    lines = [said + counts]
    if config["base"]["model"]:
        lines += _check_against_model(config, prompts, rows, taken_base, threads)
    return [*lines, NOT_SAMPLED_HERE] if file and config["run"] else lines


def _checked_table(file: Path, config: Config) -> ResponseTable:
    """Read a table of responses, and check that it has the columns which the settings name."""
    table = ResponseTable(file, *Columns.in_config(config))
    table.check_can_be_searched()
    Judge(config["verifier"], lambda: cases_in(table.responses()), table.dealt).close()
    levels_of(table, config)
    rows, held = (each.columns for each in table.responses()), [*table.reader.taken, *table.columns]
    check_can_be_shown(config["report"]["columns"], rows, held)
    return table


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
    check_context(model, texts, ids, (cap := sample["max_new_tokens"]) or 1)
    # Without a cap, the estimate follows the first samples.
    is_known = cap and not config["responses"]["file"]
    # A generous cap says nothing of the responses' length, so the estimate is for a usual one.
    return (
        [estimate(config, model, rows, ids, min(cap or 0, MAX_NEW_TOKENS), threads)]
        if is_known
        else []
    )


def _refuse_far_too_long(folder: Path, text: str) -> None:
    """Refuse a huge prompt by its beginning alone, since tokenizing all of it takes long."""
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
    """Return the base model's folder. The run's own copy is preferred, as it needs no network."""
    wanted = {"model": config["base"]["model"] or "", "revision": config["base"]["revision"]}
    if (taken / "unbraid.json").exists() and read_manifest(taken, "base")["settings"] == wanted:
        return taken
    return locate(wanted["model"] or "", wanted["revision"])[0]


def try_definitions(definitions: Mapping[str, str], config: Config) -> None:
    """Refuse a new definition that fails on the responses stored in the current folder.

    By the time that a job met the failure, Snakemake would have deleted the axes, and the models
    that were trained on them would be out of date.
    """
    stored = Path("responses.parquet" if config["responses"]["file"] else "samples.parquet")
    with suppress(DamagedFile):  # that table is yet to be made
        counted_axes(definitions, Table(stored), config["use_groups"])
