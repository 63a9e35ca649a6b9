"""One call in a process of its own, with limits of time and memory. It is not a sandbox.

It needs fork, which Linux and macOS have, so only workers import it.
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

import psutil

from unbraid.storage.tables import Row

SECONDS_BETWEEN_LOOKS = 0.03


class Stopped(Exception):
    """The call gave no result. The message says why."""


class TimedOut(Stopped):
    pass


def confined(call: Callable[[], Row], seconds: float, megabytes: int) -> Row:
    """Return the call's result, or raise `Stopped`. The caller must have no other threads."""
    forking = multiprocessing.get_context("fork")
    ours, theirs = forking.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ours:
        process = forking.Process(target=_child, args=(call, theirs, folder, seconds, megabytes))
        with theirs:
            process.start()
        session, deadline = process.pid or 0, time.monotonic() + seconds
        try:
            while not ours.poll(SECONDS_BETWEEN_LOOKS):
                if time.monotonic() > deadline:
                    raise TimedOut(f"It took over {seconds:g} seconds (verifier.seconds).")
                if _holds_more_than(session, megabytes * 2**20):
                    raise Stopped(f"It used over {megabytes:,} MB (verifier.megabytes).")
            return dict(json.loads(ours.recv_bytes()))
        except EOFError:
            raise Stopped("Its process ended without a result.") from None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(session, signal.SIGKILL)  # with whatever it started
            process.kill()
            process.join()


def _holds_more_than(session: int, limit: int) -> bool:
    """Whether the call's process and all that it started hold more real memory than this.

    A limit on address space would be simpler, but Java and Node reserve far more than they use.
    """
    processes, resident, own = [], 0, 0
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if os.getsid(pid) == session:
                processes.append(psutil.Process(pid))
                resident += processes[-1].memory_info().rss
    # That counts the pages that a fork shares with its parent. Leaving them out takes longer.
    for process in processes if resident > limit else ():
        with suppress(psutil.Error):
            try:
                own += process.memory_full_info().uss
            except psutil.AccessDenied:  # macOS tells only root
                own += process.memory_info().rss
    return own > limit


def _child(
    call: Callable[[], Row], result: Connection, folder: str, seconds: float, megabytes: int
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
        # In case the run is killed meanwhile.
        resource.RLIMIT_CPU: math.ceil(seconds * (os.cpu_count() or 1)) + 1,
    }
    for name, limit in limits.items():
        with suppress(ValueError, OSError):  # a cluster's may be lower already
            resource.setrlimit(name, (limit, limit))
    result.send_bytes(json.dumps(call()).encode())
