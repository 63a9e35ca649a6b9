"""A job reruns when its code changes. That must not follow from an upgrade unasked."""

import json
import pkgutil
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from unbraid import __version__
from unbraid.pipeline import stages
from unbraid.pipeline.fingerprint import stage_fingerprint
from unbraid.pipeline_files import IS_CHECKOUT
from unbraid.seeds import stable_id
from unbraid.storage.atomic import atomically

RECORD = "made_with.json"
# They judge or show what the others stored, and nothing that is trained descends from them.
ALWAYS_CURRENT = {
    "verify",
    "evaluate_payoff",
    "figures",
    "report",
    "draw_preview",
    "draw_axes",
    "theory_claims",
    "theory_figure",
}


@cache
def release() -> str:
    """Two installs from git may share a version, so the code counts too. Not so in a checkout."""
    if IS_CHECKOUT:
        return __version__
    code = (stage_fingerprint(module.name) for module in pkgutil.iter_modules(stages.__path__))
    return f"{__version__}+{stable_id(*code)[:8]}"


def code_of(stage: str) -> str:
    return f"{release()} {stage_fingerprint(stage)}"


def is_kept(stage: str, before: list[Any], now: list[Any], defaults: Mapping[str, Any]) -> bool:
    """Whether another release has done this job, with these settings. Each list ends in code.

    A setting that the other release lacked must have its default.
    """
    if stage in ALWAYS_CURRENT or before[-1].partition(" ")[0] == release():
        return False
    known = list(_settings(defaults))

    def same(old: Any, new: Any) -> bool:
        if not (isinstance(old, dict) and isinstance(new, dict)):
            return bool(old == new)
        return old.keys() <= new.keys() and all(
            same(old[key], value) if key in old else (key, value) in known
            for key, value in new.items()
        )

    return len(before) == len(now) and all(map(same, before[:-1], now[:-1]))


def news_of_an_upgrade(out: Path, upgrade_to: str | None) -> tuple[str | None, bool]:
    """What to tell the user, if anything, and whether the run may go on."""
    before, now = _made_with(out), release()
    if before in (None, now) or upgrade_to == now:
        return None, True
    news = f"{out.resolve()} was made by unbraid {before}, and this is {now}."
    redo = f"To redo it, add: --config upgrade_to={now}"
    if (out / RECORD).exists():
        return f"{news} What is finished is kept. {redo}", True
    # The first release had other files between its steps.
    return (
        f"{news} Running would delete and redo finished steps. Its tables and models still load "
        f"as they are.\n  {redo}\n  Or write to a new folder."
    ), False


def record_release(out: Path) -> None:
    with atomically(out / RECORD) as partial:
        partial.write_text(json.dumps({"package_version": release()}))


def _settings(section: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        yield key, value
        if isinstance(value, dict):
            yield from _settings(value)


def _made_with(out: Path) -> str | None:
    # The first release kept no record of its own.
    for file in (out / RECORD, out / "base" / "unbraid.json"):
        if file.is_file() and (out / "base").is_dir():
            return str(json.loads(file.read_text())["package_version"])
    return None
