"""Which traits differ between levels, in the order of how much, and what else is known of each."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from unbraid.analysis.changes.courses import Move, course, onset
from unbraid.analysis.changes.estimates import Difference, Totals, less_means
from unbraid.analysis.changes.rollouts import Rollouts, Trait
from unbraid.analysis.intervals import ERROR_RATE, Estimate
from unbraid.axes.axis import CONTRAST, LENGTH, MEASURE
from unbraid.axes.features import Array
from unbraid.axes.measures import length_basis
from unbraid.reading.levels import BLOCKS, Series, Sides

# The length explains a change if it would give this share of it, unless the trait in turn explains
# that share of the change in length, as its cause would.
EXPLAINED_BY_LENGTH, EXPLAINS_LENGTH = 2 / 3, 0.5
MOST_BINS, FEWEST_IN_A_BIN = 50, 30  # of responses by their length
ALIKE, SAME = 0.5, 0.9  # correlations, within levels or overall, that make two traits one finding
SHALLOW, SECOND_BEST = 0.5, 0.8  # by which a change's size counts for less in the ranking
FEWEST_WINDOWS, MOST_WINDOWS, CELLS_IN_A_WINDOW = 5, 20, 10  # of a trend
SAMPLE_SIZE = 50_000
DYING = 0.25  # a strategy is dying out once it has fallen below this part of its earlier share


@dataclass(eq=False)
class Comparison:
    """One series, in one group of prompts."""

    group: str
    series: Series
    rollouts: Rollouts
    traits: Sequence[Trait]

    def __post_init__(self) -> None:
        levels = self.series.levels
        self.contrasts = levels.contrasts(self.rollouts.present)
        # The start against the end or, without an order, each level against the others.
        self.plain_contrasts = self.contrasts[: 1 if levels.is_ordered else None]
        self.late_contrasts = levels.late_contrasts(self.rollouts.present)
        cells = np.count_nonzero(np.bincount(self.rollouts.cell))
        most = int(np.clip(cells // CELLS_IN_A_WINDOW, FEWEST_WINDOWS, MOST_WINDOWS))
        self.windows = levels.windows(most, self.rollouts.present)

    @cached_property
    def sample(self) -> Rollouts:
        """Enough of its prompts' responses to tell how two things go together."""
        prompt = self.rollouts.prompt
        last = np.bincount(prompt).cumsum().searchsorted(SAMPLE_SIZE)
        return self.rollouts.where(prompt <= last)

    def trend(self, values: Array, windows: Sequence[Array] = ()) -> pl.DataFrame:
        """The mean of a value for each response in each window, as `Totals.means` gives it."""
        ends = [each[-1] for each in windows or self.windows]
        window_of_level = np.searchsorted(ends, np.arange(len(self.series.levels.labels)))
        return Totals.of(self.rollouts, values).means(window_of_level)

    def called(self, sides: Sides) -> tuple[str, str]:
        """The levels before and after, in words."""
        present, levels = self.rollouts.present, self.series.levels
        before, after = (levels.called(present[each[present]], present) for each in sides)
        return before, after


@dataclass(eq=False)
class Change:
    """A trait's largest difference in one comparison."""

    comparison: Comparison
    trait: Trait
    sides: Sides
    difference: Difference
    tests: float  # that its interval and its p-value allow for
    size: float  # the least that the interval allows, in standard deviations of a response
    shown: tuple[float, float]  # before and after: shares, or mean numbers of words
    is_explained_by_length: bool = False
    moves: list[Move] = field(default_factory=list)  # over many ordered levels
    onset: int | None = None  # of a run: the step from which it differs from the others
    is_dying_out: bool = False
    goes_with: "Change | None" = None  # a larger change, which this one all but repeats

    @property
    def estimate(self) -> Estimate:
        return self.difference.estimate

    @property
    def p_value(self) -> float:
        return self.estimate.p_value(self.tests)

    @property
    def is_clear(self) -> bool:
        return self.p_value < ERROR_RATE


def largest_change(
    comparison: Comparison, trait: Trait, tests: float, tests_if_paid: float
) -> Change | None:
    """Of the trait's contrasts: the surest large one or, if none is clear, the nearest to that.

    A late rise in a trait that some score pays for has to allow only for `tests_if_paid`. For any
    other trait that is 0.
    """
    totals = Totals.of(comparison.rollouts, trait.measure(comparison.rollouts))
    changes = []
    tried = [(sides, tests, False) for sides in comparison.contrasts]
    tried += [(sides, tests_if_paid, True) for sides in comparison.late_contrasts if tests_if_paid]
    for sides, tests, must_rise in tried:
        difference = totals.difference(sides)
        if difference and not (must_rise and difference.estimate.value <= 0):
            estimate, middle = difference.estimate, (difference.before + difference.after) / 2
            variance = totals.scale.variance if trait.is_length else middle * (1 - middle)
            # On a small side of the contrast, the variance of all responses would leave it out.
            variance = max(variance, estimate.value**2 / 4, 1e-9)
            size = max(0.0, abs(estimate.value) - estimate.margin(tests)) / variance**0.5
            changes.append(
                Change(comparison, trait, sides, difference, tests, size, difference[:2])
            )
    best = max(changes, key=lambda e: (e.size, -e.estimate.p_value()), default=None)
    if best and trait.is_length:
        words = Totals.of(comparison.rollouts, trait.shown(comparison.rollouts))
        means = words.difference(best.sides)
        assert means
        best.shown = in_words(best.shown, means[:2])
    return best


def in_words(logs: tuple[float, float], means: tuple[float, float]) -> tuple[float, float]:
    """The mean lengths or, if a few long responses reverse their order, the geometric means."""
    agree = (logs[1] - logs[0]) * (means[1] - means[0]) >= 0
    return means if agree else (math.expm1(logs[0]), math.expm1(logs[1]))


def describe(change: Change, steps: Series | None) -> None:
    """Adds what is told of a clear change. `steps` are those that runs went through, if any."""
    comparison, trait = change.comparison, change.trait
    rollouts, levels = comparison.rollouts, comparison.series.levels
    measure = trait.measure(rollouts)
    change.is_explained_by_length = not trait.is_length and _length_explains(change)
    before, after = change.difference.before, change.difference.after
    is_at_the_end = change.sides.after[rollouts.present[-1]]
    if levels.is_ordered and len(rollouts.present) > BLOCKS:
        totals = Totals.of(rollouts, measure)
        change.moves = course(totals)
        for last in change.moves[-1:]:
            before, after, is_at_the_end = last.before, last.after, True
        if trait.is_length:
            words = Totals.of(rollouts, trait.shown(rollouts))
            change.moves = [_move_in_words(each, words) for each in change.moves]
    if levels.is_ordered and trait.axis.is_deep:
        change.is_dying_out = bool(is_at_the_end and after < DYING * before)
    if steps and not comparison.series.outer:
        by_step, is_own = rollouts.in_series(steps), change.sides.after[rollouts.level]
        own, others = (np.where(e, measure, np.nan) for e in (is_own, ~is_own))
        change.onset = onset(Totals.of(by_step, own), Totals.of(by_step, others))


def _move_in_words(move: Move, words: Totals) -> Move:
    means = words.mean(move.start), words.mean(move.end)
    before, after = in_words((move.before, move.after), means)
    return move._replace(before=before, after=after)


def _length_explains(change: Change) -> bool:
    """Whether the change in length alone would give most of it, and is not its consequence."""
    sample = change.comparison.sample
    rollouts = sample.where(~np.isnan(change.trait.has(sample)))
    has, is_before = change.trait.has(rollouts), change.sides.before[rollouts.level]
    if not is_before.any():
        return False
    lengths = np.log1p(rollouts.words)
    windows = change.comparison.series.levels.windows(2 * BLOCKS, rollouts.present)
    window = np.searchsorted([each[-1] for each in windows], rollouts.level)

    def predicted(target: Array, by: Array) -> Array:
        """From how the two go together within levels, and never between them."""
        centred = less_means(window, np.column_stack([by, target])).astype(float)
        return np.asarray(by @ np.linalg.lstsq(centred[:, :-1], centred[:, -1], rcond=1e-4)[0])

    def explains(prediction: Array, target: Array) -> float:
        part, whole = (
            Totals.of(rollouts, e).difference(change.sides) for e in (prediction, target)
        )
        return part.estimate.value / (whole.estimate.value or np.inf) if part and whole else 0.0

    # After a collapse the lengths hardly overlap, and only the responses before can say what is
    # usual for a very short one.
    usual = _usual_at_each_length(lengths, has, is_before)
    by_length = (predicted(has, length_basis(rollouts.words)), usual)
    if max(explains(each, has) for each in by_length) < EXPLAINED_BY_LENGTH:
        return False
    only_stands_in = change.trait.axis.explained_by == LENGTH
    return only_stands_in or explains(predicted(lengths, has[:, None]), lengths) < EXPLAINS_LENGTH


def _usual_at_each_length(lengths: Array, has: Array, is_before: Array) -> Array:
    """For each response: the trait's share among those before that are about as long."""
    order = np.flatnonzero(is_before)[lengths[is_before].argsort(kind="stable")]
    bins = np.array_split(order, np.clip(len(order) // FEWEST_IN_A_BIN, 1, MOST_BINS))
    middles, shares = ([values[each].mean() for each in bins] for values in (lengths, has))
    return np.asarray(np.interp(lengths, middles, shares))


def ranked(changes: Sequence[Change]) -> list[Change]:
    """The most important first. Each that all but repeats an earlier one goes with that."""
    order = sorted(changes, key=lambda e: (not e.is_clear, -_importance(e), e.estimate.p_value()))
    leading = [each for each in order if each.is_clear and each.trait.is_length]
    for change in (each for each in order if each.is_clear and not each.trait.is_length):
        change.goes_with = next((each for each in leading if _repeats(change, each)), None)
        leading += [change] * (change.goes_with is None)
    # One odd model should not take all the first places from the others.
    told, merit = Counter[tuple[Comparison, bytes]](), {}
    for change in order:
        is_ordered = change.comparison.series.levels.is_ordered
        about = change.comparison, b"" if is_ordered else change.sides.after.tobytes()
        merit[change] = _importance(change) * SECOND_BEST ** (2 * told[about])
        told[about] += change in leading
    return sorted(order, key=lambda change: (not change.is_clear, -merit[change]))


def _importance(change: Change) -> float:
    """Its size, or less where it tells a reader less.

    What appears says more than what it displaces, and a whole strategy more than one phrase.
    """
    axis, size = change.trait.axis, change.size
    if change.trait.is_length:
        return size
    if axis.source != MEASURE and (change.is_explained_by_length or not axis.is_deep):
        size *= SHALLOW
    return (
        size
        * (SECOND_BEST if axis.source in (MEASURE, CONTRAST) else 1)
        * (SECOND_BEST if change.estimate.value < 0 else 1)
    )


def _repeats(change: Change, other: Change) -> bool:
    if change.comparison is not other.comparison:
        return False
    # In a comparison of several models, one trait may be peculiar to one and the next to another.
    is_ordered = change.comparison.series.levels.is_ordered
    if not (is_ordered or np.array_equal(change.sides.after, other.sides.after)):
        return False
    if other.trait.is_length:
        return change.trait.axis.explained_by == LENGTH and change.is_explained_by_length
    agree = change.estimate.value * other.estimate.value > 0
    if change.trait.axis is other.trait.axis:
        return not agree  # as one value rises, the others must fall
    rollouts, sign = change.comparison.sample, 1 if agree else -1
    # Two behaviours that only spread at the same time go together too, but not within a level.
    within = sign * correlation(rollouts, change.trait, other.trait, rollouts.level)
    return within >= ALIKE or sign * correlation(rollouts, change.trait, other.trait) >= SAME


def correlation(rollouts: Rollouts, trait: Trait, other: Trait, keys: Array | None = None) -> float:
    """Of having the two traits: among all the responses, or among those with the same key."""
    has = np.column_stack([rollouts.values_on(each.axis) == each.value for each in (trait, other)])
    a, b = less_means(np.zeros(len(has), int) if keys is None else keys, has).T
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-6))
