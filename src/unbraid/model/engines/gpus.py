"""The host's GPUs, shared out among parallel jobs. Snakemake counts them but assigns none."""

import fcntl
import logging
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path

from unbraid.errors import UserError

logger = logging.getLogger(__name__)
VISIBLE = "CUDA_VISIBLE_DEVICES"


@cache
def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES would name them. It spares the workflow the import of torch."""
    if VISIBLE in os.environ:
        names = [name.strip() for name in os.environ[VISIBLE].split(",")]
        return [name for name in names if name[:1].isdigit() or name[:4] in ("GPU-", "MIG-")]
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return []
    return [str(n) for n in range(sum(s.startswith("GPU ") for s in listing.stdout.splitlines()))]


@contextmanager
def own_gpus(wanted: int, jobs_per_gpu: int) -> Iterator[None]:
    """Wait until that many have room, and show CUDA only those. Without any, do nothing."""
    gpus = visible_gpus()
    if gpus and wanted > len(gpus):
        raise UserError(
            f"This job needs {wanted} GPUs, and {len(gpus)} are visible. "
            "Lower compute.processes or vllm.tensor_parallel."
        )
    if not gpus:
        yield
        return
    # SLURM numbers each job's GPUs from 0.
    owner = f"{os.getuid()}-{os.environ.get('SLURM_JOB_ID', 'local')}"
    folder = Path(tempfile.gettempdir(), f"unbraid-gpus-{owner}")
    folder.mkdir(mode=0o700, exist_ok=True)
    for attempt in count():
        # Locks, because they end with their process however it dies.
        with ExitStack() as locks:
            taken: list[str] = []
            for seat, gpu in ((seat, gpu) for seat in range(jobs_per_gpu) for gpu in gpus):
                if len(taken) < wanted and gpu not in taken:
                    file = locks.enter_context(
                        (folder / f"{gpu.replace('/', '-')}.{seat}").open("a")
                    )
                    with suppress(BlockingIOError):
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        taken.append(gpu)
            if len(taken) == wanted:
                os.environ[VISIBLE] = ",".join(taken)
                logger.debug("GPUs: %s", os.environ[VISIBLE])
                yield
                return
        if attempt == 0:
            logger.info("Waiting for a free GPU.")
        time.sleep(1)
