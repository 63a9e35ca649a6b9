"""Which traits differ between levels, when they changed, and how the changes rank.

A change is dated by fitting a few constant segments to its trait's course. That fit only proposes
where to look: each rise or fall is then tested like any other difference.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from unbraid.analysis.changes.claims import Claim, Measurement, claim_to_report
from unbraid.analysis.changes.comparison import Comparison, Totals
from unbraid.analysis.changes.rollouts import NO_VALUE, Rollouts, Trait
from unbraid.analysis.estimates import Array, centred_within
from unbraid.axes.axis import CONTRAST, LENGTH
from unbraid.axes.measures import length_basis
from unbraid.reading.levels import BLOCKS, Series, Sides

# The length explains a change if it would give this share of it, unless the trait in turn explains
# that share of the change in length, as its cause would.
EXPLAINED_BY_LENGTH, EXPLAINS_LENGTH = 2 / 3, 0.5
MOST_LENGTH_BINS, FEWEST_IN_A_BIN = 50, 30  # for binning responses by length
ALIKE, SAME = 0.5, 0.9  # correlations within levels, and overall, that merge two findings
SHALLOW, SECOND_BEST = 0.5, 0.8  # discounts on a change's size in the ranking
DYING = 0.25  # a strategy is dying out once it has fallen below this part of its earlier share
MOST_LEVEL_BINS, MOST_SEGMENTS, MOST_MOVES = 200, 6, 3
PENALTY = 3  # a further segment must cut the squared error by this * log(bins) * noise variance
LEAST_MOVE = 0.33  # share of the whole range; a smaller move is not reported
# A gap between runs is dated only if it was less than this share of its usual size at first, and
# less than that size by this many standard errors.
LARGEST_EARLY_GAP, LEAST_Z = 0.5, 4


class DatedMove(NamedTuple):
    claim: Claim
    halfway: int  # the level by which half of the move was made


@dataclass(eq=False)
class Change:
    """How a trait differs in one comparison."""

    trait: Trait
    claim: Claim  # if there are `moves`, the claim of the first
    size: float  # in standard deviations of a response; a lower bound unless the change is clear
    smallest_clear: float  # the smallest difference that any of the contrasts could have shown
    is_explained_by_length: bool = False
    moves: list[DatedMove] = field(default_factory=list)  # the clear rises and falls, in order
    onset: int | None = None  # the step from which a run differs from the other runs
    is_dying_out: bool = False
    example: str | None = None  # a typical response, if the trait is having no value
    goes_with: "Change | None" = None  # a larger change, which this one nearly repeats

    @property
    def comparison(self) -> Comparison:
        return self.claim.comparison

    @property
    def claims(self) -> list[Claim]:
        """The claim of each move, or the change's only claim if it has no moves."""
        return [each.claim for each in self.moves] or [self.claim]

    @property
    def is_clear(self) -> bool:
        return self.claim.is_clear


def largest_change(
    comparison: Comparison, trait: Trait, tests: float, tests_if_rewarded: float
) -> Change | None:
    """Return the trait's change in the contrast whose size has the highest lower bound.

    A late rise in a rewarded trait is corrected only for `tests_if_rewarded`, which is 0 for any
    other trait.
    """
    rollouts = comparison.rollouts
    measured = Measurement(
        comparison, trait.measure(rollouts), trait.is_due(rollouts), trait.is_length
    )
    if not (claims := measured.claims(comparison.contrasts, tests)):
        return None
    smallest_clear = min(each.margin for each in claims)
    if tests_if_rewarded:
        late = measured.claims(comparison.late_contrasts, tests_if_rewarded)
        claims += [each for each in late if each.rises]
    spread = _spread_of_log_words(comparison, trait)
    claims.sort(key=lambda each: (-_size(each, spread), each.estimate.p_value()))
    best = claim_to_report(claims)
    return Change(trait, best, _size(best, spread), smallest_clear)


def _spread_of_log_words(comparison: Comparison, trait: Trait) -> float | None:
    return float(np.log1p(comparison.rollouts.words).std()) if trait.is_length else None


def _size(claim: Claim, spread_of_log_words: float | None, is_lower_bound: bool = True) -> float:
    """Return the difference in standard deviations, or its lower bound. Lengths count by log."""
    lower, higher = sorted([claim.difference.before, claim.difference.after])
    kept_share = max(0.0, 1 - claim.margin / (higher - lower or np.inf)) if is_lower_bound else 1
    if spread_of_log_words is None:
        middle = (lower + higher) / 2
        size, spread = higher - lower, np.sqrt(middle * (1 - middle))
    else:
        size, spread = np.log1p(higher) - np.log1p(lower), spread_of_log_words
    # The overall spread understates the variation if one side of the contrast is small.
    return float(kept_share * size / max(spread, size / 2, 1e-9))


def add_details(change: Change, steps: Series | None) -> None:
    """Date and explain a clear change, in place. `steps` are the compared runs' steps, if any."""
    comparison, trait = change.comparison, change.trait
    rollouts, levels = comparison.rollouts, comparison.series.levels
    if levels.is_ordered and len(rollouts.present) > BLOCKS:
        change.moves = _clear_moves(change.claim)
    claims = change.claims
    # A collapse that lasts a while is far larger than any contrast between blocks of steps shows.
    spread = _spread_of_log_words(comparison, trait)
    change.size = max(_size(each, spread, is_lower_bound=False) for each in claims)
    change.claim, last = claims[0], claims[-1].difference
    if not trait.is_length and trait.value != NO_VALUE:
        change.is_explained_by_length = _length_explains(change)
    if levels.is_time and trait.axis.is_deep and trait.is_a_choice:
        is_at_the_end = last.sides.after[rollouts.present[-1]]
        change.is_dying_out = bool(is_at_the_end and last.after < DYING * last.before)
    if steps and not comparison.series.outer:
        by_step, is_own = rollouts.in_series(steps), change.claim.sides.after[rollouts.level]
        values = change.claim.on_its_prompts().values
        own, others = (np.where(e, values, np.nan) for e in (is_own, ~is_own))
        change.onset = onset(Totals.of(by_step, own), Totals.of(by_step, others))


def _clear_moves(claim: Claim) -> list[DatedMove]:
    """Return the rises and falls behind a clear claim that pass the same test on its prompts."""
    measured, moves = claim.on_its_prompts(), []
    places = np.arange(len(claim.sides.after))
    for move in fit_moves(measured.totals):
        sides = Sides(*((places >= e[0]) & (places <= e[-1]) for e in (move.start, move.end)))
        own = measured.claim(sides, claim.tests, claim.difference.is_paired)
        if own and own.is_clear and own.rises == (move.after > move.before):
            moves.append(DatedMove(own, move.halfway))
    return moves


def _length_explains(change: Change) -> bool:
    """Decide whether the change in length explains most of this change, and is not caused by it."""
    sample = change.comparison.sample
    rollouts = sample.where(~np.isnan(change.trait.has(sample)))
    has, is_before = change.trait.has(rollouts), change.claim.sides.before[rollouts.level]
    if not is_before.any():
        return False
    lengths = np.log1p(rollouts.words)
    windows = change.comparison.series.levels.windows(2 * BLOCKS, rollouts.present)
    window = np.searchsorted([each[-1] for each in windows], rollouts.level)

    def predicted(target: Array, by: Array) -> Array:
        """Predict `target` by least squares, with slopes fitted within windows of levels."""
        centred = centred_within(window, np.column_stack([by, target])).astype(float)
        return np.asarray(by @ np.linalg.lstsq(centred[:, :-1], centred[:, -1], rcond=1e-4)[0])

    def explains(prediction: Array, target: Array) -> float:
        how = change.claim.sides, change.claim.difference.is_paired
        part, whole = (Totals.of(rollouts, e).difference(*how) for e in (prediction, target))
        return part.estimate.value / (whole.estimate.value or np.inf) if part and whole else 0.0

    # After a collapse the lengths hardly overlap, and only the responses before can say what is
    # usual for a very short one.
    usual = _share_at_each_length(lengths, has, is_before)
    by_length = (predicted(has, length_basis(rollouts.words)), usual)
    if max(explains(each, has) for each in by_length) < EXPLAINED_BY_LENGTH:
        return False
    is_a_proxy = change.trait.axis.explained_by == LENGTH
    return is_a_proxy or explains(predicted(lengths, has[:, None]), lengths) < EXPLAINS_LENGTH


def _share_at_each_length(lengths: Array, has: Array, is_before: Array) -> Array:
    """Return, for each response, the trait's share among similarly long ones on the side before."""
    order = np.flatnonzero(is_before)[lengths[is_before].argsort(kind="stable")]
    bins = np.array_split(order, np.clip(len(order) // FEWEST_IN_A_BIN, 1, MOST_LENGTH_BINS))
    middles, shares = ([values[each].mean() for each in bins] for values in (lengths, has))
    return np.asarray(np.interp(lengths, middles, shares))


def ranked(changes: Sequence[Change]) -> list[Change]:
    """Sort the changes by importance, and link each near-repeat to the change that it repeats."""
    order = sorted(
        changes, key=lambda e: (not e.is_clear, -_importance(e), e.claim.estimate.p_value())
    )
    leading = [each for each in order if each.is_clear and each.trait.is_length]
    for change in (each for each in order if each.is_clear and not each.trait.is_length):
        change.goes_with = next((each for each in leading if _repeats(change, each)), None)
        leading += [change] * (change.goes_with is None)
    # One odd model should not take all the first places from the others.
    reported, merit = Counter[tuple[Comparison, bytes]](), {}
    for change in order:
        is_ordered = change.comparison.series.levels.is_ordered
        about = change.comparison, b"" if is_ordered else change.claim.sides.after.tobytes()
        merit[change] = _importance(change) * SECOND_BEST ** (2 * reported[about])
        reported[about] += change in leading
    return sorted(order, key=lambda change: (not change.is_clear, -merit[change]))


def _importance(change: Change) -> float:
    """Return the change's size, discounted if only the wording, layout or length changed.

    A rule that was chosen for its contrast is discounted too: it is often one model's phrasing.
    """
    axis, size = change.trait.axis, change.size
    if change.trait.is_length or change.trait.value == NO_VALUE:
        return size
    is_shallow = change.is_explained_by_length or not axis.is_deep or axis.source == CONTRAST
    return size * (SHALLOW if is_shallow else 1)


def _repeats(change: Change, other: Change) -> bool:
    if change.comparison is not other.comparison:
        return False
    # In a comparison of several models, one trait may be peculiar to one and the next to another.
    is_ordered = change.comparison.series.levels.is_ordered
    if not (is_ordered or np.array_equal(change.claim.sides.after, other.claim.sides.after)):
        return False
    if other.trait.is_length:
        return change.trait.axis.explained_by == LENGTH and change.is_explained_by_length
    agree = change.claim.rises == other.claim.rises
    have_values = NO_VALUE not in (change.trait.value, other.trait.value)
    if change.trait.axis is other.trait.axis and have_values:
        return not agree  # as one value rises, the others must fall
    rollouts, sign = change.comparison.sample, 1 if agree else -1
    # Two behaviours that merely spread at the same time correlate overall, but not within a level.
    within = sign * correlation(rollouts, change.trait, other.trait, rollouts.level)
    return within >= ALIKE or sign * correlation(rollouts, change.trait, other.trait) >= SAME


def correlation(rollouts: Rollouts, trait: Trait, other: Trait, keys: Array | None = None) -> float:
    """Return the two traits' correlation, overall or within groups that have the same key."""
    has = np.column_stack([each.flags(rollouts) for each in (trait, other)])
    a, b = centred_within(np.zeros(len(has), int) if keys is None else keys, has).T
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-6))


class Move(NamedTuple):
    """A rise or a fall, from the levels of one segment to those of another."""

    start: Array
    end: Array
    halfway: int  # the first level past the move's midpoint
    before: float
    after: float


def fit_moves(totals: Totals) -> list[Move]:
    """Return the few large moves of a quantity, in order."""
    bins, means, weights = _binned(totals)
    if len(bins) < 2:
        return []
    order = np.lexsort([totals.prompt, totals.level])
    noise = np.mean(np.diff((totals.total / totals.count)[order]) ** 2) / 2
    return _moves(bins, means, weights, noise)


def onset(own: Totals, others: Totals) -> int | None:
    """Return the level by which half of the first gap between two sets of runs has opened.

    Return None if the runs differ from the start, or if the first gap is unlike the overall one.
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
    """Find the moves in binned `means`. `noise` is the variance of a mean that has the weight 1."""
    edges = _best_edges(means, weights, PENALTY * np.log(len(bins)) * noise)
    segments = [slice(*each) for each in pairwise(edges)]
    heights = np.array([np.average(means[e], weights=weights[e]) for e in segments])
    moves = []
    for first, last in pairwise(_turning_points(heights)):
        start, end = (np.concatenate(bins[segments[n]]) for n in (first, last))
        # The cut that best separates the bins below the move's middle from those above it.
        span, size = slice(edges[first], edges[last + 1]), heights[last] - heights[first]
        beyond = (means[span] - heights[first] - size / 2) * weights[span] * np.sign(size)
        cut = edges[first] + 1 + int(beyond.cumsum()[:-1].argmin())
        moves.append(Move(start, end, int(bins[cut][0]), *heights[[first, last]].tolist()))
    return moves


def _binned(totals: Totals, levels: Array | None = None) -> tuple[list[Array], Array, Array]:
    """Bin consecutive levels. Return the bins, each bin's mean over cells, and its cell count."""
    levels = np.unique(totals.level) if levels is None else levels
    bins = np.array_split(levels, min(MOST_LEVEL_BINS, max(1, len(levels))))
    is_kept = np.isin(totals.level, levels)
    own = np.repeat(np.arange(len(bins)), list(map(len, bins)))
    own = own[levels.searchsorted(totals.level[is_kept])]
    weights = np.bincount(own)
    return bins, np.bincount(own, (totals.total / totals.count)[is_kept]) / weights, weights


def _best_edges(means: Array, weights: Array, penalty: float) -> list[int]:
    """Return the edges of the two or more segments that fit best, by dynamic programming."""
    sizes, sums = (np.append(0, each.cumsum()) for each in (weights, weights * means))
    widths = sizes - sizes[:, None]
    gains = np.where(widths > 0, (sums - sums[:, None]) ** 2 / widths.clip(1), -np.inf)
    best, starts, fits = gains[0], [], []
    for count in range(1, min(MOST_SEGMENTS, len(means))):
        options = best[:, None] + gains
        best = options.max(0)
        starts.append(options.argmax(0))
        fits.append(best[-1] - count * penalty - count * 1e-9)
    edges = [len(means)]
    for each in reversed(starts[: int(np.argmax(fits)) + 1]):
        edges.append(int(each[edges[-1]]))
    return [0, *edges[::-1]]


def _turning_points(heights: Array) -> list[int]:
    """Return the indices of the few peaks and troughs that are far enough apart in height."""
    least, points = LEAST_MOVE * np.ptp(heights), [0]
    for n in range(1, len(heights)):
        move = heights[n] - heights[points[-1]]
        if len(points) > 1 and move * (heights[points[-1]] - heights[points[-2]]) > 0:
            points[-1] = n
        elif abs(move) >= least > 0:
            points.append(n)
    while len(points) - 1 > MOST_MOVES:
        # Drop the smallest move, and merge its two neighbours. A move at an end is just dropped.
        n = int(np.abs(np.diff(heights[points])).argmin())
        del points[n + (n == len(points) - 2) : n + 2 - (n == 0)]
    return points
