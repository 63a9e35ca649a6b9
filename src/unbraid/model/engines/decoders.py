"""Two ways for the built-in sampler to run a model token by token, with their key-value caches.

A *cohort* is a set of responses that started in the same pass, and so have the same length.
Responses in it that are identical so far share a row of its cache.

The caches are updated in place. transformers' own cache copies itself for every new token and every
change of rows, which takes half of the sampling time on a CPU.
"""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.cache_utils import Cache, DynamicLayer

from unbraid.model.backbone.logits import log_probs_from
from unbraid.model.backbone.memory import free_memory
from unbraid.model.backbone.packing import allow_packing
from unbraid.model.backbone.passes import read, run_on
from unbraid.model.conditioning.base import Condition
from unbraid.model.engines.interface import Draw

# The cache's share of free memory. The rest is for the pass over the prompts, and for other jobs.
MAX_MEMORY_SHARE = 0.4
GROWTH = 64  # the fewest positions by which a full cache grows


@dataclass
class Cohort:
    row_of: dict[Draw, int]  # the cache row of each unfinished draw
    leaders: list[int]  # for each cache row, the number of one request that uses it
    next_tokens: list[int]  # for each row
    age: int = 0  # how many tokens each response has
    cache: Any = None


@dataclass
class Decoder(ABC):
    """Runs the model for cohorts. A pass returns two tensors, with an entry for each cache row.

    The first has the next token's logits, and the second the index of the row's last token in the
    pass.
    """

    model: PreTrainedModel
    condition: Condition | None  # with a vector for each request
    max_new_tokens: int
    # Whether cohorts can share a pass, so that a new one can begin while others go on.
    mixes_cohorts: ClassVar[bool]

    @abstractmethod
    def start(self, cohort: Cohort, prompts: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        """Prefill a prompt for each row, and give the cohort its cache."""

    @abstractmethod
    def advance(self, cohorts: Sequence[Cohort]) -> tuple[Tensor, Tensor]:
        """Feed each row its next token."""

    @abstractmethod
    def reorder(self, cohort: Cohort, parents: list[int]) -> None:
        """Make each row of the cache a copy of its parent row."""

    def _run(self, ids: Tensor, requests: Tensor, offsets: Tensor, **inputs: Any) -> Any:
        """Run the model under the condition. `requests` and `offsets` are shaped like `ids`."""
        embeddings = self.model.get_input_embeddings()(ids)
        applied: AbstractContextManager[Tensor] = nullcontext(embeddings)
        if self.condition:
            applied = self.condition.applied(self.model, embeddings, requests, offsets)
        with applied as changed:
            return run_on(self.model, ids, changed, **inputs)

    def _tensor(self, values: Any) -> Tensor:
        return torch.tensor(values, device=self.model.device)


def decoder_for(
    model: PreTrainedModel, condition: Condition | None, max_new_tokens: int
) -> Decoder:
    can_pack = allow_packing(model) and str(model.config._attn_implementation).endswith("sdpa")
    return (PackedDecoder if can_pack else PaddedDecoder)(model, condition, max_new_tokens)


class PackedDecoder(Decoder):
    """Packs all cohorts' tokens into one row. Only attention runs cohort by cohort."""

    mixes_cohorts = True

    def start(self, cohort: Cohort, prompts: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        width, lengths = max(map(len, prompts)), self._tensor(list(map(len, prompts)))
        ids = self._tensor([prompt + [0] * (width - len(prompt)) for prompt in prompts])
        condition, kept = self.condition and self.condition.select(cohort.leaders), list[Tensor]()
        reading = read(self.model, ids, lengths, condition, lengths - 1, keys_and_values=kept)
        cohort.cache = CohortCache(kept, reading.place, lengths, len(cohort.row_of))
        last = reading.place.gather(1, lengths[:, None] - 1)[:, 0]
        return log_probs_from(self.model, reading.states[last]), last

    def advance(self, cohorts: Sequence[Cohort]) -> tuple[Tensor, Tensor]:
        for cohort in cohorts:
            cohort.cache.extend(len(cohort.row_of))
        ids = self._tensor([[token for cohort in cohorts for token in cohort.next_tokens]])
        output = self._run(
            ids,
            self._tensor([[request for cohort in cohorts for request in cohort.leaders]]),
            self._tensor([[cohort.age for cohort in cohorts for _ in cohort.leaders]]),
            position_ids=torch.cat([cohort.cache.newest_positions for cohort in cohorts])[None],
            # Any mask of four dimensions keeps transformers from building one.
            attention_mask=ids.new_zeros(1, 1, 1, 1, dtype=self.model.dtype),
            use_cache=False,
            attend_to_caches=partial(_attend_to_caches, cohorts),
        )
        return output.logits[0], torch.arange(ids.shape[1], device=ids.device)

    def reorder(self, cohort: Cohort, parents: list[int]) -> None:
        cohort.cache.reorder(self._tensor(parents))


def _attend_to_caches(
    cohorts: Sequence[Cohort], layer: nn.Module, *queries_keys_values: Tensor, **options: Any
) -> Tensor:
    """Attend, from three tensors of [1, heads, tokens, size] to [1, tokens, heads, size]."""
    sizes = [len(cohort.leaders) for cohort in cohorts]
    parts = (states[0].transpose(0, 1).split(sizes) for states in queries_keys_values)
    how = layer.layer_idx, options.get("scaling"), options.get("sliding_window")
    outputs = [
        cohort.cache.attend(*own, *how) for cohort, *own in zip(cohorts, *parts, strict=True)
    ]
    return torch.cat(outputs)[None]


class PaddedDecoder(Decoder):
    """Runs any architecture: one cohort at a time, left-padded, in the model's own cache."""

    mixes_cohorts = False
    _mask: Tensor

    def start(self, cohort: Cohort, prompts: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        width = max(map(len, prompts))
        self._mask = self._tensor([[0] * (width - len(p)) + [1] * len(p) for p in prompts])
        result = self._forward(cohort, self._tensor([[0] * (width - len(p)) + p for p in prompts]))
        preallocate(cohort.cache, len(cohort.row_of), self.max_new_tokens)
        return result

    def advance(self, cohorts: Sequence[Cohort]) -> tuple[Tensor, Tensor]:
        (cohort,) = cohorts
        self._mask = nn.functional.pad(self._mask, (0, 1), value=1)
        return self._forward(cohort, self._tensor(cohort.next_tokens)[:, None])

    def reorder(self, cohort: Cohort, parents: list[int]) -> None:
        cohort.cache.reorder_cache(self._tensor(parents))
        self._mask = self._mask[parents]

    def _forward(self, cohort: Cohort, ids: Tensor) -> tuple[Tensor, Tensor]:
        # transformers renamed this argument within the versions that we support.
        is_renamed = "cache" in inspect.signature(self.model.forward).parameters
        cache_name, width = "cache" if is_renamed else "past_key_values", ids.shape[1]
        output = self._run(
            ids,
            self._tensor(cohort.leaders)[:, None].expand_as(ids),
            self._tensor(range(cohort.age + 1 - width, cohort.age + 1)).expand_as(ids),
            attention_mask=self._mask,
            position_ids=(self._mask.cumsum(1) - 1).clamp(min=0)[:, -width:],
            use_cache=True,
            logits_to_keep=1,
            **{cache_name: cohort.cache},
        )
        cohort.cache = output[cache_name] if cohort.cache is None else cohort.cache
        return output.logits[:, -1], self._tensor(range(width - 1, ids.numel(), width))


def rows_that_fit(model: PreTrainedModel, tokens: int) -> int:
    """Count the rows of this many tokens whose keys and values fit in memory."""
    config = model.config.get_text_config()
    # Layers may differ, and some have no attention, so the weights say more than the config.
    is_cached = re.compile(r"[kv]_proj(\.base_layer)?\.weight$").search
    width = sum(len(weight) for name, weight in model.named_parameters() if is_cached(name))
    width = width or 2 * config.num_hidden_layers * config.hidden_size
    row_bytes = tokens * width * model.dtype.itemsize
    return max(1, int(MAX_MEMORY_SHARE * free_memory(model.device) / row_bytes))


def preallocate(cache: Cache, rows: int, new_tokens: int) -> None:
    """Preallocate the cache for this many rows and tokens. Other kinds of layer are left alone."""
    for place, layer in enumerate(cache.layers):
        if type(layer) is DynamicLayer and layer.keys is not None and layer.values is not None:
            cache.layers[place] = _PreallocatedLayer(layer.keys, layer.values, rows, new_tokens)


def assign_rows(parents: Sequence[int]) -> list[int]:
    """Give each branch a row of the cache: its parent's where it can, since that needs no copy."""
    child_in = {row: child for child, row in enumerate(parents) if row < len(parents)}
    free = (row for row in range(len(parents)) if row not in child_in)
    return [row if child_in.get(row) == child else next(free) for child, row in enumerate(parents)]


class CohortCache:
    """The keys and values of rows that grow together. Shorter prompts are padded on the left."""

    def __init__(
        self, layers: Sequence[Tensor], place: Tensor, lengths: Tensor, most_rows: int
    ) -> None:
        """Copy the prompts' keys and values from a packed pass.

        Every item of `layers` is [2, heads, tokens, size], and `place` maps [rows, positions] to
        those tokens. The rows may later branch into `most_rows`.
        """
        self._length = place.shape[1]
        self._padding = self._length - lengths  # [rows]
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
        # Query heads that share a key head are treated as its query positions, so that the cache
        # need not be repeated for them.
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
        """The filled part of the store: [layers, 2, rows, heads, positions, size]."""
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
