"""Keeps samples, axes and trained models from being made again only because of an upgrade.

Snakemake reruns a job when the job's `watched` param changes, and that param holds a hash of the
job's code. After an upgrade, each costly job therefore goes on showing Snakemake the param with
which it last ran. It does so only while its settings and its code stay as they were at the
upgrade, so a changed setting or an edit still reruns it. Snakemake's records are only read.
"""

import ast
import json
import pkgutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from unbraid import __version__
from unbraid.errors import UserError
from unbraid.library.layout import RELEASE_RECORD
from unbraid.pipeline import stages
from unbraid.pipeline.fingerprint import stage_fingerprint
from unbraid.pipeline.params import watched_text
from unbraid.pipeline_files import IS_CHECKOUT
from unbraid.seeds import stable_id
from unbraid.settings.schema import Training
from unbraid.storage.atomic import write_text
from unbraid.storage.migration import current_stage, former_mixture_keys, migrate_config

STAGES = [module.name for module in pkgutil.iter_modules(stages.__path__)]
# An upgrade reruns these stages. They need no model, and nothing costly descends from them.
CHEAP = {name for name in STAGES if name.startswith(("evaluate", "theory"))}
CHEAP |= {"verify", "choose_best", "finish_model", "publish_axes", "discover_in_text"}
CHEAP |= {"collect", "figures", "report"}


class KeptWork(NamedTuple):
    """The jobs of a run that other releases made."""

    # Maps a hash of the `watched` text that this release gives a job to the text recorded for it.
    params: Mapping[str, str]
    news: str | None = None  # for the user, on the first run after an upgrade

    def save(self, out: Path) -> None:
        record = {"package_version": release(), "kept_params": self.params}
        write_text(out / RELEASE_RECORD, json.dumps(record))


@cache
def release() -> str:
    """Return the name of this release.

    Two installs from git may share a version, so outside a checkout a hash of the code is added.
    """
    if IS_CHECKOUT:
        return __version__
    return f"{__version__}+{stable_id(*map(stage_fingerprint, STAGES))[:8]}"


def kept_work(out: Path) -> KeptWork:
    """Return the costly jobs in the folder `out` that were made by other releases."""
    # If a run has no record, its base model's folder says which release made it.
    files = [file for file in (out / RELEASE_RECORD, out / "base/unbraid.json") if file.is_file()]
    record = json.loads(files[0].read_bytes()) if files else {}
    if (before := record.get("package_version", release())) == release():
        return KeptWork(record.get("kept_params", {}))
    # Labels are costly only where the supervised ceiling was trained on them.
    cheap = CHEAP if (out / "assignments/labels.parquet").exists() else {*CHEAP, "label"}
    params = {}
    for file in filter(Path.is_file, Path(".snakemake/metadata").rglob("*")):
        job = json.loads(file.read_bytes())
        is_of_this_run = any(Path(e).resolve().parent == out.resolve() / "logs" for e in job["log"])
        if is_of_this_run and job["rule"] in set(STAGES) - cheap and job.get("params"):
            settings, *watches, _ = json.loads(recorded := ast.literal_eval(job["params"][0]))
            migrate_config(settings, warns=False)
            today = watched_text(current_stage(job["rule"], file), settings, watches)
            params[stable_id(today)] = recorded
    return KeptWork(
        params,
        f"{out.resolve()} was made by unbraid {before}, and this is {release()}. Its samples, axes "
        "and trained models are kept, and what is cheap is redone. To redo all, use a new folder.",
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
