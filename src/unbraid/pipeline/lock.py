"""Clearing the lock of a run that has died, and never that of one that has not."""

import fcntl
import getpass
import logging
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from unbraid.errors import UserError

logger = logging.getLogger(__name__)
RUNNING, LOCKS = Path(".snakemake/unbraid.running"), Path(".snakemake/locks")
LAUNCHED, STARTED = Path(".snakemake/unbraid.launched"), Path(".snakemake/unbraid.started")
USED_A_CLUSTER = Path(".snakemake/unbraid.cluster")
# In the environment of a Snakemake that `unbraid discover` started.
ONLY_SEARCHES = "UNBRAID_ONLY_SEARCHES"


@contextmanager
def only_launch(workdir: Path) -> Iterator[None]:
    """Held from before a run's config is read until its last job ends."""
    (workdir / LAUNCHED).parent.mkdir(parents=True, exist_ok=True)
    with (workdir / LAUNCHED).open("a") as marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise still_going(workdir) from None
        except OSError:
            logger.debug("This file system has no locks, so only Snakemake's own guards the run.")
        clear_dead_lock(workdir)
        yield


def still_going(workdir: Path) -> UserError:
    return UserError(
        f"A run in {workdir}, or a job that it left behind, is still going. "
        "Wait for it or stop it, then try again."
    )


def mark_as_running(workdir: Path) -> None:
    """Until this process ends. Snakemake and each of its jobs do this."""
    # Some cluster file systems have no locks. `clear_dead_lock` then clears nothing.
    with suppress(OSError):
        (workdir / RUNNING).parent.mkdir(exist_ok=True)
        fcntl.flock(os.open(workdir / RUNNING, os.O_RDWR | os.O_CREAT, 0o666), fcntl.LOCK_SH)


def clear_dead_lock(workdir: Path) -> None:
    if not any((workdir / LOCKS).glob("*")):
        return
    by_hand = f"Once you are sure that nothing of it runs, delete {workdir / LOCKS}."
    with (workdir / RUNNING).open("a") as marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise still_going(workdir) from None
        except OSError as error:
            raise UserError(
                f"Another run has locked {workdir}, and this file system cannot tell whether it "
                f"is alive. {by_hand}"
            ) from error
        try:
            jobs = _cluster_jobs(workdir) if (workdir / USED_A_CLUSTER).exists() else []
        except (OSError, subprocess.SubprocessError) as error:
            raise UserError(
                f"A run on a cluster has locked {workdir}, and squeue does not answer. {by_hand}"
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
    """SLURM jobs, queued or running, that were submitted from there. Not the one that we are in."""
    command = ["squeue", "--noheader", "--user", getpass.getuser(), "--format", "%A %Z"]
    listing = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    jobs = (line.partition(" ") for line in listing.stdout.splitlines())
    return [
        job
        for job, _, folder in jobs
        if Path(folder).resolve() == workdir.resolve() and job != os.environ.get("SLURM_JOB_ID")
    ]
