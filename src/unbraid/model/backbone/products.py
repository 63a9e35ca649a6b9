"""Matrix products on AMD processors with AVX-512.

torch sends float32 products to MKL, which does not use those instructions there. oneDNN, which
torch also carries, does. It is twice as fast on Zen 5, and a little faster on Zen 4.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from unbraid.model.backbone.memory import free_memory

# Below this, oneDNN spends longer compiling a kernel for each new shape than it saves.
FEWEST_WEIGHTS = 2**16
FEWEST_PASSES, USUAL_ROWS, MOST_MEMORY = 16, 64, 0.2  # for prepacking; a share of what is free


@cache
def onednn_is_faster() -> bool:
    processors = Path("/proc/cpuinfo")
    return (
        torch.backends.cpu.get_cpu_capability() == "AVX512"
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
        and processors.exists()
        and "AuthenticAMD" in processors.read_text()
    )


@cache
def cpu_has_bfloat16() -> bool:
    processors = Path("/proc/cpuinfo")
    flags = processors.read_text().split() if processors.exists() else []
    return "avx512_bf16" in flags or "amx_bf16" in flags


def use_onednn(model: nn.Module) -> None:
    for module in model.modules():
        if type(module) is nn.Linear and module.weight.numel() >= FEWEST_WEIGHTS:
            module.__class__ = OneDnnLinear


@contextmanager
def prepacked(model: nn.Module, passes: int) -> Iterator[None]:
    """Keep a copy of the weights in oneDNN's own layout, for many passes over a few rows.

    Otherwise it makes that copy in every product, which then takes up to twice as long.
    """
    layers = [
        each
        for each in model.modules()
        if type(each) is OneDnnLinear
        and each.weight.is_cpu
        and (each.weight.dtype == torch.float32 or cpu_has_bfloat16())
    ]
    size = sum(each.weight.nbytes for each in layers)
    if layers and passes >= FEWEST_PASSES and size < MOST_MEMORY * free_memory(torch.device("cpu")):
        for each in layers:
            each.packed = torch.ops.mkldnn._reorder_linear_weight(each.weight.detach(), USUAL_ROWS)
    try:
        yield
    finally:
        for each in layers:
            each.packed = None


class OneDnnLinear(nn.Linear):
    packed: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.packed is not None:
            return _times_transposed(x, self.packed, self.bias)
        is_trained = self.weight.requires_grad and torch.is_grad_enabled()
        if is_trained or not (x.is_cpu and x.numel() and x.dtype == torch.float32):
            return super().forward(x)
        product: Tensor = _FrozenProduct.apply(x, self.weight)
        return product if self.bias is None else product + self.bias


class _FrozenProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.weight = weight
        return _times_transposed(x, weight)

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor, None]:
        return _times_transposed(slope, ctx.weight.T), None


def _times_transposed(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return product
