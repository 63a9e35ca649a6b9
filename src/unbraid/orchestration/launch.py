"""Update a run's config, check it, and run Snakemake on exactly that."""

import contextlib
import filecmp
import json
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unbraid.config.editing import CONFIG, EditableConfig, check_folder
from unbraid.config.reading import parse_assignment, read_settings_file
from unbraid.data.sources import as_a_file
from unbraid.errors import UserError
from unbraid.orchestration.checks import check_inputs, checked_config
from unbraid.orchestration.gpus import visible_gpus
from unbraid.orchestration.lock import STARTED, only_launch, still_going
from unbraid.orchestration.snakemake_flags import SnakemakeFlags, checked_flags
from unbraid.pipeline_files import PIPELINE
from unbraid.storage.atomic import atomically

logger = logging.getLogger(__name__)
TEMPLATE = PIPELINE / "workflow" / "own_prompts.yaml"
FILES = ("prompts", "responses")
# What Snakemake is given: the config as it was checked, in a form that reads one way only.
CHECKED = Path(".snakemake/unbraid.config.json")


@dataclass(frozen=True)
class Launch:
    """Later settings win: a profile's, the folder's, the `overlays`, and then the `settings`."""

    out: Path
    target: str = "all"
    trains: bool = True
    sources: Mapping[str, Any] = field(default_factory=dict)  # of prompts, or of responses
    overlays: Sequence[Path | Mapping[str, Any]] = ()
    settings: Sequence[tuple[str, Any]] = ()
    cores: str | None = None
    profiles: Sequence[str] = ()
    passed_on: Sequence[str] = ()
    own_flags: Sequence[str] = ()

    def run(self) -> int:
        """Returns Snakemake's exit status."""
        out = Path(os.path.expanduser(self.out)).absolute()  # noqa: PTH111 (it never raises)
        flags = checked_flags(self.passed_on, self.profiles, self.own_flags)
        try:
            with contextlib.ExitStack() as stack:
                return self._run(out, flags, stack)
        except OSError as error:
            name = error.filename or out
            raise UserError(f"{name} cannot be used ({error.strerror}). Change --out.") from error

    def _run(self, out: Path, flags: SnakemakeFlags, stack: contextlib.ExitStack) -> int:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        files = {
            name: as_a_file(each, scratch)
            for name, each in self.sources.items()
            if each is not None
        }
        exists = check_folder(out, next(iter(files.values()), None))
        if exists and not flags.only_looks:
            stack.enter_context(only_launch(out))
        config = self._config(out, exists, files, flags)
        with contextlib.chdir(out if exists else Path.cwd()):
            checked = checked_config(config.values)
            if checked["out"] != ".":
                raise UserError("out: must stay `.` in a folder of `unbraid run`. Use --out.")
            summary = check_inputs(checked, out / "base", _threads(self.cores))
        if flags.only_looks:
            _copy_inputs(config, out, is_written=False)
            print(*summary, "Nothing is saved.", sep="\n", file=sys.stderr, flush=True)
            return self._snakemake(
                config, scratch / "config.json", out if exists else scratch, flags
            )
        if not exists:
            stack.enter_context(only_launch(out))
            if (out / CONFIG).exists():
                raise still_going(out)
        before = (out / CONFIG).read_bytes() if exists else None
        _copy_inputs(config, out, is_written=True)
        config.save(out / CONFIG)
        print(
            *summary, f"The settings are in {out / CONFIG}", sep="\n", file=sys.stderr, flush=True
        )
        (out / STARTED).unlink(missing_ok=True)
        status = self._snakemake(config, out / CHECKED, out, flags)
        if status and before and not (out / STARTED).exists():
            with atomically(out / CONFIG) as partial:
                partial.write_bytes(before)
            logger.warning("Nothing ran, so the settings stay as they were.")
        return status

    def _config(
        self, out: Path, exists: bool, files: Mapping[str, Path], flags: SnakemakeFlags
    ) -> EditableConfig:
        config = EditableConfig(out / CONFIG if exists else TEMPLATE)
        if not exists:
            config.set("name", _as_a_name(out.name))
            if visible_gpus() and ("compute.device", "cpu") not in self.settings:
                config.lay_over(read_settings_file(TEMPLATE.with_name("on_a_gpu.yaml")))
        # `discover` leaves what a folder has trained, and the report on that.
        if not (self.trains or (out / "models").exists()):
            config.set("run", [])
        elif config.get("run") == []:
            config.set("run", read_settings_file(TEMPLATE)["run"])
        if not self.trains:
            config.set("discover.in_a_run", True)
        profile = (
            parse_assignment(each, "The profile's config") for each in flags.profile_settings
        )
        config.lay_over({key: value for key, value in profile if config.get(key) is None})
        for each in self.overlays:
            overlay = read_settings_file(each) if isinstance(each, Path) else each
            config.lay_over(
                {key: value for key, value in overlay.items() if (key, value) != ("out", None)}
            )
        for name in FILES if files else ():
            config.set(f"{name}.file", str(files[name]) if name in files else None)
        for key, value in self.settings:
            config.set(key, value)
        if not config.get("base.model") and (config.get("run") or config.get("prompts.file")):
            raise UserError("A new run needs --model.")
        if not any(config.get(f"{name}.file") for name in FILES):
            raise UserError("A new run needs --prompts, or a file of responses.")
        return config

    def _snakemake(
        self, config: EditableConfig, file: Path, folder: Path, flags: SnakemakeFlags
    ) -> int:
        file.write_text(json.dumps(config.values))
        command = [sys.executable, "-m", "snakemake", self.target, *flags.words]
        command += ["--snakefile", str(PIPELINE / "Snakefile"), "--directory", str(folder)]
        # Any --config replaces a profile's, which is in the file already.
        command += ["--configfile", str(file), "--config", "out=.", "--rerun-incomplete"]
        if self.cores or not self.profiles:
            command += ["--cores", self.cores or "all"]
        with subprocess.Popen(command) as process, contextlib.ExitStack() as handlers:
            if threading.current_thread() is threading.main_thread():
                # A terminal sends Ctrl-C to Snakemake too, which needs a moment to stop its jobs.
                reactions = {
                    signal.SIGINT: lambda *_: None,
                    signal.SIGTERM: lambda *_: process.terminate(),
                }
                for number, reaction in reactions.items():
                    handlers.callback(signal.signal, number, signal.signal(number, reaction))
            return process.wait()


def verifier_settings(
    answers: str | None, function: str | None, scores: str | None
) -> list[tuple[str, Any]]:
    """A new verifier replaces the folder's."""
    given = {"answers": answers, "function": function, "scores": scores}
    return [(f"verifier.{key}", each) for key, each in given.items() if any(given.values())]


def _copy_inputs(config: EditableConfig, out: Path, is_written: bool) -> None:
    """So that the folder can be moved and run again."""
    for name in FILES:
        source = Path(config.get(f"{name}.file") or "")
        if source.is_absolute():
            # To Snakemake, braces are wildcards.
            copy = out / "inputs" / re.sub("[{}]", "_", source.name)
            # An untouched copy keeps its date, and so nothing reruns.
            if not (copy.exists() and filecmp.cmp(source, copy, shallow=False)):
                if not is_written:
                    continue
                with atomically(copy) as partial:
                    shutil.copyfile(source, partial)
            config.put([name, "file"], str(copy.relative_to(out)))


def _as_a_name(text: str) -> str:
    name = "".join(c if c.isascii() and c.isalnum() else "-" for c in text).strip("-")[:100]
    return name if name.lower() not in ("", "published") else "default"


def _threads(cores: str | None) -> int:
    if cores and cores != "all" and not (len(cores) < 9 and cores.isdecimal() and int(cores) > 0):
        raise UserError(f"--cores takes a number above 0, or all; got {cores!r}.")
    available = os.cpu_count() or 1
    return min(available, int(cores)) if cores and cores != "all" else available
