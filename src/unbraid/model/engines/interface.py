"""What every sampler does: draw from the model's own distribution, ids in and ids out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from transformers import PreTrainedTokenizerBase

from unbraid.model.backbone.text import reaches_a_stop
from unbraid.model.conditioning.base import Condition


@dataclass(frozen=True)
class Request:
    prompt_ids: list[int]
    # A seed for each request, so that no response depends on the others in its batch.
    seed: int
    temperature: float = 1.0


@dataclass(frozen=True)
class Completion:
    response_ids: list[int]  # with the end token, where one was drawn
    finished: bool  # False where the length cap stopped it
    scores: list[list[float]] | None = None  # the reference pass's columns, if they were kept


@dataclass(frozen=True)
class Ending:
    """A response ends with an end token, or with the token that completes a stop string."""

    token_ids: Sequence[int]
    stop: Sequence[str] = ()
    tokenizer: PreTrainedTokenizerBase | None = None  # for those strings

    def is_reached(self, ids: list[int]) -> bool:
        if ids[-1] in self.token_ids:
            return True
        return bool(self.stop and self.tokenizer and reaches_a_stop(self.tokenizer, self.stop, ids))


class Sampler(Protocol):
    def sample(
        self,
        requests: Sequence[Request],
        max_new_tokens: int,
        greedy: bool = False,
        condition: Condition | None = None,
    ) -> list[Completion]:
        """A completion for each request, in order: at its temperature, with no truncation.

        `greedy` takes the likeliest token instead. `condition` has a row for each request.
        """
