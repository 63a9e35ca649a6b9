"""What k of a prompt's responses are worth, when each comes from a given stratum.

With one stratum, pass@k is the unbiased estimator of Chen et al. (arXiv 2107.03374).
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from math import comb, prod
from random import Random
from statistics import fmean

VOTES_DRAWN = 16


@dataclass(frozen=True)
class Response:
    is_right: bool
    answer: str | None
    length: int
    values: tuple[int, ...]


@dataclass(frozen=True)
class Plan:
    """The first k responses come from the strata `order[:k]`, without replacement."""

    responses: Sequence[Response]
    strata: Sequence[Hashable]  # of each response
    order: Sequence[Hashable]

    def pass_at(self, k: int) -> float:
        return _chance_of_any(self._taken(k), lambda each: each.is_right)

    def distinct_at(self, k: int) -> float:
        taken, kinds = self._taken(k), {each.values for each in self.responses}
        return sum(_chance_of_any(taken, partial(_has, values)) for values in kinds)

    def length_at(self, k: int) -> float:
        return sum(count * fmean(each.length for each in own) for own, count in self._taken(k))

    def majority_at(self, k: int, rng: Random) -> float:
        """It has no closed form, so subsets are drawn."""
        taken = self._taken(k)
        subsets = ([e for own, n in taken for e in rng.sample(own, n)] for _ in range(VOTES_DRAWN))
        return fmean(map(_vote, subsets))

    def _taken(self, k: int) -> list[tuple[list[Response], int]]:
        pairs = list(zip(self.responses, self.strata, strict=True))
        counts = Counter(self.order[:k]).items()
        return [([each for each, own in pairs if own == stratum], n) for stratum, n in counts]


def independent(responses: Sequence[Response]) -> Plan:
    return Plan(responses, [0] * len(responses), [0] * len(responses))


def spread(responses: Sequence[Response], strata: Sequence[tuple[int, ...]]) -> Plan:
    """As `explore`: next the values that have come least, and of those the commonest."""
    left, order = Counter(dict(Counter(strata).most_common())), list[tuple[int, ...]]()
    used: Counter[tuple[int, int]] = Counter()
    while left := +left:
        order.append(min(left, key=lambda values: sum(used[each] for each in enumerate(values))))
        left[order[-1]] -= 1
        used.update(enumerate(order[-1]))
    return Plan(responses, strata, order)


def _chance_of_any(
    taken: Sequence[tuple[list[Response], int]], counts: Callable[[Response], bool]
) -> float:
    misses = (comb(len(own) - sum(map(counts, own)), n) / comb(len(own), n) for own, n in taken)
    return 1 - prod(misses)


def _has(values: tuple[int, ...], response: Response) -> bool:
    return response.values == values


def _vote(responses: Sequence[Response]) -> float:
    """Tied answers share the win."""
    votes = Counter[str | None](each.answer for each in responses if each.answer is not None)
    most = max(votes.values(), default=0)
    winners = [each.is_right for each in responses if most and votes[each.answer] == most]
    return fmean(winners) if winners else 0.0
