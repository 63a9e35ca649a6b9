"""How much memory is free, and two ways to save some: offloading, and gradient checkpointing."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import torch
from transformers import PreTrainedModel
from transformers.modeling_layers import GradientCheckpointingLayer

from unbraid.errors import UserError
from unbraid.model.backbone.hooks import checkpoint_contexts

logger = logging.getLogger(__name__)
OWN_CGROUPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For each cgroup controller: the file with the limit, the file with the usage, and the entry for
# reclaimable cache. In cgroups version 2, the controller's name is empty.
CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
# How many hidden states' worth of activations a layer with an adapter keeps for each token.
STATES_KEPT = 48
MAX_MEMORY_SHARE = 0.6  # of free memory, for those activations


def free_memory(device: torch.device) -> int:
    """Count the free bytes. On the CPU, limits set by a cgroup or by SLURM count too."""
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


def offload(model: torch.nn.Module) -> Callable[[], object]:
    """Move a model off its GPU, for another process. Returns a function that moves it back."""
    bring_back = partial(model.to, next(model.parameters()).device)
    model.cpu()
    torch.cuda.empty_cache()
    return bring_back


def checkpoint_if_memory_is_short(model: PreTrainedModel, tokens: int) -> None:
    """Turn checkpointing on if a pass over this many tokens would not fit in memory without it."""
    config = model.config.get_text_config()
    kept = tokens * config.num_hidden_layers * STATES_KEPT * config.hidden_size
    is_off = not any(layer.training for layer in _layers(model))
    is_short = kept * model.dtype.itemsize > MAX_MEMORY_SHARE * free_memory(model.device)
    if is_short and is_off and model.supports_gradient_checkpointing:
        logger.info("Memory is short, so gradient checkpointing is on.")
        enable_checkpointing(model)


def enable_checkpointing(model: PreTrainedModel) -> None:
    """Turn on gradient checkpointing: keep each layer's input, and recompute the rest."""
    layers = _layers(model)
    if not (layers and model.supports_gradient_checkpointing):
        raise UserError("This model cannot checkpoint. Unset compute.gradient_checkpointing.")
    # transformers renamed this method within the versions that we support.
    enable = getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)
    enable({"use_reentrant": False, "context_fn": checkpoint_contexts})
    # A layer checkpoints only in training mode. Its parts stay in eval mode, to keep dropout off.
    for layer in layers:
        layer.training = True


def _layers(model: PreTrainedModel) -> list[GradientCheckpointingLayer]:
    return [module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)]
