"""A tested difference between two sets of levels.

A `Claim` is the one source of a sentence's figures and direction, its interval, its verdict and
the marks on its plot, so that none of these can disagree with another.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from unbraid.analysis.changes import gaps
from unbraid.analysis.changes.comparison import Comparison
from unbraid.analysis.changes.estimates import Difference, Totals
from unbraid.analysis.estimates import ERROR_RATE, Estimate
from unbraid.axes.features import Array
from unbraid.reading.levels import Sides

SomeGap = TypeVar("SomeGap", bound=gaps.Gap)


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
    def gaps(self) -> list[gaps.Gap]:
        """The gaps in the data on the two sides, the one that could account for most first."""
        comparison, values = self.comparison, self.measured.values
        is_due, level = self.measured.is_due, comparison.rollouts.level
        on_sides = [is_due & side[level] for side in self.sides]
        found: list[gaps.Gap | None] = [gaps.missing_values(values, on_sides, self.difference)]
        cut = self.beats_chance and gaps.cut_off(comparison, values, on_sides, self.difference)
        # Cutting responses off cannot make them the longer ones.
        if cut and not (self.measured.is_length and cut.side == self.rises):
            found.append(cut)
        if self.beats_chance and not self.difference.is_paired:
            totals = self.measured.totals
            found.append(gaps.other_prompts(comparison, totals, self.difference, self.tests))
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
