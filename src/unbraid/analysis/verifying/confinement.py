"""Run one call in a process of its own, with limits on time and memory. This is not a sandbox.

The module needs fork, which Linux and macOS have, so only workers import it.
"""

import json
import math
import multiprocessing
import os
import resource
import signal
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import cast

import psutil

from unbraid.analysis.verifying.verdicts import FAILED, TIMED_OUT, Verdict

POLLING_SECONDS = 0.03


def confined(call: Callable[[], Verdict], seconds: float, megabytes: int) -> Verdict:
    """Return the call's verdict, or one that says why it gave none. No other thread may run."""
    forking = multiprocessing.get_context("fork")
    ours, theirs = forking.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ours:
        process = forking.Process(target=_child, args=(call, theirs, folder, seconds, megabytes))
        with theirs:
            process.start()
        session, deadline = process.pid or 0, time.monotonic() + seconds
        try:
            while not ours.poll(POLLING_SECONDS):
                if time.monotonic() > deadline:
                    cause = f"It took over {seconds:g} seconds (verifier.seconds)."
                    return Verdict(problem=TIMED_OUT, failure=cause)
                if _holds_more_than(session, megabytes * 2**20):
                    cause = f"It used over {megabytes:,} MB (verifier.megabytes)."
                    return Verdict(problem=FAILED, failure=cause)
            return cast(Verdict, json.loads(ours.recv_bytes()))
        except EOFError:
            return Verdict(problem=FAILED, failure="Its process ended without a result.")
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(session, signal.SIGKILL)  # with whatever it started
            process.kill()
            process.join()


def _holds_more_than(session: int, limit: int) -> bool:
    """Return whether the call's process and its descendants use more real memory than `limit`.

    A limit on address space would be simpler, but Java and Node reserve far more than they use.
    """
    processes, resident, own = [], 0, 0
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if os.getsid(pid) == session:
                processes.append(psutil.Process(pid))
                resident += processes[-1].memory_info().rss
    # RSS counts the pages that a fork shares with its parent. USS does not, but is slower to read.
    for process in processes if resident > limit else ():
        with suppress(psutil.Error):
            try:
                own += process.memory_full_info().uss
            except psutil.AccessDenied:  # on macOS, only root may read USS
                own += process.memory_info().rss
    return own > limit


def _child(
    call: Callable[[], Verdict], result: Connection, folder: str, seconds: float, megabytes: int
) -> None:
    os.setsid()
    os.chdir(folder)
    os.environ["TMPDIR"] = tempfile.tempdir = folder
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)
    limits = {
        resource.RLIMIT_FSIZE: megabytes * 2**20,
        resource.RLIMIT_CORE: 0,
        # This ends the child even if the run is killed meanwhile.
        resource.RLIMIT_CPU: math.ceil(seconds * (os.cpu_count() or 1)) + 1,
    }
    for name, limit in limits.items():
        with suppress(ValueError, OSError):  # a cluster's limit may be lower already
            resource.setrlimit(name, (limit, limit))
    result.send_bytes(json.dumps(call()).encode())
