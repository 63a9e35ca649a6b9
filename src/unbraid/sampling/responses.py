"""From requests to the columns that every table of responses shares."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from unbraid.model.text import decode_response, end_token_ids
from unbraid.sampling.interface import Request, Sampler
from unbraid.sampling.trials import Trial
from unbraid.sampling.with_transformers import TransformersSampler
from unbraid.seeds import stable_seed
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

    def run_trials(
        self,
        trials: Sequence[Trial],
        variant: str,
        seed: int,
        shift: Callable[[Tensor], Tensor] | None = None,
    ) -> list[Row]:
        """Rows of the generations table. `shift` turns a z into its embedding's shift."""
        requests = [
            Request(
                trial.prompt["prompt_ids"],
                stable_seed(variant, seed, trial.kind, trial.draw, trial.prompt["prompt_id"]),
                None if shift is None or trial.z is None else shift(trial.z),
            )
            for trial in trials
        ]
        return [
            {"variant": variant, "seed": seed, "kind": trial.kind, "draw": trial.draw}
            | {column: trial.prompt[column] for column in ("prompt_id", "group", "prompt")}
            | {"z": None if trial.z is None else trial.z.tolist()}
            | response
            for trial, response in zip(trials, self.respond(requests), strict=True)
        ]
