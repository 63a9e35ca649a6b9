"""Update a run's config, check it, and run Snakemake on exactly that."""

import contextlib
import json
import logging
import os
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

from unbraid.axes.names import NAMED_AXES
from unbraid.errors import UserError
from unbraid.library.input_copies import is_a_copy, place_of_copy, write_copy
from unbraid.library.out_folder import holds_a_run
from unbraid.model.engines.gpus import visible_gpus
from unbraid.pipeline.checks import check_inputs, checked_config
from unbraid.pipeline.lock import ONLY_SEARCHES, STARTED, only_launch, still_going
from unbraid.pipeline.snakemake_flags import SnakemakeFlags, checked_flags
from unbraid.pipeline_files import PIPELINE
from unbraid.reading.sources import as_a_file
from unbraid.settings.editing import CONFIG, EditableConfig
from unbraid.settings.yaml_text import parse_assignment, read_settings_file
from unbraid.storage.atomic import atomically

logger = logging.getLogger(__name__)
TEMPLATE = PIPELINE / "workflow" / "own_prompts.yaml"
VERIFIERS = ("verifier.answers", "verifier.function", "verifier.scores")
FILES = ("prompts", "responses")
# What Snakemake is given: the config as it was checked, in a form that reads one way only.
CHECKED = Path(".snakemake/unbraid.settings.json")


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
    overwrites: bool = False  # whether other data may replace a finished run's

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
        if any(each.resolve() == out.resolve() for each in files.values()):
            raise UserError(f"{out} holds the input. Give --out a folder of its own.")
        exists = holds_a_run(out)
        if exists and not flags.only_looks:
            stack.enter_context(only_launch(out))
        config = self._config(out, exists, files, flags)
        if exists:
            self._keep_finished_work(config, out)
        with contextlib.chdir(out if exists else Path.cwd()):
            checked = checked_config(config.values)
            if checked["out"] != ".":
                raise UserError("out: must stay `.` in a folder of `unbraid run`. Use --out.")
            summary = check_inputs(checked, out / "base", threads_of(self.cores))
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
        self._carry_over_what_was_named(out)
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

    def _keep_finished_work(self, config: EditableConfig, out: Path) -> None:
        """Refuses other data, or for a search another model, where results would be replaced.

        `unbraid run` may be given more prompts, since it keeps the samples that it has.
        """
        before, changed = EditableConfig(out / CONFIG), []
        for key in (f"{name}.file" for name in FILES):
            if (new := config.get(key)) == (old := before.get(key)):
                continue
            if new and old and (out / new).exists() and is_a_copy(out / new, out / old):
                config.put(key.split("."), old)  # the same under another name
            elif key == "responses.file" or not self.trains:
                changed.append("other data")
        if not self.trains and before.get("base.model") not in (None, config.get("base.model")):
            changed.append("another model")
        if changed and not self.trains and (out / "models").exists():
            raise UserError(
                f"{out} holds models that were trained with {changed[0]}, and `unbraid discover` "
                "never replaces those. Give --out a new folder."
            )
        is_finished = any((out / e).exists() for e in ("axes.parquet", "samples.parquet", "models"))
        if changed and is_finished and not self.overwrites:
            raise UserError(
                f"{out} holds results from {changed[0]}. Give --out a new folder, or replace them "
                "with --overwrite (in Python, overwrite=True)."
            )

    def _carry_over_what_was_named(self, out: Path) -> None:
        """Names from another run's config are for that run's axes, and must fit the new ones."""
        for overlay in (each for each in self.overlays if isinstance(each, Path)):
            if (memo := overlay.parent / NAMED_AXES).is_file() and not (out / NAMED_AXES).exists():
                with atomically(out / NAMED_AXES) as partial:
                    shutil.copyfile(memo, partial)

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
        given = [(f"{e}.file", str(files[e]) if e in files else None) for e in FILES if files]
        named = [(key, each) for key, each in self.settings if key in VERIFIERS and each]
        if (
            config.get("verifier.passing_score") is not None
            and any(map(config.get, VERIFIERS))
            and any(config.get(key) != each for key, each in named)
        ):
            config.set("verifier.passing_score", None)  # it was meant for the scores before
        config.apply(self.overlays, [*given, *self.settings])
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
        environment = os.environ | {ONLY_SEARCHES: "" if self.trains else "1"}
        with (
            subprocess.Popen(command, env=environment) as process,
            contextlib.ExitStack() as handlers,
        ):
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
    answers: str | None, function: str | None, scores: Sequence[str] | None
) -> list[tuple[str, Any]]:
    """A new verifier replaces the folder's."""
    one_or_several = scores[0] if scores and len(scores) == 1 else scores
    given = {"answers": answers, "function": function, "scores": one_or_several}
    return [(f"verifier.{key}", each) for key, each in given.items() if any(given.values())]


def _copy_inputs(config: EditableConfig, out: Path, is_written: bool) -> None:
    for name in FILES:
        source = Path(config.get(f"{name}.file") or "")
        if source.is_absolute():
            copy = place_of_copy(source, out)
            # An untouched copy keeps its date, and so nothing reruns.
            if not is_a_copy(source, copy):
                if not is_written:
                    continue
                write_copy(source, copy)
            config.put([name, "file"], str(copy.relative_to(out)))


def _as_a_name(text: str) -> str:
    name = "".join(c if c.isascii() and c.isalnum() else "-" for c in text).strip("-")[:100]
    return name if name.lower() not in ("", "published") else "default"


def threads_of(cores: str | None) -> int:
    if cores and cores != "all" and not (len(cores) < 9 and cores.isdecimal() and int(cores) > 0):
        raise UserError(f"--cores takes a number above 0, or all; got {cores!r}.")
    available = os.cpu_count() or 1
    return min(available, int(cores)) if cores and cores != "all" else available
