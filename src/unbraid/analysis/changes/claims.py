"""A tested difference between two sets of levels.

A `Claim` is the one source of a sentence's figures and direction, its interval, its verdict and
the marks on its plot, so that none of these can disagree with another.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from unbraid.analysis.changes.comparison import Comparison, Difference, Totals
from unbraid.analysis.estimates import ERROR_RATE, Estimate
from unbraid.analysis.similar_prompts import Adjusted
from unbraid.axes.features import Array
from unbraid.reading.levels import Sides

# Going by the text alone misses the responses that were cut just after a number or a sign.
UNSEEN_CUTS = 1.5
# Two sides have different limits if so many responses of one are longer than this quantile of the
# other's cuts, and if those are this share of the responses that its limit could have spared.
FEWEST_OUTRUNNING, LONGEST_CUTS, LEAST_OUTRUNNING = 3, 0.98, 0.1
# A prompt's text shows only a part of how hard it is. Where the prompts drift, what does not show
# is taken to account for so many times as much as what does.
UNSEEN_DIFFICULTY = 3
# What is left is tested only for differences that are clear already, of which a report has few.
SECOND_TESTS = 20


@dataclass(frozen=True)
class MissingValues:
    """Some responses have no score, or no value on an axis."""

    allowance: float
    missing: tuple[int, int]  # before and after,
    responses: tuple[int, int]  # of so many


@dataclass(frozen=True)
class CutOff:
    """One side's responses are cut off at a length that the other side's go beyond."""

    allowance: float
    side: int  # 0 is before, and 1 is after
    cut_off: int
    responses: int
    words: float  # the median length of those that are cut off
    is_marked: bool  # by the table


@dataclass(frozen=True)
class OtherPrompts:
    """The two sides have different prompts."""

    allowance: float
    among_similar: Adjusted


Gap = MissingValues | CutOff | OtherPrompts
SomeGap = TypeVar("SomeGap", bound=Gap)


@dataclass(frozen=True, eq=False)
class Measured:
    """A quantity in one comparison. Both arrays have an entry for each response."""

    comparison: Comparison
    values: Array  # NaN where there is none
    is_due: Array  # whether the response ought to have a value
    is_length: bool = False

    @cached_property
    def totals(self) -> Totals:
        return Totals.of(self.comparison.rollouts, self.values)

    def claim(self, sides: Sides, tests: float, paired: bool | None = None) -> "Claim | None":
        """The difference, with an interval that allows for `tests`. See `Totals.difference`."""
        measured = self
        if shared := self.comparison.shared_steps(sides):
            step, sides = self.comparison.step, shared.sides
            measured = self.confined((step >= shared.first) & (step <= shared.last))
        difference = measured.totals.difference(sides, paired)
        return Claim(measured, difference, tests) if difference else None

    def confined(self, is_kept: Array) -> "Measured":
        """The quantity on these responses alone."""
        values = np.where(is_kept, self.values, np.nan)
        return replace(self, values=values, is_due=self.is_due & is_kept)

    def claims(self, contrasts: Iterable[Sides], tests: float) -> list["Claim"]:
        paired = self.comparison.prompts_recur or None
        return list(filter(None, (self.claim(sides, tests, paired) for sides in contrasts)))


@dataclass(frozen=True, eq=False)
class Claim:
    measured: Measured
    difference: Difference
    tests: float  # that its interval and its p-value allow for

    @property
    def comparison(self) -> Comparison:
        return self.measured.comparison

    @property
    def sides(self) -> Sides:
        return self.difference.sides

    @property
    def estimate(self) -> Estimate:
        return self.difference.estimate

    @property
    def rises(self) -> bool:
        return self.estimate.value > 0

    @property
    def margin(self) -> float:
        """The smallest difference that would be clear."""
        return self.estimate.margin(self.tests)

    @property
    def beats_chance(self) -> bool:
        return self.estimate.p_value(self.tests) < ERROR_RATE

    @cached_property
    def gaps(self) -> list[Gap]:
        """The gaps in the data on the two sides, the one that could account for most first."""
        comparison, values = self.comparison, self.measured.values
        is_due, level = self.measured.is_due, comparison.rollouts.level
        on_sides = [is_due & side[level] for side in self.sides]
        found: list[Gap | None] = [_missing_values(values, on_sides, self.difference)]
        cut = self.beats_chance and _cut_off(comparison, values, on_sides, self.difference)
        # Cutting responses off cannot make them the longer ones.
        if cut and not (self.measured.is_length and cut.side == self.rises):
            found.append(cut)
        if self.beats_chance and not self.difference.is_paired:
            totals = self.measured.totals
            found.append(_other_prompts(comparison, totals, self.difference, self.tests))
        return sorted(filter(None, found), key=lambda gap: -gap.allowance)

    def gap(self, kind: type[SomeGap]) -> SomeGap | None:
        return next((each for each in self.gaps if isinstance(each, kind)), None)

    @property
    def interval(self) -> tuple[float, float]:
        """The interval of the difference, widened towards zero by what the gaps could explain."""
        value, least = self.estimate.value, self._despite_gaps.value
        return min(value, least) - self.margin, max(value, least) + self.margin

    @property
    def p_value(self) -> float:
        return self._despite_gaps.p_value(self.tests)

    @property
    def is_clear(self) -> bool:
        return self.beats_chance and self.p_value < ERROR_RATE

    @property
    def is_withheld(self) -> bool:
        """Whether the two sides do differ, but gaps in the data may be the cause."""
        return self.beats_chance and not self.is_clear

    def on_its_prompts(self) -> Measured:
        """The quantity on the prompts that the difference was taken on, at all the levels."""
        if not self.difference.is_paired:
            return self.measured
        count = self.measured.totals.by_prompt(self.sides)[0]
        shared = np.flatnonzero(count.all(0))
        return self.measured.confined(np.isin(self.comparison.rollouts.prompt, shared))

    @property
    def _despite_gaps(self) -> Estimate:
        size = max(0.0, abs(self.estimate.value) - sum(gap.allowance for gap in self.gaps))
        return replace(self.estimate, value=size if self.rises else -size)


def the_one_to_tell(claims: list[Claim]) -> Claim:
    """The first of one quantity's claims, unless the surest of them is withheld.

    Among many overlapping contrasts, some one would slip past a gap that the surest one shows.
    """
    surest = min(claims, key=lambda each: each.estimate.p_value())
    return surest if surest.is_withheld else claims[0]


def _missing_values(
    values: Array, on_sides: list[Array], difference: Difference
) -> MissingValues | None:
    """Lee's bound: what one side lacks beyond the other's share could have had any value.

    `on_sides` flags, for each side, the responses that ought to have a value.
    """
    before, after = (values[each] for each in on_sides)
    missing = int(np.isnan(before).sum()), int(np.isnan(after).sum())
    if not any(missing):
        return None
    known = 1 - np.divide(missing, [len(before), len(after)])
    side, both = int(known.argmin()), np.append(before, after)
    reach = _reach(difference, side, (difference.before, difference.after)[side], both)
    allowance = float((1 - known.min() / known.max()) * reach)
    return MissingValues(allowance, missing, (len(before), len(after)))


def _cut_off(
    comparison: Comparison, values: Array, on_sides: list[Array], difference: Difference
) -> CutOff | None:
    """Responses that the other side's limit would have let go on could have had any value.

    A model that merely reaches one limit more often leaves no gap: that is a change.
    """
    is_cut, rollouts = comparison.is_cut_off, comparison.rollouts
    shares = [is_cut[each].mean() for each in on_sides]
    side, is_marked = int(np.argmax(shares)), bool(rollouts.is_marked_cut_off.any())
    if not (own := on_sides[side] & is_cut).any():
        return None
    lengths, others = rollouts.words[own], rollouts.words[on_sides[1 - side]]
    # A limit in tokens cuts at many numbers of words. So twice as many responses as are longer
    # than the median cut may have been spared, but only if some outrun all but a few of the cuts.
    spared = 2 * (others > np.median(lengths)).mean()
    share = min(spared, shares[side] * (1 if is_marked else UNSEEN_CUTS))
    outrun = others > np.quantile(lengths, LONGEST_CUTS, method="higher")
    if outrun.sum() < FEWEST_OUTRUNNING or outrun.mean() < LEAST_OUTRUNNING * share:
        return None
    known = values[own][~np.isnan(values[own])]
    if not len(known):
        return None
    reach = _reach(difference, side, known.mean(), values[on_sides[0] | on_sides[1]])
    counts = int(own.sum()), int(on_sides[side].sum())
    return CutOff(float(share * reach), side, *counts, float(np.median(lengths)), is_marked)


def _other_prompts(
    comparison: Comparison, totals: Totals, difference: Difference, tests: float
) -> OtherPrompts:
    """How much of an unpaired difference is left among similar prompts."""
    count, total, _ = totals.by_prompt(difference.sides)
    side, prompt = np.nonzero(count)
    means = total[side, prompt] / count[side, prompt]
    adjusted = comparison.prompt_features().difference(prompt, side == 1, means)
    # A few levels may have too few prompts to show a drift that the whole run does show.
    adjusted = replace(adjusted, differ_in=adjusted.differ_in or comparison.prompts_drift)
    size, left = abs(difference.estimate.value), adjusted.estimate
    claimed = size - difference.estimate.margin(tests)
    if left is None:
        return OtherPrompts(size if adjusted.differ_in else 0.0, adjusted)
    kept = min(size, left.value * np.sign(difference.estimate.value))
    if adjusted.differ_in:
        # The part that the text explains is itself uncertain, the more so the fewer are alike.
        error_of_part = np.sqrt(max(0.0, left.error**2 - difference.estimate.error**2))
        least = (
            kept
            - left.margin(min(tests, SECOND_TESTS))
            - UNSEEN_DIFFICULTY * (size - kept + error_of_part)
        )
    else:
        least = kept - left.margin()
    return OtherPrompts(float(np.clip(claimed - least, 0, size)), adjusted)


def _reach(difference: Difference, side: int, mean: float, values: Array) -> float:
    """How far values with this mean could move on one side, towards closing the difference."""
    is_the_higher = (difference.estimate.value > 0) == bool(side)
    return float(mean - np.nanmin(values) if is_the_higher else np.nanmax(values) - mean)
