"""Key-value caches that are updated in place.

transformers' own cache copies itself for every new token and for every change of rows, which is
half of the time that sampling takes on a CPU.
"""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.cache_utils import Cache, DynamicLayer

from unbraid.model.backbone.memory import free_memory

# The cache's share of free memory. The rest is for the pass over the prompts, and for other jobs.
MAX_MEMORY_SHARE = 0.4
GROWTH = 64  # positions that a cohort's cache gains at least, when it is full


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


class CohortCache:
    """The keys and values of rows that grow in step. Shorter prompts are padded on the left."""

    def __init__(
        self, layers: Sequence[Tensor], place: Tensor, lengths: Tensor, most_rows: int
    ) -> None:
        """Take the prompts from a packed pass, whose `layers` are each [2, heads, tokens, size].

        `place` is that pass's, and the rows may later branch into `most_rows`.
        """
        self._length = place.shape[1]
        self._padding = self._length - lengths  # of each row
        self._is_padded = bool(self._padding.any())
        columns = torch.arange(self._length, device=place.device) - self._padding[:, None]
        tokens = place.gather(1, columns.clamp(min=0))
        _, heads, _, size = layers[0].shape
        shape = len(layers), 2, most_rows, heads, self._length + GROWTH, size
        self._store = layers[0].new_empty(shape)
        for stored, states in zip(self._in_use, layers, strict=True):
            stored.copy_(states[:, :, tokens].transpose(1, 2))

    @property
    def newest_positions(self) -> Tensor:
        return self._length - 1 - self._padding

    def extend(self, most_rows: int) -> None:
        """Add a position, for the next pass to fill. Growing also frees finished rows' memory."""
        if self._length == self._store.shape[4]:
            old, (layers, _, _, heads, _, size) = self._in_use, self._store.shape
            length = self._length + max(GROWTH, self._length // 4)
            self._store = old.new_empty(layers, 2, most_rows, heads, length, size)
            self._in_use.copy_(old)
        self._length += 1
        self._layers, self._mask = self._in_use.unbind(), None
        if self._is_padded:
            columns = torch.arange(self._length, device=self._store.device)
            is_padding = (columns < self._padding[:, None])[:, None, None]
            self._mask = self._store.new_zeros(is_padding.shape).masked_fill(is_padding, -torch.inf)

    def attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        layer: int,
        scale: float | None,
        window: int | None,
    ) -> Tensor:
        """Store the newest token's key and value, and attend. All are [rows, heads, size]."""
        (keys, values), mask = self._layers[layer], self._mask
        keys[:, :, -1], values[:, :, -1] = key, value
        if window and window < self._length:
            keys, values = keys[:, :, -window:], values[:, :, -window:]
            mask = None if mask is None else mask[..., -window:]
        # The heads that share a key count as its positions, so that the cache is never repeated.
        grouped = query.unflatten(1, (key.shape[1], -1))
        attention = nn.functional.scaled_dot_product_attention
        return attention(grouped, keys, values, mask, scale=scale).flatten(1, 2)

    def reorder(self, parents: Tensor) -> None:
        (moved,) = torch.where(parents != torch.arange(len(parents), device=parents.device))
        store = self._store[:, :, :, :, : self._length]
        store[:, :, moved] = store[:, :, parents[moved]]
        self._padding = self._padding[parents]

    @property
    def _in_use(self) -> Tensor:
        """[layers, 2, rows, heads, positions, size]"""
        return self._store[:, :, : len(self._padding), :, : self._length]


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
