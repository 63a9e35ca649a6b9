"""Estimates with 95% intervals, from resampling prompts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unbraid.storage.tables import Row

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    # The first is the value on the prompts as they are, and each other is on one resample.
    replicates: Array
    n: int

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.replicates - other.replicates, self.n)

    def to_row(self) -> Row:
        """Give the value and its interval. They are null if there was nothing to measure."""
        value = float(self.replicates[0])
        if np.isnan(value):
            return {"value": None, "low": None, "high": None, "n": self.n}
        low, high = np.nanpercentile(self.replicates, [2.5, 97.5]).tolist()
        # A count or a distance can lie outside the percentiles of its own resamples.
        return {"value": value, "low": min(low, value), "high": max(high, value), "n": self.n}


def mean_over_groups(estimates: Sequence[Estimate]) -> Estimate:
    replicates = np.mean([estimate.replicates for estimate in estimates], axis=0)
    return Estimate(replicates, sum(estimate.n for estimate in estimates))


class Bootstrap:
    """Resamples of one group's prompts, shared by every metric and variant."""

    def __init__(self, prompt_ids: Iterable[str], resamples: int, seed: int) -> None:
        self._index = {prompt: i for i, prompt in enumerate(sorted(set(prompt_ids)))}
        count = len(self._index)
        drawn = np.random.default_rng(seed).multinomial(count, [1 / count] * count, resamples)
        self._times_drawn = np.vstack([np.ones(count), drawn])

    def means(self, values: ArrayLike, *prompts: Iterable[str]) -> Array:
        """The mean of `values` over their first axis, in each resample.

        A value counts as often as its prompt was drawn. One that rests on two prompts, as a pair
        does, counts as often as the product.
        """
        weights = np.prod(
            [self._times_drawn[:, [self._index[prompt] for prompt in ids]] for ids in prompts],
            axis=0,
        )
        with np.errstate(invalid="ignore"):
            shares = weights / weights.sum(1, keepdims=True)
        means: Array = shares @ np.asarray(values, dtype=float)
        means[weights.sum(1) == 0] = np.nan
        return means

    def mean(self, values: Sequence[float], *prompts: Iterable[str]) -> Estimate:
        return Estimate(self.means(values, *prompts), len(values))

    def exact(self, value: float, n: int) -> Estimate:
        """Wrap a value that resampling does not change, such as a count."""
        return Estimate(np.full(len(self._times_drawn), float(value)), n)
