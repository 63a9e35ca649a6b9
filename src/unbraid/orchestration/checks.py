"""All that can be found wrong with a run before it starts, the quickest first."""

import copy
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from snakemake.utils import update_config

from unbraid.config.schema import Config
from unbraid.config.validation import resolve
from unbraid.data.prompts import read_prompts, texts_by_group
from unbraid.data.splits import split_prompts
from unbraid.errors import UserError
from unbraid.evaluation.labellers import own_labeller
from unbraid.pipeline_files import PIPELINE
from unbraid.storage.base_folders import locate
from unbraid.storage.tables import read_manifest


def checked_config(overlays: Sequence[Mapping[Any, Any]]) -> Config:
    defaults = yaml.safe_load((PIPELINE / "config.yaml").read_bytes())
    merged = copy.deepcopy(defaults)
    for overlay in overlays:
        update_config(merged, json.loads(json.dumps(overlay, default=str)))
    for flag, section, key in (("--model", "base", "model"), ("--prompts", "prompts", "file")):
        if isinstance(merged[section], dict) and not merged[section].get(key):
            raise UserError(f"A new run needs {flag}.")
    return resolve(merged, defaults)


def check_inputs(config: Config, taken_base: Path, threads: int) -> str:
    """Returns a line on what was read, and one with the time that the run will take."""
    prompts = read_prompts(Path(config["prompts"]["file"] or ""))
    rows = split_prompts(texts_by_group(prompts), config["prompts"], config["seed"])
    if config["labeller"]:
        own_labeller(config["labeller"])
    folder = _base_folder(config, taken_base)

    # Only now, because torch takes seconds to import.
    from unbraid.backbone.loading import Loading, load_outline
    from unbraid.backbone.text import check_context, encode_prompts
    from unbraid.orchestration.estimate import estimate

    trust = config["compute"]["trust_remote_code"]
    model, tokenizer = load_outline(folder, Loading(trust_remote_code=trust))
    ids = encode_prompts(tokenizer, [each.messages or each.text for each in prompts])
    check_context(model, [each.text for each in prompts], ids, config["sample"]["max_new_tokens"])
    splits = [row["split"] for row in rows]
    counts = ", ".join(f"{splits.count(s)} {s}" for s in ("train", "validation", "test"))
    return f"{len(rows)} prompts: {counts}.\n{estimate(config, model, rows, ids, threads)}"


def _base_folder(config: Config, taken: Path) -> Path:
    """The run's own copy, where it is the model asked for: that needs no network."""
    wanted = {"model": config["base"]["model"] or "", "revision": config["base"]["revision"]}
    if (taken / "unbraid.json").exists() and read_manifest(taken, "base")["settings"] == wanted:
        return taken
    return locate(wanted["model"] or "", wanted["revision"])[0]
