"""A job reruns when its code changes. That must not follow from an upgrade unasked."""

import json
import pkgutil
from pathlib import Path

from unbraid import __version__, stages
from unbraid.atomic import atomically
from unbraid.fingerprint import stage_fingerprint
from unbraid.pipeline_files import IS_CHECKOUT
from unbraid.seeds import stable_id

RECORD = "made_with.json"


def release() -> str:
    """Two installs from git may share a version, so the code counts too. Not so in a checkout."""
    if IS_CHECKOUT:
        return __version__
    code = (stage_fingerprint(module.name) for module in pkgutil.iter_modules(stages.__path__))
    return f"{__version__}+{stable_id(*code)[:8]}"


def unasked_upgrade(out: Path, upgrade_to: str | None, tried_keeping: bool) -> str | None:
    """Why the run must not go on, if so."""
    before, now = _made_with(out), release()
    if before in (None, now) or upgrade_to == now:
        return None
    # The first release had other files between its steps, so its runs cannot be continued.
    can_keep = (out / RECORD).exists() and not tried_keeping
    keep = "  To keep what is finished and do only the rest, add: --rerun-triggers mtime\n"
    return (
        f"{out.resolve()} was made by unbraid {before}, and this is {now}. Running would "
        "delete and redo finished steps. Its tables and models still load as they are.\n"
        f"{keep if can_keep else ''}"
        f"  To redo it, add: --config upgrade_to={now}\n"
        "  Or write to a new folder."
    )


def record_release(out: Path) -> None:
    with atomically(out / RECORD) as partial:
        partial.write_text(json.dumps({"package_version": release()}))


def _made_with(out: Path) -> str | None:
    # The first release kept no record of its own.
    for file in (out / RECORD, out / "base" / "unbraid.json"):
        if file.is_file() and (out / "base").is_dir():
            return str(json.loads(file.read_text())["package_version"])
    return None
