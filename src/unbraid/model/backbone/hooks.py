"""A model's decoder layers, and forward hooks that also hold under gradient checkpointing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any

from torch import nn
from transformers import PreTrainedModel

from unbraid.errors import UserError

# A module, and a function that replaces its output.
Hook = tuple[nn.Module, Callable[[Any], Any]]
_ACTIVE: ContextVar[Sequence[Hook]] = ContextVar("hooks", default=())


@contextmanager
def hooked(hooks: Sequence[Hook]) -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(_ACTIVE.reset, _ACTIVE.set([*_ACTIVE.get(), *hooks]))
        for module, change in hooks:
            stack.enter_context(module.register_forward_hook(partial(_changed, change)))
        yield


def _changed(change: Callable[[Any], Any], module: nn.Module, inputs: Any, output: Any) -> Any:
    return change(output)


def checkpoint_contexts() -> tuple[AbstractContextManager[None], AbstractContextManager[None]]:
    """Be checkpointing's `context_fn`: the recomputed pass gets the hooks that are active now."""
    return nullcontext(), hooked(_ACTIVE.get())


def decoder_layers(model: PreTrainedModel) -> nn.ModuleList:
    count = model.config.get_text_config().num_hidden_layers
    for module in model.get_decoder().modules():
        if isinstance(module, nn.ModuleList) and len(module) == count:
            return module
    raise UserError("This model has no list of layers. Use the variant `product`.")
