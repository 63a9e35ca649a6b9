"""Two ways to run a model one token at a time, for the built-in sampler.

A *cohort* is the responses that were begun in one pass, and so are all equally far along. Those of
them that are the same so far share a row of its cache.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from unbraid.model.backbone.logits import log_probs_from
from unbraid.model.backbone.packing import allow_packing
from unbraid.model.backbone.passes import read, run_on
from unbraid.model.conditioning.base import Condition
from unbraid.model.engines.cache import CohortCache, make_room


@dataclass
class Cohort:
    row_of: dict[int, int]  # of each unfinished request, by its number
    leaders: list[int]  # for each row, one request that it serves
    next_tokens: list[int]  # for each row
    age: int = 0  # how many tokens each response has
    cache: Any = None


@dataclass
class Decoder(ABC):
    """Its passes return the next token's logits for each row, and where in the pass that row is."""

    model: PreTrainedModel
    condition: Condition | None  # with a vector for each request
    max_new_tokens: int
    # Whether cohorts can share a pass, so that a new one can begin while others go on.
    mixes_cohorts: ClassVar[bool]

    @abstractmethod
    def start(self, cohort: Cohort, prompts: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        """Read a prompt for each row, and give the cohort its cache."""

    @abstractmethod
    def advance(self, cohorts: Sequence[Cohort]) -> tuple[Tensor, Tensor]:
        """Read each row's next token."""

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
    """All cohorts' tokens form one row, and only attention takes the cohorts one at a time."""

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
    """From [1, heads, tokens, size] for each of the three, to [1, tokens, heads, size]."""
    sizes = [len(cohort.leaders) for cohort in cohorts]
    parts = (states[0].transpose(0, 1).split(sizes) for states in queries_keys_values)
    how = layer.layer_idx, options.get("scaling"), options.get("sliding_window")
    outputs = [
        cohort.cache.attend(*own, *how) for cohort, *own in zip(cohorts, *parts, strict=True)
    ]
    return torch.cat(outputs)[None]


class PaddedDecoder(Decoder):
    """For any architecture: one cohort at a time, padded on the left, in the model's own cache."""

    mixes_cohorts = False
    _mask: Tensor

    def start(self, cohort: Cohort, prompts: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        width = max(map(len, prompts))
        self._mask = self._tensor([[0] * (width - len(p)) + [1] * len(p) for p in prompts])
        result = self._forward(cohort, self._tensor([[0] * (width - len(p)) + p for p in prompts]))
        make_room(cohort.cache, len(cohort.row_of), self.max_new_tokens)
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
