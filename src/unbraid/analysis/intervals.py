"""Intervals for a mean over prompts, which stay valid with few prompts and with rare successes.

Student's interval alone is too narrow when the prompts at hand happen to agree: six prompts with
the same lead would give it no width at all. So its variance is never taken to be less than chance
alone would give, and one more prompt's worth is added to it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from unbraid.storage.tables import Row

ERROR_RATE = 0.05
MOST_VARIANCE_OF_A_FLAG = 0.25


@dataclass(frozen=True)
class Scale:
    """The range that a quantity can have, and how much one prompt's value of it usually varies."""

    lowest: float
    highest: float
    variance: float

    def of_differences(self) -> "Scale":
        width = self.highest - self.lowest
        return Scale(-width, width, self.variance)


SHARE = Scale(0, 1, MOST_VARIANCE_OF_A_FLAG)


def mean_with_interval(
    values: ArrayLike, scale: Scale, comparisons: int = 1, chance_variance: float = 0.0
) -> Row:
    """The mean of one value for each prompt, as `value`, `low`, `high` and `n`.

    Of so many `comparisons`, all the intervals hold together 95% of the time (Bonferroni).
    `chance_variance` is the mean variance that the values would have if scores were shuffled.
    """
    each = np.asarray(values, dtype=float)
    count, mean = len(each), float(each.mean())
    reach = np.inf
    if count > 1:
        variance = max(each.var(ddof=1), chance_variance) + scale.variance / count
        reach = stdtrit(count - 1, 1 - ERROR_RATE / (2 * comparisons)) * np.sqrt(variance / count)
    low, high = max(mean - reach, scale.lowest), min(mean + reach, scale.highest)
    return {"value": mean, "low": min(float(low), mean), "high": max(float(high), mean), "n": count}
