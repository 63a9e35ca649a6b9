"""What every sampler does: draw from the model's own distribution, ids in and ids out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from unbraid.conditioning.base import Condition


@dataclass(frozen=True)
class Request:
    prompt_ids: list[int]
    # Each request has its own, so that no draw depends on the others.
    seed: int


@dataclass(frozen=True)
class Completion:
    response_ids: list[int]  # with the end token, where one was drawn
    finished: bool  # False where the length cap stopped it


class Sampler(Protocol):
    def sample(
        self,
        requests: Sequence[Request],
        max_new_tokens: int,
        greedy: bool = False,
        condition: Condition | None = None,
    ) -> list[Completion]:
        """A completion for each request, in order: at temperature 1 with no truncation.

        `greedy` takes the likeliest token instead. `condition` has a row for each request.
        """
