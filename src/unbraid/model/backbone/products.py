"""Faster matrix products on AMD processors with AVX-512.

torch sends float32 products to MKL, which does not use AVX-512 on AMD. oneDNN, which torch also
carries, does. It is twice as fast on Zen 5, and a little faster on Zen 4.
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
MIN_WEIGHTS = 2**16
MIN_PASSES, USUAL_ROWS, MAX_MEMORY_SHARE = 16, 64, 0.2  # for prepacking


@cache
def _cpu_info() -> list[str]:
    file = Path("/proc/cpuinfo")
    return file.read_text().split() if file.exists() else []


def onednn_is_faster() -> bool:
    return (
        torch.backends.cpu.get_cpu_capability() == "AVX512"
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
        and "AuthenticAMD" in _cpu_info()
    )


@cache
def cpu_has_bfloat16() -> bool:
    return "avx512_bf16" in _cpu_info() or "amx_bf16" in _cpu_info()


def use_onednn(model: nn.Module) -> None:
    for module in model.modules():
        if type(module) is nn.Linear and module.weight.numel() >= MIN_WEIGHTS:
            module.__class__ = OneDnnLinear


@contextmanager
def prepacked(model: nn.Module, passes: int) -> Iterator[None]:
    """Keep a copy of the weights in oneDNN's own layout, for many passes over a few rows.

    Otherwise oneDNN makes that copy in every product, which then takes up to twice as long.
    """
    layers = [
        layer
        for layer in model.modules()
        if type(layer) is OneDnnLinear
        and layer.weight.is_cpu
        and (layer.weight.dtype == torch.float32 or cpu_has_bfloat16())
    ]
    size = sum(layer.weight.nbytes for layer in layers)
    if (
        layers
        and passes >= MIN_PASSES
        and size < MAX_MEMORY_SHARE * free_memory(torch.device("cpu"))
    ):
        for layer in layers:
            layer.packed = torch.ops.mkldnn._reorder_linear_weight(
                layer.weight.detach(), USUAL_ROWS
            )
    try:
        yield
    finally:
        for layer in layers:
            layer.packed = None


class OneDnnLinear(nn.Linear):
    packed: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.packed is not None and not x.requires_grad:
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
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _times_transposed(gradient, ctx.weight.T), None


def _times_transposed(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return product
