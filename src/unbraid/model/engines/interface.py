"""What samplers take and return. Both work on token ids, and never truncate the distribution."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from torch import Tensor
from transformers import PreTrainedTokenizerBase

from unbraid.model.backbone.step_features import StepFeatures
from unbraid.model.backbone.text import reaches_a_stop
from unbraid.seeds import stable_seed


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
    log_weight: float = 0.0  # under a guide, log p(y) - log guide(y)


class Draw(NamedTuple):
    """One attempt at a request, which is identified by index."""

    request: int
    attempt: int = 0

    def as_request(self, requests: Sequence[Request]) -> Request:
        own = requests[self.request]
        return replace(own, seed=stable_seed(own.seed, self.attempt)) if self.attempt else own


# Takes the draws that have ended, and returns those to make next. Its first call takes none.
Redraw = Callable[[Sequence[tuple[Draw, Completion]]], Sequence[Draw]]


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


class Tilter(Protocol):
    """Reweights the likeliest next tokens of running responses, each of which has a slot."""

    def tilts(self, slots: Tensor, features: StepFeatures) -> Tensor:
        """Return what to add to the candidate tokens' logits: [slots, candidates]."""

    def follow(self, slots: Tensor, tokens: Tensor) -> None:
        """Update the state of these slots with the tokens that were drawn."""


class Guidance(ABC):
    """What a guide is asked for by each of some requests, which are identified by index."""

    reads_hidden_states = False

    @abstractmethod
    def tilter(self, slots: int) -> Tilter:
        """Make room for this many responses at once, and return what steers them."""

    @abstractmethod
    def start(self, slots: Tensor, requests: Tensor) -> None:
        """Begin a response to each of these requests, in its slot of the latest `tilter`."""

    @abstractmethod
    def vllm_arguments(self, request: int) -> dict[str, Any]:
        """Return the `extra_args` by which a request asks the same of the guide inside vLLM."""


class Recorder(Protocol):
    def add(self, requests: Sequence[int], features: StepFeatures) -> None:
        """Record the step features before the next token of each of these requests."""
