"""The order of the parts, and how they lie in one another. `holds` is always [units, parts]."""

from collections.abc import Iterator

import numpy as np

from unbraid.axes.features import Array
from unbraid.axes.search.parts.table import correlations

SAME = 0.8  # the correlation at which a part repeats an earlier one
OPPOSITE = 0.7  # and the negative one at which it is that one's other side
LEAST_NEW = 0.2  # what a part still counts for if all of its units have earlier parts
INSIDE = 0.8  # the share of a finer kind that lies in its parent
MOST_OF_A_PARENT = 0.6  # of the units; anything would lie in a part that nearly all have
MUCH = 0.3  # of each of two parts, if they have so much in common


def ranked(holds: Array, scores: Array, excludes: bool) -> list[int]:
    """The parts with a score, best first, each discounted by what an earlier one already tells.

    Where one strategy `excludes` the others, an idiom gives itself away by coming with them. A part
    then also counts by the share of its units that have no earlier part.
    """
    signed = correlations(holds, holds)
    alike: Array = np.where(signed < -OPPOSITE, 1, np.abs(signed))
    spread = holds / holds.sum(0).clip(1)
    order, told, new = list[int](), np.zeros(len(scores)), np.ones(len(holds))
    while (left := scores * (1 - told**2) ** 2 * (told < SAME) * (new @ spread)).max() > 0:
        order.append(best := int(left.argmax()))
        told = np.maximum(told, alike[best])
        new[holds[:, best] & excludes] = LEAST_NEW
    return order


def wider(holds: Array) -> Iterator[list[int]]:
    """For each part, the earlier ones of which it is a finer kind, narrowest first."""
    together, sizes = _overlaps(holds)
    is_telling = sizes < MOST_OF_A_PARENT * len(holds)
    for n, size in enumerate(sizes):
        is_wider = (together[n] >= INSIDE * size) & (sizes > size) & is_telling
        yield sorted(np.flatnonzero(is_wider[:n]).tolist(), key=sizes.item)


def intruders(holds: Array) -> dict[int, int]:
    """The parts of which an earlier and narrower one fills much, each with the one that fills most.

    Recursion with a memo has all the features of plain recursion. So a factorization gives it both
    parts, and plain recursion is what the first leaves of the second.
    """
    together, sizes = _overlaps(holds)
    is_narrower = np.tril(sizes < sizes[:, None])
    filled = together * (is_narrower & (together >= MUCH * sizes[:, None]))
    filled *= together <= (1 - MUCH) * sizes[:, None]
    return {int(n): int(filled[n].argmax()) for n in np.flatnonzero(filled.any(1))}


def _overlaps(holds: Array) -> tuple[Array, Array]:
    together = holds.T.astype(np.float32) @ holds
    return together, together.diagonal()
