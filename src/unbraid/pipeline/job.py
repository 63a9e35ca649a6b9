"""Runs one job of the workflow, and turns whatever stops it into a cause and a remedy."""

import errno
import gc
import importlib
import inspect
import logging
import os
import resource
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any, TypedDict

from unbraid.errors import TerminalFormatter, UserError
from unbraid.library.lock import mark_as_running
from unbraid.model.engines.gpus import own_gpus
from unbraid.storage.atomic import atomically
from unbraid.storage.scratch import scratch_folder

logger = logging.getLogger("unbraid")
DONE = "done"
OUT_OF_MEMORY = (
    "Lower compute.tokens_per_pass and compute.sampling_batch, set compute.gradient_checkpointing "
    "or compute.precision, or run fewer jobs at once. Finished work is kept."
)


class Job(TypedDict):
    stage: str
    inputs: dict[str, list[str]]
    outputs: dict[str, str]
    settings: dict[str, Any]  # all that the stage takes
    tracked: str  # a hash of its code, and of the settings that its result depends on
    gpus: int


def run_job(job: Job, log: Path) -> None:
    start = time.monotonic()
    try:
        mark_as_running(Path.cwd())
        _start_logging(log)
        _call_stage(job, log.parent.parent / ".scratch" / log.stem)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if cause := _known_cause(error):
            logger.error("%s", cause)
        else:
            logger.exception("The stage failed unexpectedly.")
        sys.exit(1)
    logger.debug("took %.1f s and %d MB", time.monotonic() - start, peak_megabytes())
    logger.debug(DONE)


def peak_megabytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak // (10**6 if sys.platform == "darwin" else 10**3)


def _call_stage(job: Job, scratch: Path) -> None:
    with ExitStack() as stack:
        if job["gpus"]:  # before torch is imported
            stack.enter_context(own_gpus(job["gpus"], job["settings"]["compute"]["jobs_per_gpu"]))
        run = _import_stage(job["stage"]).run
        parameters = inspect.signature(run).parameters
        arguments = dict(job["settings"])
        for name in parameters.keys() & job["inputs"].keys():
            paths = [Path(each) for each in job["inputs"][name]]
            is_list = str(parameters[name].annotation).startswith("list")
            arguments[name] = paths if is_list else next(iter(paths), None)
        if "scratch" in parameters:
            inputs = [Path(each) for paths in job["inputs"].values() for each in paths]
            folder = scratch_folder(scratch, job["tracked"], inputs)
            arguments["scratch"] = stack.enter_context(folder)
        for name, path in job["outputs"].items():
            arguments[name] = stack.enter_context(atomically(Path(path)))
        run(**arguments)


def _import_stage(name: str) -> ModuleType:
    """Import a stage with garbage collection paused, which saves seconds on large libraries."""
    gc.disable()
    try:
        return importlib.import_module(f"unbraid.pipeline.stages.{name}")
    finally:
        gc.freeze()
        gc.enable()


def _known_cause(error: BaseException) -> str | None:
    """Return a plain message for bad input, a full disk or a lack of memory.

    Libraries report the last two under many exception types, so they are recognised by their words.
    """
    if isinstance(error, UserError):
        return str(error)
    words = f"{type(error).__name__}: {error}".lower()
    no_room = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    if any(os.strerror(code).lower() in words for code in no_room):
        return (
            "The disk or its quota is full. Free some space and run again: finished work is kept."
        )
    if any(sign in words for sign in ("memoryerror", "out of memory", "allocate memory")):
        return f"Memory ran out. {OUT_OF_MEMORY}"
    earlier = error.__cause__ or error.__context__
    return _known_cause(earlier) if earlier else None


def _start_logging(log: Path) -> None:
    """Log everything to the file, and progress, warnings and errors to the terminal too."""
    logging.raiseExceptions = False  # logging a full disk to that disk would fail too
    to_terminal = logging.StreamHandler()
    to_terminal.setLevel(logging.INFO)
    to_terminal.setFormatter(TerminalFormatter(f"[{log.stem}] %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[to_terminal])
    log.parent.mkdir(parents=True, exist_ok=True)
    to_file = logging.FileHandler(log, "w", encoding="utf-8")
    to_file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.root.addHandler(to_file)
    logging.captureWarnings(True)
    logger.setLevel(logging.DEBUG)


def causes_of_failure(logs: Path, since: float) -> list[str]:
    """Return what stopped each job that ran after the time `since` and did not finish."""
    return [cause for log in sorted(logs.glob("*.log")) for cause in causes_in(log, since)]


def causes_in(log: Path, since: float) -> list[str]:
    """Return what stopped this log's job, if it ran after the time `since` and did not finish."""
    if not log.is_file() or log.stat().st_mtime < since:
        return []
    lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
    if lines and lines[-1].endswith(f" DEBUG {DONE}"):
        return []
    errors = [line.partition(" ERROR ")[2] for line in lines if " ERROR " in line]
    killed = (
        "The job was stopped from outside; run again to resume it. If the system killed it "
        f"for its memory: {OUT_OF_MEMORY}"
    )
    return [f"{cause} ({log})" for cause in errors or [killed]]
