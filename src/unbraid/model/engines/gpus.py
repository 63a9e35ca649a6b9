"""The host's GPUs, shared out among parallel jobs. Snakemake counts them but assigns none."""

import logging
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import count, product
from pathlib import Path

from filelock import FileLock, Timeout

from unbraid.errors import UserError

logger = logging.getLogger(__name__)
VISIBLE = "CUDA_VISIBLE_DEVICES"


@cache
def visible_gpus() -> list[str]:
    """List the GPUs as CUDA_VISIBLE_DEVICES would name them, without importing torch."""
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
    """Wait for `wanted` GPUs with a free slot, and hide the others. Without GPUs, do nothing."""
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
        # A file lock is released when its process ends, however the process dies.
        with ExitStack() as locks:
            taken: list[str] = []
            for slot, gpu in product(range(jobs_per_gpu), gpus):
                if len(taken) < wanted and gpu not in taken:
                    file = folder / f"{gpu.replace('/', '-')}.{slot}"
                    with suppress(Timeout):
                        locks.enter_context(FileLock(file, blocking=False))
                        taken.append(gpu)
            if len(taken) == wanted:
                os.environ[VISIBLE] = ",".join(taken)
                logger.debug("GPUs: %s", os.environ[VISIBLE])
                yield
                return
        if attempt == 0:
            logger.info("Waiting for a free GPU.")
        time.sleep(1)
