"""Runs of different lengths are compared only on the steps that they share.

Otherwise a run that stopped early would seem to differ from an identical one that went on.
"""

from typing import NamedTuple

import numpy as np

from unbraid.axes.features import Array
from unbraid.reading.levels import Sides

LEAST_COVERED = 0.9  # of a range of steps, for a run to count as having that range


class SharedSteps(NamedTuple):
    sides: Sides  # without the other runs that lack these steps
    first: int
    last: int


def shared_steps(run: Array, step: Array, sides: Sides) -> SharedSteps | None:
    """The most steps that the run after shares with a run before. The arrays are by response.

    It is None if all the runs have about the same steps, or if they follow one another.
    """
    runs, own = np.unique(run), step[sides.after[run]]
    starts, ends = np.array([(step[run == e].min(), step[run == e].max()) for e in runs]).T

    def overlaps(first: int, last: int) -> Array:
        return np.asarray((np.minimum(ends, last) - np.maximum(starts, first) + 1).clip(0))

    if (ends - starts + 1).min() >= LEAST_COVERED * (np.ptp(step) + 1):
        return None
    with_own = overlaps(own.min(), own.max()) * sides.before[runs]
    if with_own[nearest := with_own.argmax()] < 2:
        return None
    first, last = max(own.min(), starts[nearest]), min(own.max(), ends[nearest])
    covering = runs[overlaps(first, last) >= LEAST_COVERED * (last - first + 1)]
    before = sides.before & np.isin(np.arange(len(sides.before)), covering)
    return SharedSteps(Sides(before, sides.after), int(first), int(last))
