"""Check each response, redraw the misses, and choose among the hits.

The exact generator is g(y|x,z) = p(y|x) h(z|x,y) / r(z|x), where the reader h is 1 for a hit and 0
for a miss. A guide only proposes. Choosing a hit in proportion to w = p(y) / guide(y) tends to the
exact generator as the draws grow, whatever the head's errors. Without a guide every w is 1, and the
first hit is exact.
"""

import random
from collections.abc import Callable, Collection, Sequence

import numpy as np

from unbraid.model.engines.interface import Draw, Request
from unbraid.seeds import stable_seed
from unbraid.storage.tables import Row

# Takes the numbers of some requests and a response to each. Returns those with `is_hit` added,
# and `is_forced` for a hit that the base model would hardly have written.
Check = Callable[[Sequence[int], Sequence[Row]], Sequence[Row]]
DRAWS_IF_FORCED = 4  # a forced hit is taken only if this many draws bring nothing better


def accept_all(requests: Sequence[int], responses: Sequence[Row]) -> list[Row]:
    """Be the `Check` where nothing can be checked."""
    return [row | {"is_hit": True} for row in responses]


class Redrawing:
    """Tells a sampler what to draw next, until each request has a hit or has had `most_draws`.

    Every request gets at least `draws`. A request's round is judged only when all of it has ended,
    since taking the first hit to end would favour short responses.
    """

    def __init__(
        self, requests: Sequence[Request], check: Check, draws: int, most_draws: int
    ) -> None:
        self._requests, self._check = requests, check
        self._draws, self._most_draws = draws, max(draws, most_draws)
        self._begun = [draws] * len(requests)
        self.drawn: list[dict[int, Row]] = [{} for _ in requests]  # by attempt

    def __call__(self, ended: Sequence[tuple[Draw, Row]]) -> list[Draw]:
        if not ended:
            return [Draw(n, a) for n in range(len(self.drawn)) for a in range(1, self._draws)]
        checked = self._check([draw.request for draw, _ in ended], [row for _, row in ended])
        further = []
        for (draw, _), row in zip(ended, checked, strict=True):
            own, begun = self.drawn[draw.request], self._begun[draw.request]
            own[draw.attempt] = row
            if len(own) == begun and not _is_enough(own.values()):
                until = min(self._most_draws, _after_a_round(begun))
                further += [Draw(draw.request, attempt) for attempt in range(begun, until)]
                self._begun[draw.request] = until
        return further

    def chosen(self, draws: int | None = None) -> list[Row]:
        """Return a response to each request, with its `draws` and its `effective_draws`.

        A request without a hit gets its nearest miss, whose `is_hit` is false. With `draws`, the
        choice is the one that would have been made if only that many had been asked for.
        """
        results = []
        for request, drawn in zip(self._requests, self.drawn, strict=True):
            made = draws or self._draws
            while made < len(drawn) and not _is_enough([drawn[each] for each in range(made)]):
                made = min(len(drawn), _after_a_round(made))
            results.append(_choice(request, [drawn[each] for each in range(made)]))
        return results


def _is_enough(drawn: Collection[Row]) -> bool:
    hits = [row for row in drawn if row["is_hit"]]
    is_forced = all(row.get("is_forced") for row in hits)
    return bool(hits) and (len(drawn) >= DRAWS_IF_FORCED or not is_forced)


def _after_a_round(made: int) -> int:
    """Let rounds grow, so that a rare value takes few of them and a common one wastes few draws."""
    return made + 1 + made // 2


def _choice(request: Request, drawn: Sequence[Row]) -> Row:
    if not (hits := [row for row in drawn if row["is_hit"]]):
        return max(drawn, key=lambda row: row.get("chance", 0)) | {
            "draws": len(drawn),
            "effective_draws": 0.0,
        }
    # The weights lead to the base model at temperature 1, so they would undo any other.
    log_weights = np.array([e.get("log_weight", 0) for e in hits]) * (request.temperature == 1)
    weights = np.exp(log_weights - log_weights.max())
    (row,) = random.Random(stable_seed(request.seed, "choice")).choices(hits, list(weights))
    effective = float(weights.sum() ** 2 / np.square(weights).sum())
    misses = [each["is_hit"] for each in drawn].index(True)
    return row | {"draws": len(drawn), "effective_draws": effective, "first_misses": misses}
