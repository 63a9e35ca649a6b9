"""Allows one command at a time in a folder, and clears the lock of a run that has died."""

import atexit
import getpass
import logging
import os
import shutil
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from unbraid.errors import UserError
from unbraid.storage.atomic import finish_transaction

logger = logging.getLogger(__name__)
# Each process of a run holds a lock in RUNNING. LOCKS is Snakemake's, which outlives a kill.
RUNNING, LOCKS = Path(".snakemake/unbraid.processes"), Path(".snakemake/locks")
LAUNCHED, STARTED = Path(".snakemake/unbraid.launched"), Path(".snakemake/unbraid.started")
USED_A_CLUSTER = Path(".snakemake/unbraid.cluster")
# This environment variable tells the workflow that `unbraid discover` started it.
ONLY_SEARCHES = "UNBRAID_ONLY_SEARCHES"
OVERWRITES_AXES = "UNBRAID_OVERWRITES_AXES"  # and this one, that a new search is asked for


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, making the folder if need be. Refuse a folder that is in use.

    If the block fails, a folder that was made for it is removed again, unless it holds any work.
    """
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Give --out a folder.")
    made = [each for each in (folder / LAUNCHED.parent, folder) if not each.exists()]
    lock = FileLock(folder / LAUNCHED, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise still_going(folder) from None
    try:
        clear_dead_lock(folder)
        finish_transaction(folder)
        yield
    except BaseException:
        with suppress(OSError):  # only an empty folder can be removed
            if made and [*(folder / LAUNCHED.parent).iterdir()] == [folder / LAUNCHED]:
                (folder / LAUNCHED).unlink()
                for each in made:
                    each.rmdir()
        raise
    finally:
        lock.release()


def still_going(workdir: Path) -> UserError:
    return UserError(
        f"A run in {workdir}, or a job that it left behind, is still going. "
        "Wait for it or stop it, then try again."
    )


def mark_as_running(workdir: Path) -> None:
    """Hold a lock of this process's own until it ends. Snakemake and each of its jobs call this."""
    with suppress(OSError):  # a dry run may be in a folder that cannot be written
        lock = FileLock(file := workdir / RUNNING / uuid.uuid4().hex)
        lock.acquire()
        atexit.register(file.unlink, missing_ok=True)
        atexit.register(lock.release)


def clear_dead_lock(workdir: Path) -> None:
    """Remove Snakemake's lock, unless a process or a cluster job of its run is still alive."""
    if not any((workdir / LOCKS).glob("*")):
        return
    for file in (workdir / RUNNING).glob("*"):
        try:
            with FileLock(file, blocking=False):
                file.unlink(missing_ok=True)
        except Timeout:
            raise still_going(workdir) from None
    try:
        jobs = _cluster_jobs(workdir) if (workdir / USED_A_CLUSTER).exists() else []
    except (OSError, subprocess.SubprocessError) as error:
        raise UserError(
            f"A run on a cluster has locked {workdir}, and squeue does not answer. Once you are "
            f"sure that nothing of it runs, delete {workdir / LOCKS}."
        ) from error
    if jobs:
        raise UserError(
            f"An earlier run in {workdir} still has jobs on the cluster. "
            f"Wait for them, or stop them with: scancel {' '.join(jobs)}"
        )
    shutil.rmtree(workdir / LOCKS)
    (workdir / USED_A_CLUSTER).unlink(missing_ok=True)
    logger.warning("An earlier run died and left its lock. It has been cleared.")


def _cluster_jobs(workdir: Path) -> list[str]:
    """Return the SLURM jobs that were submitted from `workdir`, other than the current job."""
    command = ["squeue", "--noheader", "--user", getpass.getuser(), "--format", "%A %Z"]
    listing = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    jobs = (line.partition(" ") for line in listing.stdout.splitlines())
    return [
        job
        for job, _, folder in jobs
        if Path(folder).resolve() == workdir.resolve() and job != os.environ.get("SLURM_JOB_ID")
    ]
