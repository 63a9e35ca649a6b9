"""How much memory there is, and making room."""

from collections.abc import Callable
from functools import partial

import psutil
import torch


def free_memory(device: torch.device) -> int:
    if device.type != "cuda":
        return int(psutil.virtual_memory().available)
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(torch.cuda.mem_get_info(device)[0] + unused)


def set_aside(model: torch.nn.Module) -> Callable[[], object]:
    """Leave its GPU to another process. Returns what brings it back."""
    bring_back = partial(model.to, next(model.parameters()).device)
    model.cpu()
    torch.cuda.empty_cache()
    return bring_back
