"""How much memory there is, and making room."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import torch

OWN_CGROUPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller's name: the files with the limit and the use, and the entry for cache that
# could be dropped. In version 2 of cgroups that name is empty.
CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def free_memory(device: torch.device) -> int:
    """Count the free bytes. On the CPU, that is at most what is left of the job's share."""
    if device.type != "cuda":
        return int(min([psutil.virtual_memory().available, *_left_in_cgroups(), *_left_in_slurm()]))
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(torch.cuda.mem_get_info(device)[0] + unused)


def _left_in_cgroups() -> Iterator[int]:
    """Yield the bytes left under each limit on our cgroup or one above, as containers set them."""
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    for _, controller, path in (line.split(":", 2) for line in lines):
        for level in [Path(path), *Path(path).parents] if controller in CGROUP_FILES else ():
            folder = CGROUPS / controller / level.relative_to("/")
            limit, used, cache = CGROUP_FILES[controller]
            with suppress(OSError, ValueError):  # it is not mounted here, or its limit is "max"
                left = int((folder / limit).read_text()) - int((folder / used).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield max(1, left + int(counts.get(cache, 0)))


def _left_in_slurm() -> Iterator[int]:
    """Yield the bytes left of a SLURM job's share, which some clusters enforce without a cgroup."""
    node, cpu, cpus = (
        int(text) if (text := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if share := node or cpu * cpus:
        yield max(1, share * 2**20 - psutil.Process().memory_info().rss)


def set_aside(model: torch.nn.Module) -> Callable[[], object]:
    """Move a model off its GPU, for another process. Returns a function that moves it back."""
    bring_back = partial(model.to, next(model.parameters()).device)
    model.cpu()
    torch.cuda.empty_cache()
    return bring_back
