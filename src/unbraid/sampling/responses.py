"""From requests to the columns that every table of responses shares."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from unbraid.model.text import decode_response, end_token_ids
from unbraid.sampling.interface import Request, Sampler
from unbraid.sampling.with_transformers import TransformersSampler
from unbraid.tables import Row

if TYPE_CHECKING:
    from unbraid.config.schema import Compute

SAMPLERS: dict[str, Callable[[PreTrainedModel, Sequence[int], int], Sampler]] = {
    "auto": TransformersSampler,
    "transformers": TransformersSampler,
}


class Responder:
    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        sampler: str,
        max_new_tokens: int,
        compute: Compute,
    ) -> None:
        end_ids = end_token_ids(model, tokenizer)
        self._sampler = SAMPLERS[sampler](model, end_ids, compute["sampling_batch"])
        self._tokenizer = tokenizer
        self._max_new_tokens = max_new_tokens

    def respond(self, requests: Sequence[Request]) -> list[Row]:
        return [
            {
                "response": decode_response(self._tokenizer, each.response_ids, each.finished),
                "response_ids": each.response_ids,
                "finished": each.finished,
            }
            for each in self._sampler.sample(requests, self._max_new_tokens)
        ]
