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


def mean_with_interval(
    values: ArrayLike, scale: Scale, comparisons: int = 1, chance_variance: float = 0.0
) -> Row:
    """The mean of one value for each prompt, as `value`, `low`, `high` and `n`.

    Of so many `comparisons`, all the intervals hold together 95% of the time (Bonferroni).
    `chance_variance` is the mean variance that the values would have if scores were shuffled.
    """
    array = np.asarray(values, dtype=float)
    count, mean = len(array), float(array.mean())
    margin = np.inf
    if count > 1:
        variance = max(array.var(ddof=1), chance_variance) + scale.variance / count
        margin = stdtrit(count - 1, 1 - ERROR_RATE / (2 * comparisons)) * np.sqrt(variance / count)
    low, high = max(mean - margin, scale.lowest), min(mean + margin, scale.highest)
    return {"value": mean, "low": min(float(low), mean), "high": max(float(high), mean), "n": count}
