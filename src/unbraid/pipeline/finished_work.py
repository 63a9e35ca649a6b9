"""A job reruns when its code changes. After an upgrade, that holds only for the cheap stages.

Samples, trained models and all that they descend from are adopted: Snakemake's record of each is
rewritten to say that today's code made it, with the settings that it had.
"""

import ast
import json
import pkgutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from unbraid import __version__
from unbraid.errors import UserError
from unbraid.fingerprint import stage_fingerprint
from unbraid.library.out_folder import RECORD
from unbraid.pipeline import stages
from unbraid.pipeline.params import watched_text
from unbraid.pipeline_files import IS_CHECKOUT
from unbraid.seeds import stable_id
from unbraid.settings.schema import Training
from unbraid.storage.atomic import atomically
from unbraid.storage.migration import current_stage, former_mixture_keys, migrate_config

STAGES = [module.name for module in pkgutil.iter_modules(stages.__path__)]
# They need no model, and nothing that is sampled or trained descends from them.
CHEAP = {name for name in STAGES if name.startswith(("evaluate", "theory"))}
CHEAP |= {"verify", "choose_best", "finish_model", "publish_axes", "collect"}
CHEAP |= {"draw_axes", "figures", "report"}
# These are cheap too, unless the run has one of these: costly work, or names, made from theirs.
CHEAP_WITHOUT = {
    "read_responses": ["samples.parquet"],
    "discover": ["assignments/axis", "axes/named_axes"],
    "label": ["assignments/labels.parquet"],
}


@cache
def release() -> str:
    """Two installs from git may share a version, so the code counts too. Not so in a checkout."""
    if IS_CHECKOUT:
        return __version__
    return f"{__version__}+{stable_id(*map(stage_fingerprint, STAGES))[:8]}"


def adopt_after_an_upgrade(out: Path) -> str | None:
    """Keeps the costly work in `out` if another release made it, and returns a line on that."""
    # The model's own folder says which release made a run that has no record.
    files = [file for file in (out / RECORD, out / "base/unbraid.json") if file.is_file()]
    if not files or (before := json.loads(files[0].read_bytes())["package_version"]) == release():
        return None
    cheap = CHEAP | {
        name for name, own in CHEAP_WITHOUT.items() if not any((out / e).exists() for e in own)
    }
    for file in filter(Path.is_file, Path(".snakemake/metadata").rglob("*")):
        record = json.loads(file.read_bytes())
        is_of_this_run = any(
            Path(e).resolve().parent == out.resolve() / "logs" for e in record["log"]
        )
        if is_of_this_run and record["rule"] in set(STAGES) - cheap and record.get("params"):
            settings, *watches, _ = json.loads(ast.literal_eval(record["params"][0]))
            migrate_config(settings, warns=False)
            record["params"] = [
                repr(watched_text(current_stage(record["rule"], file), settings, watches))
            ]
            record["input"] = None  # a rule may name other inputs now; their dates still count
            with atomically(file) as partial:
                partial.write_text(json.dumps(record))
    return (
        f"{out.resolve()} was made by unbraid {before}, and this is {release()}. Its samples and "
        "trained models are kept, and what is cheap is redone. To redo all, use a new folder."
    )


def check_keeps_earlier_models(out: Path, variants: Mapping[str, Training]) -> None:
    """Refuse to train over an earlier release's model only because its variant has changed."""
    for name, row in variants.items():
        files = (out / "models" / name).glob("*/unbraid.json")
        for file in files if row["latent"] == "text_mixture" else ():
            if keys := former_mixture_keys(json.loads(file.read_bytes())):
                raise UserError(
                    f"The variant mixture has changed since {file.parent} was trained. To keep "
                    f"that model, put `{name}: {json.dumps(keys)}` under `variants` in the config. "
                    f"To train the new one in its place, delete {file.parent.parent}."
                )


def record_release(out: Path) -> None:
    with atomically(out / RECORD) as partial:
        partial.write_text(json.dumps({"package_version": release()}))
