"""What every sampler does: draw from the model's own distribution, ids in and ids out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor
from transformers import PreTrainedTokenizerBase

from unbraid.model.backbone.step_features import Outlook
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


class Guidance(ABC):
    """Reweights the likeliest next tokens of some requests, which go by their numbers.

    At each step, the sampler asks for `tilts`, draws, and tells `follow` what it drew.
    """

    @abstractmethod
    def tilts(self, requests: Tensor, outlook: Outlook) -> Tensor:
        """What to add to the logits of the outlook's candidates: [requests, candidates]."""

    @abstractmethod
    def follow(self, requests: Tensor, tokens: Tensor) -> None:
        """Take note of the token that each of those requests has got."""


class Recorder(Protocol):
    def add(self, requests: Sequence[int], outlook: Outlook) -> None:
        """Take the outlook before the next token of each of these requests."""
