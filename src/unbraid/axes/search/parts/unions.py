"""Joins parts that are wordings of one strategy.

A factorization splits recursion with a `memo` from recursion with a `cache`, since each name brings
many features of its own. Two things show that they are one. Some feature marks both and little
else. And more changes with the two together than with either, since what they share adds up. Two
algorithms that merely use the same container pass the first test, and fail the second.

A sentence is too short for much to add up. Two kinds of step pass the second test too if they stand
in for each other: at the same places, and between the same neighbours.
"""

from collections.abc import Callable, Iterator

import numpy as np

from unbraid.axes.features import Array
from unbraid.axes.search.parts.table import FeatureTable, correlations

INSIDE = 0.75  # the share of a wording's units that have the common feature
LEAST_MARK = 0.75  # that feature's correlation with the union
LEAST_WITHIN = 0.5  # the share of its variance within prompts, or it would join topics
MAIN = 0.2  # a main wording varies within prompts by this share of what its union does
LEAST_GAIN = 1.35  # the union's strength, as a multiple of its strongest main wording's
SAME = 0.8  # the correlation at which two unions are one
# Surroundings tell two kinds of step apart by such a correlation, if it also has such a z.
TELLS_APART, BEYOND_CHANCE = 0.15, 4


def wordings(table: FeatureTable, holds: Array, strength: Callable[[Array], float]) -> Array:
    """[parts, unions]: which parts each union joins. `holds` is [units, parts]."""
    found, unions, variances = list[Array](), holds[:, :0], (table.centred(holds) ** 2).sum(0)
    for members in _sharing_a_marker(table, holds):
        union: Array = np.asarray(holds[:, members].any(1, keepdims=True))
        main = holds[:, members & (variances >= MAIN * (table.centred(union) ** 2).sum())]
        is_joined = any((members <= each).all() for each in found)
        if main.shape[1] < 2 or is_joined or correlations(union, unions).max(initial=0) >= SAME:
            continue
        adds_up = strength(union[:, 0]) >= LEAST_GAIN * max(map(strength, main.T))
        if adds_up or (not table.is_by_response and _stand_in(table, main, holds)):
            found.append(members)
            unions = np.column_stack([unions, union])
    return np.array(found, bool).reshape(len(found), holds.shape[1]).T


def _sharing_a_marker(table: FeatureTable, holds: Array) -> Iterator[Array]:
    """Sets of parts that one feature marks together better than any alone.

    The clearest come first and, of those that are about as clear, the widest.
    """
    amounts = holds.astype(np.float32)
    inside = amounts.T @ table.present >= INSIDE * amounts.sum(0).clip(1)[:, None]
    is_a_choice = (table.shares < 0.5) & (table.shares_within >= LEAST_WITHIN)
    shared = np.flatnonzero((inside.sum(0) > 1) & is_a_choice)
    marks = table.marks(amounts @ inside[:, shared] > 0)[np.arange(len(shared)), shared]
    is_better = marks > table.marks(holds).max(0, initial=LEAST_MARK)[shared]
    order = np.lexsort([-table.shares[shared], -marks.round(1)])
    yield from (inside[:, shared[order[is_better[order]]]].T)


def _stand_in(table: FeatureTable, some: Array, kinds: Array) -> bool:
    """Whether neither place nor the neighbours' `kinds` tell which of `some` a sentence has."""
    at = np.flatnonzero(some.any(1))
    around = np.column_stack([kinds[at - 1], kinds[(at + 1) % len(kinds)], table.places[at]])
    told = np.abs(correlations(some[at], around)).max()
    return bool(told < max(TELLS_APART, BEYOND_CHANCE / np.sqrt(len(at))))
