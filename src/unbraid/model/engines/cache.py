"""A key-value cache that is allocated once, and updated in place.

transformers' own cache copies itself for every new token and for every change of rows, which is
half of the time that sampling takes on a CPU.
"""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers.cache_utils import Cache, DynamicLayer

from unbraid.model.backbone.memory import free_memory

# The cache's share of free memory. The rest is for the pass over the prompts, and for other jobs.
MAX_MEMORY_SHARE = 0.4


def rows_that_fit(model: PreTrainedModel, tokens: int) -> int:
    """Count the rows of this many tokens whose keys and values fit in memory."""
    config = model.config.get_text_config()
    # Layers may differ, and some have no attention, so the weights say more than the config.
    is_cached = re.compile(r"[kv]_proj(\.base_layer)?\.weight$").search
    width = sum(len(weight) for name, weight in model.named_parameters() if is_cached(name))
    width = width or 2 * config.num_hidden_layers * config.hidden_size
    row_bytes = tokens * width * model.dtype.itemsize
    return max(1, int(MAX_MEMORY_SHARE * free_memory(model.device) / row_bytes))


def make_room(cache: Cache, rows: int, new_tokens: int) -> None:
    """Let the cache grow in place to this many rows. Layers of other kinds stay as they are."""
    for place, layer in enumerate(cache.layers):
        if type(layer) is DynamicLayer and layer.keys is not None and layer.values is not None:
            cache.layers[place] = _PreallocatedLayer(layer.keys, layer.values, rows, new_tokens)


def seats(parents: Sequence[int]) -> list[int]:
    """Give each branch a row of the cache: its parent's where it can, since that needs no copy."""
    heir_of = {row: child for child, row in enumerate(parents) if row < len(parents)}
    free = (row for row in range(len(parents)) if row not in heir_of)
    return [row if heir_of.get(row) == child else next(free) for child, row in enumerate(parents)]


class _PreallocatedLayer(DynamicLayer):
    def __init__(self, keys: Tensor, values: Tensor, rows: int, new_tokens: int) -> None:
        super().__init__()
        self.lazy_initialization(keys, values)
        self._stores = [
            states.new_empty(rows, states.shape[1], states.shape[2] + new_tokens, states.shape[3])
            for states in (keys, values)
        ]
        self._rows, self._length = len(keys), 0
        self.update(keys, values)

    def update(
        self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        start, self._length = self._length, self._length + key_states.shape[2]
        for store, states in zip(self._stores, (key_states, value_states), strict=True):
            store[: self._rows, :, start : self._length] = states
        return self._views()

    def reorder_cache(self, indices: Tensor) -> None:
        self._rows = len(indices)
        (moved,) = torch.where(indices != torch.arange(self._rows, device=indices.device))
        for store in self._stores:
            store[moved, :, : self._length] = store[indices[moved], :, : self._length]
        self._views()

    def _views(self) -> tuple[Tensor, Tensor]:
        keys, values = (store[: self._rows, :, : self._length] for store in self._stores)
        self.keys, self.values = keys, values
        return keys, values
