"""Passes in float32 through a model that is stored in bfloat16.

Rounding moves a response's log-probability by tenths of a nat, and differently under each z. Where
such values are compared, that would look like information.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import nn
from transformers.modeling_layers import GradientCheckpointingLayer


@contextmanager
def in_float32(model: nn.Module) -> Iterator[None]:
    """Widen each layer only while it runs, which costs next to no memory. Not for gradients."""
    with ExitStack() as stack:
        for module, weights in _units(model) if model.dtype == torch.bfloat16 else ():
            if narrow := [(w, w.data) for w in weights if w.dtype == torch.bfloat16]:
                _widen_while_it_runs(module, narrow, stack)
        yield


def _widen_while_it_runs(
    module: nn.Module, weights: list[tuple[nn.Parameter, torch.Tensor]], stack: ExitStack
) -> None:
    def widen(*_: object) -> None:
        for weight, stored in weights:
            weight.data = stored.float()

    def restore(*_: object) -> None:
        for weight, stored in weights:
            weight.data = stored

    # A tensor that is made in inference mode could not be trained through later.
    stack.enter_context(module.register_forward_pre_hook(torch.inference_mode(False)(widen)))
    stack.enter_context(module.register_forward_hook(restore, always_call=True))


def _units(module: nn.Module) -> Iterator[tuple[nn.Module, list[nn.Parameter]]]:
    """Yield modules with the weights to widen. A layer may read its parts' without calling them."""
    is_layer = isinstance(module, GradientCheckpointingLayer)
    yield module, list(module.parameters(recurse=is_layer))
    for child in () if is_layer else module.children():
        yield from _units(child)
