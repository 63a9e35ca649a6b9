"""What samplers take and return. Both work on token ids, and never truncate the distribution."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor
from transformers import PreTrainedTokenizerBase

from unbraid.model.backbone.step_features import StepFeatures
from unbraid.model.backbone.text import reaches_a_stop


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
    scores: list[list[float]] | None = None  # the reference pass's COLUMNS, if they were kept


@dataclass(frozen=True)
class Ending:
    """A response ends with an end token, or with the token that completes a stop string."""

    token_ids: Sequence[int]
    stop: Sequence[str] = ()
    tokenizer: PreTrainedTokenizerBase | None = None  # to find the stop strings

    def is_reached(self, ids: list[int]) -> bool:
        if ids[-1] in self.token_ids:
            return True
        return bool(self.stop and self.tokenizer and reaches_a_stop(self.tokenizer, self.stop, ids))


class Guidance(ABC):
    """Reweights the likeliest next tokens of some requests, which are identified by index.

    At each step, the sampler asks for `tilts`, draws the tokens, and passes them to `follow`.
    """

    @abstractmethod
    def tilts(self, requests: Tensor, features: StepFeatures) -> Tensor:
        """Return what to add to the candidate tokens' logits: [requests, candidates]."""

    @abstractmethod
    def follow(self, requests: Tensor, tokens: Tensor) -> None:
        """Update the state of these requests with the tokens that were drawn."""


class Recorder(Protocol):
    def add(self, requests: Sequence[int], features: StepFeatures) -> None:
        """Record the step features before the next token of each of these requests."""
