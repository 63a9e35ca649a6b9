"""Forward passes in float32 through a model that is stored in bfloat16.

Rounding moves a response's log-probability by tenths of a nat, and differently under each z. Where
such values are compared, the rounding error would look like information.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import nn
from transformers.modeling_layers import GradientCheckpointingLayer


@contextmanager
def in_float32(model: nn.Module) -> Iterator[None]:
    """Upcast each layer only while it runs, which costs little memory. Not for training."""
    with ExitStack() as stack:
        for module, weights in _units(model) if model.dtype == torch.bfloat16 else ():
            if narrow := [(w, w.data) for w in weights if w.dtype == torch.bfloat16]:
                _upcast_while_it_runs(module, narrow, stack)
        yield


def _upcast_while_it_runs(
    module: nn.Module, weights: list[tuple[nn.Parameter, torch.Tensor]], stack: ExitStack
) -> None:
    def upcast(*_: object) -> None:
        for weight, stored in weights:
            weight.data = stored.float()

    def restore(*_: object) -> None:
        for weight, stored in weights:
            weight.data = stored

    # A tensor that is made in inference mode could not be trained through later.
    stack.enter_context(module.register_forward_pre_hook(torch.inference_mode(False)(upcast)))
    stack.enter_context(module.register_forward_hook(restore, always_call=True))


def _units(module: nn.Module) -> Iterator[tuple[nn.Module, list[nn.Parameter]]]:
    """Yield modules with the weights to upcast. A decoder layer counts as one module.

    That is because a layer may read the weights of its parts without calling those parts.
    """
    is_layer = isinstance(module, GradientCheckpointingLayer)
    yield module, list(module.parameters(recurse=is_layer))
    for child in () if is_layer else module.children():
        yield from _units(child)
