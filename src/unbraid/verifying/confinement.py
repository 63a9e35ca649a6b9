"""One call in a process of its own, with limits of time and memory. It is not a sandbox."""

import json
import math
import multiprocessing
import os
import resource
import signal
import tempfile
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

import psutil

from unbraid.storage.tables import Row


def confined(call: Callable[[], Row], seconds: float, megabytes: int) -> Row:
    """Its result or, if there is none, a `failure`. The caller must have no other threads."""
    forking = multiprocessing.get_context("fork")
    ours, theirs = forking.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ours:
        process = forking.Process(target=_child, args=(call, theirs, folder, seconds, megabytes))
        with theirs:
            process.start()
        try:
            if not ours.poll(seconds):
                return {"failure": f"It took over {seconds:g} seconds (verifier.seconds)."}
            return dict(json.loads(ours.recv_bytes()))
        except EOFError:
            return {"failure": "Its process ended without a result."}
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid or 0, signal.SIGKILL)  # with whatever it started
            process.kill()
            process.join()


def _child(
    call: Callable[[], Row], result: Connection, folder: str, seconds: float, megabytes: int
) -> None:
    os.setsid()
    os.chdir(folder)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)
    limits = {
        resource.RLIMIT_AS: psutil.Process().memory_info().vms + megabytes * 2**20,
        resource.RLIMIT_FSIZE: megabytes * 2**20,
        resource.RLIMIT_CORE: 0,
        # In case the run is killed meanwhile.
        resource.RLIMIT_CPU: math.ceil(seconds * (os.cpu_count() or 1)) + 1,
    }
    for name, limit in limits.items():
        with suppress(ValueError):  # a cluster's may be lower already
            resource.setrlimit(name, (limit, limit))
    result.send_bytes(json.dumps(call()).encode())
