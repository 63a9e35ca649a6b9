"""When a quantity changed: its course over many ordered levels, as a few flat stretches.

This only describes. Whether it changed at all is for the tests in `findings.py` to say.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from unbraid.analysis.changes.estimates import Totals
from unbraid.axes.features import Array

MOST_BINS, MOST_STRETCHES, MOST_MOVES = 200, 6, 3
PENALTY = 3  # a further stretch must save so many times log(bins) variances of the noise
LEAST_MOVE = 0.33  # of the whole range; a smaller turn is not told


class Move(NamedTuple):
    """A rise or a fall, from the levels of one stretch to those of another."""

    start: Array
    end: Array
    halfway: int  # the first level that is past half of it
    before: float
    after: float


def course(totals: Totals) -> list[Move]:
    """The few large moves, in their order."""
    bins, means, weights = _binned(totals)
    if len(bins) < 2:
        return []
    order = np.lexsort([totals.prompt, totals.level])
    noise = np.mean(np.diff((totals.total / totals.count)[order]) ** 2) / 2
    edges = _best_edges(means, weights, PENALTY * np.log(len(bins)) * noise)
    stretches = [slice(*each) for each in pairwise(edges)]
    heights = np.array([np.average(means[e], weights=weights[e]) for e in stretches])
    moves = []
    for first, last in pairwise(_turning_points(heights)):
        start, end = (np.concatenate(bins[stretches[n]]) for n in (first, last))
        # The cut that best parts the bins below the move's middle from those above it.
        span, size = slice(edges[first], edges[last + 1]), heights[last] - heights[first]
        beyond = (means[span] - heights[first] - size / 2) * weights[span] * np.sign(size)
        cut = edges[first] + 1 + int(beyond.cumsum()[:-1].argmin())
        moves.append(Move(start, end, int(bins[cut][0]), *heights[[first, last]].tolist()))
    return moves


def onset(own: Totals, others: Totals) -> int | None:
    """The level from which `own` differs from `others`, or None if it does from the start."""
    bins, _, weights = _binned(own)
    gaps = np.array([own.mean(each) - others.mean(each) for each in bins])
    known = np.flatnonzero(~np.isnan(gaps))
    if len(known) < 3:
        return None
    gaps, weights = gaps[known], weights[known] / weights[known].mean()
    # The squared error that is saved by a gap which is zero before each bin, and flat from it on.
    saved = ((gaps * weights)[::-1].cumsum() ** 2 / weights[::-1].cumsum())[::-1]
    noise, best = np.mean(np.diff(gaps) ** 2) / 2, int(saved.argmax())
    is_clear = saved[best] - saved[0] > np.log(len(gaps)) * noise
    return int(bins[known[best]][0]) if is_clear else None


def _binned(totals: Totals) -> tuple[list[Array], Array, Array]:
    """Runs of levels, with the mean of each one's cells, and their number."""
    levels, place = np.unique(totals.level, return_inverse=True)
    bins = np.array_split(levels, min(MOST_BINS, max(1, len(levels))))
    own = np.repeat(np.arange(len(bins)), [len(each) for each in bins])[place]
    weights = np.bincount(own)
    return bins, np.bincount(own, totals.total / totals.count) / weights, weights


def _best_edges(means: Array, weights: Array, penalty: float) -> list[int]:
    """The edges of the two or more stretches that fit best, by dynamic programming."""
    sizes, sums = (np.append(0, each.cumsum()) for each in (weights, weights * means))
    widths = sizes - sizes[:, None]
    gains = np.where(widths > 0, (sums - sums[:, None]) ** 2 / widths.clip(1), -np.inf)
    best, starts, fits = gains[0], [], []
    for count in range(1, min(MOST_STRETCHES, len(means))):
        options = best[:, None] + gains
        best = options.max(0)
        starts.append(options.argmax(0))
        fits.append(best[-1] - count * penalty - count * 1e-9)
    edges = [len(means)]
    for each in reversed(starts[: int(np.argmax(fits)) + 1]):
        edges.append(int(each[edges[-1]]))
    return [0, *edges[::-1]]


def _turning_points(heights: Array) -> list[int]:
    """The few peaks and troughs between which the heights move by enough."""
    least, points = LEAST_MOVE * np.ptp(heights), [0]
    for n in range(1, len(heights)):
        move = heights[n] - heights[points[-1]]
        if len(points) > 1 and move * (heights[points[-1]] - heights[points[-2]]) > 0:
            points[-1] = n
        elif abs(move) >= least > 0:
            points.append(n)
    while len(points) - 1 > MOST_MOVES:
        # Without the smallest move, its neighbours become one. At either end it has only one.
        n = int(np.abs(np.diff(heights[points])).argmin())
        del points[n + (n == len(points) - 2) : n + 2 - (n == 0)]
    return points
