"""Updates a run's config, checks it, and runs Snakemake on exactly that config."""

import contextlib
import json
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unbraid.axes.axes import FITTED
from unbraid.library.lock import ONLY_SEARCHES, OVERWRITES_AXES, STARTED
from unbraid.library.run_folder import TEMPLATE, Request, RunFolder, opened, threads_of
from unbraid.model.engines.gpus import visible_gpus
from unbraid.pipeline.checks import check_inputs, try_definitions
from unbraid.pipeline.config_checks import workflow_config
from unbraid.pipeline.job import causes_in
from unbraid.pipeline.snakemake_flags import SnakemakeFlags, checked_flags
from unbraid.pipeline_files import PIPELINE
from unbraid.settings.editing import CONFIG, EditableConfig
from unbraid.settings.yaml_text import parse_assignment, read_settings_file

logger = logging.getLogger(__name__)
# Snakemake gets the checked config as JSON, whose types it cannot guess wrongly.
CHECKED = Path(".snakemake/unbraid.config.json")
SEARCH_LOG = Path("logs/discover.log")  # a failure here is blamed on new definitions


@dataclass(frozen=True)
class Launch:
    request: Request
    target: str = "all"
    cores: str | None = None
    profiles: Sequence[str] = ()
    passed_on: Sequence[str] = ()  # flags for Snakemake
    own_flags: Sequence[str] = ()  # unbraid's, to suggest in place of a mistyped one

    def run(self) -> int:
        """Run the workflow, and return Snakemake's exit status."""
        flags = checked_flags(self.passed_on, self.profiles, self.own_flags)
        with opened(self.request, flags.only_looks, self._first_settings()) as folder:
            return self._run(folder, flags)

    def _first_settings(self) -> dict[str, Any]:
        """Return the settings that suit this machine and request, for a folder without a model."""
        request, settings = self.request, {}
        if visible_gpus() and ("compute.device", "cpu") not in request.settings:
            settings = read_settings_file(TEMPLATE.with_name("on_a_gpu.yaml"))
        (asked := EditableConfig(TEMPLATE)).apply(request.overlays, request.settings)
        if request.trains and asked.get("run") == ["guided"]:
            # The model's features may cost more than the sampling. The axes of an earlier search
            # of the text are kept, which a search of the features would replace.
            has_axes = (request.folder / FITTED).is_file()
            settings["discover"] = {"use_model": False if has_axes else "auto"}
        return settings

    def _run(self, folder: RunFolder, flags: SnakemakeFlags) -> int:
        out, config = folder.path, folder.config
        # A profile's settings are the weakest.
        profile = dict(parse_assignment(e, "The profile's config") for e in flags.profile_settings)
        config.lay_under(profile)
        with contextlib.chdir(out if folder.exists else Path.cwd()):
            checked = workflow_config(json.loads(json.dumps(config.values)))
            summary = check_inputs(checked, out / "base", threads_of(self.cores))
        if flags.only_looks:
            print(*summary, "Nothing is saved.", sep="\n", file=sys.stderr, flush=True)
            (file := folder.scratch / "config.json").write_text(json.dumps(config.values))
            return self._snakemake(file, out if folder.exists else folder.scratch, flags)

        defined_before = dict(folder.config_before.get("define") or {})
        new_definitions = dict(checked["define"].items() - defined_before.items())
        if folder.exists and not folder.changed_inputs:
            with contextlib.chdir(out):
                try_definitions(new_definitions, checked)
        undo = folder.backed_up()
        with folder.saving():
            pass
        summary.append(f"The settings are in {out / CONFIG}")
        print(*summary, sep="\n", file=sys.stderr, flush=True)
        (out / STARTED).unlink(missing_ok=True)
        (out / CHECKED).write_text(json.dumps(config.values))

        began = time.time()
        status = self._snakemake(out / CHECKED, out, flags)
        # Without a model, the workflow's one job changes nothing unless it succeeds.
        if status and folder.exists and not ((out / STARTED).exists() and checked["base"]["model"]):
            undo()
            logger.warning("No result has changed, so the settings stay as they were.")
        elif status and new_definitions and causes_in(out / SEARCH_LOG, began):
            config.put(["define"], defined_before)  # so that the next command can work
            config.save(out / CONFIG)
            logger.warning(
                "The new definitions of axes are not stored. Give them again with the next command."
            )
        return status

    def _snakemake(self, file: Path, folder: Path, flags: SnakemakeFlags) -> int:
        command = [sys.executable, "-m", "snakemake", self.target, *flags.words]
        command += ["--snakefile", str(PIPELINE / "Snakefile"), "--directory", str(folder)]
        # Any --config replaces a profile's, which is in the file already.
        command += ["--configfile", str(file), "--config", "out=.", "--rerun-incomplete"]
        if self.cores or not self.profiles:
            command += ["--cores", self.cores or "all"]
        environment = os.environ | {ONLY_SEARCHES: "" if self.request.trains else "1"}
        searches_again = self.request.overwrites and not (folder / "models").exists()
        environment[OVERWRITES_AXES] = "1" if searches_again else ""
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
