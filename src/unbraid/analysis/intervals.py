"""Intervals for a mean over prompts, which stay valid with few prompts and with rare successes.

Student's interval alone is too narrow when the prompts at hand happen to agree: six prompts with
the same lead would give it no width at all. So its variance is never taken to be less than chance
alone would give, and one more prompt's worth is added to it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from unbraid.storage.tables import Row

ERROR_RATE = 0.05


@dataclass(frozen=True)
class Scale:
    """The range that a quantity can have, and how much one prompt's value of it usually varies."""

    lowest: float
    highest: float
    variance: float

    def of_differences(self) -> "Scale":
        width = self.highest - self.lowest
        return Scale(-width, width, self.variance)


SHARE = Scale(0, 1, 0.25)  # no value between 0 and 1 varies more


@dataclass(frozen=True)
class Estimate:
    """A figure with its standard error, from so many prompts."""

    value: float
    error: float
    prompts: int

    def margin(self, comparisons: float = 1) -> float:
        """Half its interval. Of so many `comparisons`, all hold together 95% of the time."""
        if self.prompts < 2:
            return np.inf
        return float(stdtrit(self.prompts - 1, 1 - ERROR_RATE / (2 * comparisons)) * self.error)

    def p_value(self, comparisons: float = 1) -> float:
        """Against a true value of zero, with Bonferroni's correction."""
        if self.prompts < 2 or not self.error:
            return 1.0
        tail = stdtr(self.prompts - 1, -abs(self.value) / self.error)
        return min(1.0, float(2 * tail * comparisons))

    def as_row(self, scale: Scale, comparisons: float = 1) -> Row:
        """As `value`, `low`, `high` and `n`. The interval stays within the scale."""
        value, margin = self.value, self.margin(comparisons)
        low, high = max(value - margin, scale.lowest), min(value + margin, scale.highest)
        return {"value": value, "low": min(low, value), "high": max(high, value), "n": self.prompts}


def mean_over_prompts(values: ArrayLike, scale: Scale, chance_variance: float = 0.0) -> Estimate:
    """The mean of one value for each prompt.

    `chance_variance` is the mean variance that the values would have if scores were shuffled.
    """
    array = np.asarray(values, dtype=float)
    count, variance = len(array), np.inf
    if count > 1:
        variance = max(array.var(ddof=1), chance_variance) + scale.variance / count
    return Estimate(float(array.mean()), float(np.sqrt(variance / count)), count)


def mean_with_interval(
    values: ArrayLike, scale: Scale, comparisons: int = 1, chance_variance: float = 0.0
) -> Row:
    """`mean_over_prompts` as a row of a table, with an interval that allows for `comparisons`."""
    return mean_over_prompts(values, scale, chance_variance).as_row(scale, comparisons)
