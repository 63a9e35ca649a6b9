"""When a quantity changed: its course over many ordered levels, as a few flat stretches.

This only proposes where to look. Each move is then tested as any other difference is.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from unbraid.analysis.changes.estimates import Totals
from unbraid.axes.features import Array

MOST_BINS, MOST_STRETCHES, MOST_MOVES = 200, 6, 3
PENALTY = 3  # a further stretch must save so many times log(bins) variances of the noise
LEAST_MOVE = 0.33  # of the whole range; a smaller turn is not told
# A gap between runs is dated only if it was less than this share of its usual size at first, and
# less than that size by so many standard errors.
LARGEST_EARLY_GAP, LEAST_Z = 0.5, 4


class Move(NamedTuple):
    """A rise or a fall, from the levels of one stretch to those of another."""

    start: Array
    end: Array
    halfway: int  # the first level that is past half of it
    before: float
    after: float


def course(totals: Totals) -> list[Move]:
    """The few large moves of a quantity, in their order."""
    bins, means, weights = _binned(totals)
    if len(bins) < 2:
        return []
    order = np.lexsort([totals.prompt, totals.level])
    noise = np.mean(np.diff((totals.total / totals.count)[order]) ** 2) / 2
    return _moves(bins, means, weights, noise)


def onset(own: Totals, others: Totals) -> int | None:
    """The level by which half of the first gap between two sets of runs has opened.

    It is None if they differ from the start, or if that gap is not the one that they have overall.
    """
    levels = np.intersect1d(own.level, others.level)
    if len(levels) < 3:
        return None
    (bins, means, weights), (_, other_means, _) = (_binned(e, levels) for e in (own, others))
    gaps = means - other_means
    noise = np.mean(np.diff(gaps) ** 2) / 2 * weights.mean()
    for first in _moves(bins, gaps, weights, noise)[:1]:
        usual = np.average(gaps, weights=weights)
        early, later = first.before / (usual or np.inf), first.after / (usual or np.inf)
        error = np.sqrt(noise / np.isin(own.level, first.start).sum())
        if abs(early) < LARGEST_EARLY_GAP < later and (1 - early) * abs(usual) >= LEAST_Z * error:
            return first.halfway
    return None


def _moves(bins: list[Array], means: Array, weights: Array, noise: float) -> list[Move]:
    """`noise` is the variance of a mean that has the weight 1."""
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


def _binned(totals: Totals, levels: Array | None = None) -> tuple[list[Array], Array, Array]:
    """Runs of the `levels`, or of all, with the mean of each one's cells, and their number."""
    levels = np.unique(totals.level) if levels is None else levels
    bins = np.array_split(levels, min(MOST_BINS, max(1, len(levels))))
    is_kept = np.isin(totals.level, levels)
    own = np.repeat(np.arange(len(bins)), list(map(len, bins)))
    own = own[levels.searchsorted(totals.level[is_kept])]
    weights = np.bincount(own)
    return bins, np.bincount(own, (totals.total / totals.count)[is_kept]) / weights, weights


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
