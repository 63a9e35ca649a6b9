"""Update a run's config, check it, and become Snakemake."""

import argparse
import contextlib
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

from unbraid.config import editing
from unbraid.errors import UserError
from unbraid.orchestration.checks import check_inputs, checked_config
from unbraid.orchestration.lock import clear_dead_lock
from unbraid.pipeline_files import PIPELINE

BUILT_IN_PROFILES = ("workflow/profiles/slurm",)


def launch(arguments: argparse.Namespace, passed_on: list[str], target: str) -> NoReturn:
    out = arguments.out.expanduser().absolute()
    given = arguments.prompts and Path(arguments.prompts).expanduser()
    settings = editing.open_config(out, given if given and given.exists() else None)
    clear_dead_lock(out)
    if not (out / editing.CONFIG).exists():
        settings["name"] = _as_a_name(out.name)
    editing.assign(settings, _assignments(arguments))
    overlays = [editing.read_yaml(file) for file in arguments.configfile]
    extra_files = [file.absolute() for file in arguments.configfile]
    with contextlib.chdir(out if out.exists() else Path.cwd()):
        config = checked_config([settings, *overlays])
        if config["out"] != ".":
            raise UserError("out: must stay `.` in a folder of `unbraid run`. Use --out.")
        summary = check_inputs(config, out / "base", _threads(arguments.cores))
    try:
        editing.save_config(settings, out)
    except OSError as error:
        raise UserError(f"{out} cannot be written ({error.strerror}). Change --out.") from error
    print(f"{summary}\nThe settings are in {out / editing.CONFIG}", file=sys.stderr, flush=True)

    command = [sys.executable, "-m", "snakemake", target, "--snakefile", PIPELINE / "Snakefile"]
    command += ["--configfile", out / editing.CONFIG, *extra_files, "--directory", out]
    if arguments.cores or not arguments.profile:
        command += ["--cores", arguments.cores or "all"]
    for profile in arguments.profile:
        is_ours = profile in BUILT_IN_PROFILES and not Path(profile).exists()
        command += ["--profile", PIPELINE / profile if is_ours else profile]
    if not any(flag in passed_on for flag in ("-n", "--dry-run", "--dryrun", "--verbose")):
        # On a cluster the jobs print elsewhere, so Snakemake's count is all there is to see.
        unsaid = ["rules", "host"] if arguments.profile else ["rules", "host", "progress"]
        command += ["--quiet", *unsaid, "--rerun-incomplete"]
    os.execv(sys.executable, [*map(str, command), *passed_on])


def _assignments(arguments: argparse.Namespace) -> list[tuple[str, Any]]:
    flags = {
        "base.model": arguments.model,
        "prompts.file": arguments.prompts,
        "labeller": arguments.labeller,
        "run": arguments.variant,
        "compute.trust_remote_code": arguments.trust_remote_code,
    }
    given = [(key, value) for key, value in flags.items() if value]
    return given + [editing.parse_assignment(text) for text in arguments.set]


def _as_a_name(text: str) -> str:
    name = "".join(c if c.isascii() and c.isalnum() else "-" for c in text).strip("-")[:100]
    return name if name.lower() not in ("", "published") else "default"


def _threads(cores: str | None) -> int:
    if cores and cores != "all" and not (cores.isdecimal() and int(cores) > 0):
        raise UserError(f"--cores takes a number above 0, or all; got {cores!r}.")
    available = os.cpu_count() or 1
    return min(available, int(cores)) if cores and cores != "all" else available
