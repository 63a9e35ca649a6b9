"""What a base model is fitted on: responses with exact targets, the hardest more than once."""

import json
import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from unbraid.model.backbone.batches import Example

# This share of each batch is drawn again from this many of the latest lessons.
REVIEWED_SHARE, REMEMBERED = 0.5, 8000


@dataclass(frozen=True)
class Lesson:
    """One response, and for each of its tokens the true distribution given those before it.

    A sampled token would be a noisy target where strategies part. With the true distribution, a
    loss is a KL: all of it is the model's error, and no choice of lessons can bias the model.
    """

    example: Example
    targets: list[dict[int, float]]


def lesson(
    prompt_ids: list[int], response: tuple[int, ...], responses: Mapping[tuple[int, ...], float]
) -> Lesson:
    """Make the lesson for one response. `responses` is the prompt's whole distribution."""
    targets = []
    for place, token in enumerate(response):
        total, shares = sum(responses.values()), defaultdict[int, float](float)
        for ids, probability in responses.items():
            shares[ids[place]] += probability / total
        targets.append(dict(shares))
        responses = {ids: p for ids, p in responses.items() if ids[place] == token}
    return Lesson(Example(prompt_ids, list(response)), targets)


class Syllabus:
    """Batches of new lessons, and of recent ones drawn again in proportion to their loss.

    A small model's mistakes gather on few prompts, which uniform draws would seldom revisit.
    """

    def __init__(self, new: Callable[[int], list[Lesson]], size: int, rng: random.Random) -> None:
        self._new, self._size, self._rng = new, size, rng
        self._lessons: list[Lesson] = []
        self._losses: list[float] = []

    def next_batch(self) -> list[Lesson]:
        places = set()
        if sum(self._losses) > 0:
            count = int(REVIEWED_SHARE * self._size)
            places = set(self._rng.choices(range(len(self._losses)), self._losses, k=count))
        for place in places:
            self._losses[place] = 0.0  # it returns with its new loss
        reviewed = [self._lessons[place] for place in sorted(places)]
        return reviewed + self._new(self._size - len(reviewed))

    def state(self) -> str:
        lessons = []
        for stored in self._lessons:
            targets = [list(target.items()) for target in stored.targets]
            lessons.append([stored.example.prompt_ids, stored.example.response_ids, targets])
        return json.dumps([lessons, self._losses, self._rng.getstate()])

    def load_state(self, state: str) -> None:
        lessons, self._losses, (version, words, gaussian) = json.loads(state)
        self._lessons = [Lesson(Example(x, y), list(map(dict, pairs))) for x, y, pairs in lessons]
        self._rng.setstate((version, tuple(words), gaussian))

    def record(self, lessons: Sequence[Lesson], losses: Sequence[float]) -> None:
        self._lessons = [*self._lessons, *lessons][-REMEMBERED:]
        self._losses = [*self._losses, *(max(loss, 0.0) for loss in losses)][-REMEMBERED:]
