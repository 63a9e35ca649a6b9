"""pass@k and its kin, when each of a prompt's k responses comes from a given stratum.

With one stratum, pass@k is the unbiased estimator of Chen et al. (arXiv 2107.03374).
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, islice, permutations
from math import comb, factorial, prod
from random import Random
from statistics import fmean

from unbraid.seeds import stable_seed

VOTES_DRAWN = 16
MAX_ORDERS, MAX_K = 6, 64
Values = tuple[int, ...]


@dataclass(frozen=True)
class Response:
    is_right: bool
    answer: str | None
    length: int
    values: Values


@dataclass(frozen=True)
class Plan:
    """The first k responses come from the strata `order[:k]`, without replacement.

    Where strata tie there are several `orders`, and each figure is the mean over them.
    """

    responses: Sequence[Response]
    strata: Sequence[Hashable]  # of each response
    orders: Sequence[Sequence[Hashable]]

    def pass_at(self, k: int) -> float:
        right = Counter(s for s, r in zip(self.strata, self.responses, strict=True) if r.is_right)
        return fmean(self._chance_of_any(right, taken) for taken in self._takings(k))

    def distinct_at(self, k: int) -> float:
        """The expected number of distinct combinations of values among k responses."""
        kinds: dict[Values, Counter[Hashable]] = defaultdict(Counter)
        for stratum, response in zip(self.strata, self.responses, strict=True):
            kinds[response.values][stratum] += 1
        return fmean(
            sum(self._chance_of_any(counts, taken) for counts in kinds.values())
            for taken in self._takings(k)
        )

    def length_at(self, k: int) -> float:
        means = {s: fmean(r.length for r in members) for s, members in self._members.items()}
        return fmean(sum(n * means[s] for s, n in taken.items()) for taken in self._takings(k))

    def majority_at(self, k: int, rng: Random) -> float:
        """Estimate how often a majority vote of k is right. With no closed form, it is sampled."""
        return fmean(
            _vote([r for s, n in taken.items() for r in rng.sample(self._members[s], n)])
            for taken in islice(cycle(self._takings(k)), VOTES_DRAWN)
        )

    def shuffled(self, rng: Random) -> "Plan":
        """Deal the responses to the strata at random, as a control."""
        return replace(self, responses=rng.sample(self.responses, len(self.responses)))

    @cached_property
    def _members(self) -> dict[Hashable, list[Response]]:
        members = defaultdict(list)
        for stratum, response in zip(self.strata, self.responses, strict=True):
            members[stratum].append(response)
        return members

    def _takings(self, k: int) -> list[Counter[Hashable]]:
        """For each order, how many responses are taken from each stratum."""
        return [Counter(order[:k]) for order in self.orders]

    def _chance_of_any(self, wanted: Counter[Hashable], taken: Counter[Hashable]) -> float:
        """The chance of taking a wanted response. Both arguments count responses by stratum."""
        sizes = ((len(self._members[s]), count, taken[s]) for s, count in wanted.items())
        return 1 - prod(comb(size - count, n) / comb(size, n) for size, count, n in sizes)


def independent(responses: Sequence[Response]) -> Plan:
    return Plan(responses, [0] * len(responses), [[0] * len(responses)])


def spread(responses: Sequence[Response]) -> Plan:
    """Plan as `explore` does: next the values that have come least, and of those the commonest.

    A tie is broken in every way or, where those are many, in a few that are drawn at random.
    """
    strata = [response.values for response in responses]
    sizes, kinds, rng = Counter(strata), sorted(set(strata)), Random(stable_seed(str(strata)))
    if factorial(len(kinds)) <= MAX_ORDERS:
        ties = list(map(list, permutations(kinds)))
    else:
        ties = [rng.sample(kinds, len(kinds)) for _ in range(MAX_ORDERS)]
    rankings = [sorted(tie, key=sizes.__getitem__, reverse=True) for tie in ties]
    # Equal rankings come equally often, so each is needed once.
    return Plan(responses, strata, [_order(r, sizes) for r in dict.fromkeys(map(tuple, rankings))])


def _order(ranking: Sequence[Values], sizes: Counter[Values]) -> list[Values]:
    left, order = Counter({values: sizes[values] for values in ranking}), list[Values]()
    used: Counter[tuple[int, int]] = Counter()
    while (left := +left) and len(order) < MAX_K:
        order.append(min(left, key=lambda values: sum(used[pair] for pair in enumerate(values))))
        left[order[-1]] -= 1
        used.update(enumerate(order[-1]))
    return order


def _vote(responses: Sequence[Response]) -> float:
    """Score a majority vote: 1 if its answer is right. Tied answers share the win."""
    votes = Counter[str | None](r.answer for r in responses if r.answer is not None)
    top = max(votes.values(), default=0)
    winners = [r.is_right for r in responses if top and votes[r.answer] == top]
    return fmean(winners) if winners else 0.0
