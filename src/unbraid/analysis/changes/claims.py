"""A tested difference between two sets of levels, and the gaps in the data that could explain it.

A `Claim` is the one source of a sentence's figures and direction, its interval, its verdict and the
marks on its plot, so that none of these can disagree with another.

A gap can make two sides differ although the model is the same on both. Its `allowance` is how much
of the difference it could explain. The allowances widen the interval towards zero, so a claim
stands only if it holds despite the gaps.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from unbraid.analysis.changes.comparison import Comparison, Difference, Totals
from unbraid.analysis.estimates import ERROR_RATE, Array, Estimate
from unbraid.analysis.similar_prompts import Adjusted
from unbraid.reading.levels import Sides

# Unmarked cuts are scaled up by this, since a cut just after a number or a sign goes unnoticed.
UNSEEN_CUTS = 1.5
# Two sides have different length limits if this many responses on one side are longer than this
# quantile of the other side's cuts, and if they are this share of the responses that seem spared.
FEWEST_OUTRUNNING, LONGEST_CUTS, LEAST_OUTRUNNING = 3, 0.98, 0.1
# A prompt's text shows only a part of how hard it is. Where the prompts drift, what does not show
# is taken to explain this many times as much as what does.
UNSEEN_DIFFICULTY = 3
# The adjusted difference is corrected for at most this many tests: only clear ones are retested.
SECOND_TESTS = 20


@dataclass(frozen=True)
class MissingValues:
    """Some responses have no score, or no value on an axis."""

    allowance: float
    missing: tuple[int, int]  # on the sides before and after
    responses: tuple[int, int]  # the responses that ought to have a value, on each side


@dataclass(frozen=True)
class CutOff:
    """One side's responses are cut off at a length that the other side's go beyond."""

    allowance: float
    side: int  # 0 is before, and 1 is after
    cut_off: int
    responses: int
    words: float  # the median length of the cut responses
    is_marked: bool  # whether the table marks the cuts


@dataclass(frozen=True)
class OtherPrompts:
    """The two sides have different prompts."""

    allowance: float
    among_similar: Adjusted


Gap = MissingValues | CutOff | OtherPrompts
SomeGap = TypeVar("SomeGap", bound=Gap)


@dataclass(frozen=True, eq=False)
class Measurement:
    """A quantity in one comparison. Both arrays are [responses]."""

    comparison: Comparison
    values: Array  # NaN where there is none
    is_due: Array  # whether the response ought to have a value
    is_length: bool = False

    @cached_property
    def totals(self) -> Totals:
        return Totals.of(self.comparison.rollouts, self.values)

    def claim(self, sides: Sides, tests: float, paired: bool | None = None) -> "Claim | None":
        """Test the difference, correcting for `tests`. `Totals.difference` explains `paired`."""
        measured = self
        if shared := self.comparison.shared_steps(sides):
            step, sides = self.comparison.step, shared.sides
            measured = self.restricted_to((step >= shared.first) & (step <= shared.last))
        difference = measured.totals.difference(sides, paired)
        return Claim(measured, difference, tests) if difference else None

    def restricted_to(self, is_kept: Array) -> "Measurement":
        values = np.where(is_kept, self.values, np.nan)
        return replace(self, values=values, is_due=self.is_due & is_kept)

    def claims(self, contrasts: Iterable[Sides], tests: float) -> list["Claim"]:
        paired = self.comparison.prompts_recur or None
        return list(filter(None, (self.claim(sides, tests, paired) for sides in contrasts)))


@dataclass(frozen=True, eq=False)
class Claim:
    measured: Measurement
    difference: Difference
    tests: float  # the size of Bonferroni's correction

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
        """The gaps in the data on the two sides, with the largest allowance first."""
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

    def on_its_prompts(self) -> Measurement:
        """Return the quantity at all levels, but only on the prompts that the difference uses."""
        if not self.difference.is_paired:
            return self.measured
        count = self.measured.totals.by_prompt(self.sides)[0]
        shared = np.flatnonzero(count.all(0))
        return self.measured.restricted_to(np.isin(self.comparison.rollouts.prompt, shared))

    @property
    def _despite_gaps(self) -> Estimate:
        size = max(0.0, abs(self.estimate.value) - sum(gap.allowance for gap in self.gaps))
        return replace(self.estimate, value=size if self.rises else -size)


def claim_to_report(claims: list[Claim]) -> Claim:
    """Return the first of one quantity's claims, or the most significant if that is withheld.

    Among many overlapping contrasts, one would slip past a gap that the most significant shows.
    """
    most_significant = min(claims, key=lambda each: each.estimate.p_value())
    return most_significant if most_significant.is_withheld else claims[0]


def _missing_values(
    values: Array, on_sides: list[Array], difference: Difference
) -> MissingValues | None:
    """Apply Lee's bound: one side's excess of missing responses could have had any value.

    `on_sides` has a mask for each side of the responses that ought to have a value.
    """
    before, after = (values[each] for each in on_sides)
    missing = int(np.isnan(before).sum()), int(np.isnan(after).sum())
    if not any(missing):
        return None
    known = 1 - np.divide(missing, [len(before), len(after)])
    side, both = int(known.argmin()), np.append(before, after)
    shift = _largest_shift(difference, side, (difference.before, difference.after)[side], both)
    allowance = float((1 - known.min() / known.max()) * shift)
    return MissingValues(allowance, missing, (len(before), len(after)))


def _cut_off(
    comparison: Comparison, values: Array, on_sides: list[Array], difference: Difference
) -> CutOff | None:
    """Bound the effect of truncation: a cut response could have had any value, had it gone on.

    This applies only if the sides have different limits. A model that merely reaches the same limit
    more often has really changed.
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
    shift = _largest_shift(difference, side, known.mean(), values[on_sides[0] | on_sides[1]])
    counts = int(own.sum()), int(on_sides[side].sum())
    return CutOff(float(share * shift), side, *counts, float(np.median(lengths)), is_marked)


def _other_prompts(
    comparison: Comparison, totals: Totals, difference: Difference, tests: float
) -> OtherPrompts:
    """Bound the effect of different prompts, by what remains after adjusting for their text."""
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
        # The part that the text explains is itself uncertain, more so if few prompts are alike.
        error_of_part = np.sqrt(max(0.0, left.error**2 - difference.estimate.error**2))
        least = (
            kept
            - left.margin(min(tests, SECOND_TESTS))
            - UNSEEN_DIFFICULTY * (size - kept + error_of_part)
        )
    else:
        least = kept - left.margin()
    return OtherPrompts(float(np.clip(claimed - least, 0, size)), adjusted)


def _largest_shift(difference: Difference, side: int, mean: float, values: Array) -> float:
    """Return how far one side's values with this mean could move towards closing the difference."""
    is_the_higher = (difference.estimate.value > 0) == bool(side)
    return float(mean - np.nanmin(values) if is_the_higher else np.nanmax(values) - mean)
