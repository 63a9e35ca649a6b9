"""Estimates and their 95% intervals, with the prompt as the sampling unit.

The responses to one prompt are correlated, so no standard error here is taken over responses. An
`Estimate` has Student's interval, and a `BootstrapEstimate` has a percentile interval.

Student's interval alone is too narrow when the prompts at hand happen to agree: six prompts with
the same advantage would give it no width at all. So the variance is never taken to be less than
shuffled scores would give, and one more prompt's worth is added to it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, ndtri, stdtr, stdtrit

from unbraid.storage.tables import Row

Array = NDArray[Any]
ERROR_RATE = 0.05
UPPER = 1 - ERROR_RATE / 2  # the quantile at an interval's upper end


@dataclass(frozen=True)
class Scale:
    """The range of a quantity, and the usual variance of its value on one prompt."""

    lowest: float
    highest: float
    variance: float

    def of_differences(self) -> "Scale":
        width = self.highest - self.lowest
        return Scale(-width, width, self.variance)


SHARE = Scale(0, 1, 0.25)  # no quantity between 0 and 1 has a larger variance


@dataclass(frozen=True)
class Estimate:
    """A value, its standard error, and the number of prompts behind it."""

    value: float
    error: float
    prompts: int

    def margin(self, comparisons: float = 1) -> float:
        """Return half the interval's width, with Bonferroni's correction for `comparisons`."""
        if self.prompts < 2:
            return np.inf
        return float(stdtrit(self.prompts - 1, 1 - ERROR_RATE / (2 * comparisons)) * self.error)

    def p_value(self, comparisons: float = 1) -> float:
        """Return the two-sided p-value against zero, with Bonferroni's correction."""
        if self.prompts < 2 or not self.error:
            return 1.0
        tail = stdtr(self.prompts - 1, -abs(self.value) / self.error)
        return min(1.0, float(2 * tail * comparisons))

    def to_row(self, scale: Scale, comparisons: float = 1) -> Row:
        """Return `value`, `low`, `high` and `n`, with the interval clipped to the scale."""
        margin = self.margin(comparisons)
        low, high = max(self.value - margin, scale.lowest), min(self.value + margin, scale.highest)
        return _interval_row(self.value, low, high, self.prompts)


def mean_over_prompts(values: ArrayLike, scale: Scale, chance_variance: float = 0.0) -> Estimate:
    """Estimate the mean of `values`, which has one entry for each prompt.

    `chance_variance` is the mean variance that the values would have if scores were shuffled.
    """
    array = np.asarray(values, dtype=float)
    count, variance = len(array), np.inf
    if count > 1:
        variance = max(array.var(ddof=1), chance_variance) + scale.variance / count
    return Estimate(float(array.mean()), float(np.sqrt(variance / count)), count)


def mean_over_responses(values: Array, prompt: Array, scale: Scale) -> Estimate:
    """Estimate the mean of one value for each response, with the error clustered by `prompt`."""
    residuals = np.bincount(prompt, values - values.mean())[np.unique(prompt)]
    estimate = mean_over_prompts(residuals * len(residuals) / len(values), scale)
    return replace(estimate, value=float(values.mean()))


def unpaired_difference(means: Array, is_present: Array, scale: Scale) -> Estimate:
    """Estimate the mean on side 1 minus the mean on side 0. A prompt may be on both sides.

    Both arrays are [2 sides, prompts], and `means` is 0 where a prompt is not present.
    """
    sizes = is_present.sum(1)
    centres = means.sum(1) / sizes
    residuals = (means - centres[:, None]) * is_present
    before, after = residuals / np.sqrt(sizes * (sizes - 1).clip(1))[:, None]
    by_chance = means[is_present].var() * (1 / sizes).sum()
    variance = max(((after - before) ** 2).sum(), by_chance) + scale.variance / sizes.max() ** 2
    return Estimate(float(centres[1] - centres[0]), float(variance**0.5), int(sizes.min()))


def clustered_intervals(
    mean: Array, variance: Array, prompts: Array, responses: Array, scale: Scale
) -> Array:
    """Return the [2, means] interval ends of several means, from their clustered variances.

    A share gets Korn and Graubard's interval, which holds for rare values too: that of Clopper and
    Pearson, for the number of independent responses that would give the same variance.
    """
    quantile = stdtrit((prompts - 1).clip(1), UPPER)
    if scale is not SHARE:
        margin = quantile * np.sqrt(variance + scale.variance / prompts**2)
        return np.array([mean - margin, mean + margin]).clip(scale.lowest, scale.highest)
    size = mean * (1 - mean) / variance.clip(1e-12) * (ndtri(UPPER) / quantile) ** 2
    size = np.where((variance > 1e-12) & (prompts > 1), size.clip(1, responses), prompts)
    hits = mean * size
    low = np.where(mean > 0, betaincinv(hits.clip(1e-9), size - hits + 1, 1 - UPPER), 0)
    high = np.where(mean < 1, betaincinv(hits + 1, (size - hits).clip(1e-9), UPPER), 1)
    return np.array([low, high])


def permutation_variance(count: Array, total: Array, squares: Array) -> Array:
    """Return each group's variance of the difference between two sides, under shuffling.

    `count` and `total` are [2 sides, groups], and `squares` has each group's sum of squares.
    """
    size = count.sum(0)
    variance = (squares - total.sum(0) ** 2 / size).clip(0) / (size - 1)
    return np.asarray(variance * (1 / count).sum(0))


class GroupAdvantages(NamedTuple):
    """The scores in each group of responses that has some without a trait, and some with it."""

    group: Array  # [groups]: the index of each such group
    counts: Array  # [2, groups]: responses without the trait, and with it
    means: Array  # [2, groups]
    chance_variance: Array  # [groups]: of the advantage, if the group's scores were shuffled

    @property
    def advantage(self) -> Array:
        return np.asarray(self.means[1] - self.means[0])


def advantages_within(group: Array, has: Array, scores: Array) -> GroupAdvantages:
    """Compare the responses that have a trait with the others in their group, such as a prompt.

    All three arrays are [responses]. A response is left out if its `has` or its score is NaN.
    """
    known, groups = ~np.isnan(has + scores), int(group.max(initial=0)) + 1
    group, has, scores = group[known], has[known].astype(np.int64), scores[known]
    # Counted from their group's lowest, equal scores have no advantage, whatever the rounding.
    lowest = np.full(groups, np.inf)
    np.minimum.at(lowest, group, scores)
    excess, side = scores - lowest[group], has * groups + group
    count, total = (np.bincount(side, e, 2 * groups).reshape(2, groups) for e in (None, excess))
    mixed = np.flatnonzero(count.all(0))
    count, total = count[:, mixed], total[:, mixed]
    variance = permutation_variance(count, total, np.bincount(group, excess**2, groups)[mixed])
    return GroupAdvantages(mixed, count, lowest[mixed] + total / count, variance)


def centred_within(group: Array, columns: Array, dtype: type = np.float32) -> Array:
    """Subtract each group's mean from the [responses, any] columns."""
    sizes = np.bincount(group).clip(1)
    result: Array = np.array(columns, dtype, order="F")
    for column in result.T:
        column -= (np.bincount(group, column) / sizes)[group]
    return result


@dataclass(frozen=True)
class BootstrapEstimate:
    replicates: Array  # the value on the observed prompts, followed by that on each resample
    n: int

    def __sub__(self, other: "BootstrapEstimate") -> "BootstrapEstimate":
        return BootstrapEstimate(self.replicates - other.replicates, self.n)

    def to_row(self) -> Row:
        """Return `value`, `low`, `high` and `n`. Only `n` is set if nothing could be measured."""
        if np.isnan(value := float(self.replicates[0])):
            return {"value": None, "low": None, "high": None, "n": self.n}
        low, high = np.nanpercentile(self.replicates, [2.5, 97.5]).tolist()
        return _interval_row(value, low, high, self.n)


def mean_over_groups(estimates: Sequence[BootstrapEstimate]) -> BootstrapEstimate:
    replicates = np.mean([estimate.replicates for estimate in estimates], axis=0)
    return BootstrapEstimate(replicates, sum(estimate.n for estimate in estimates))


class Bootstrap:
    """Resamples of one group's prompts, which every metric and variant shares."""

    def __init__(self, prompt_ids: Iterable[str], resamples: int, seed: int) -> None:
        self._index = {prompt: i for i, prompt in enumerate(sorted(set(prompt_ids)))}
        count = len(self._index)
        drawn = np.random.default_rng(seed).multinomial(count, [1 / count] * count, resamples)
        self._times_drawn = np.vstack([np.ones(count), drawn])

    def means(self, values: ArrayLike, *prompts: Iterable[str]) -> Array:
        """Return the mean of `values` over their first axis: as observed, then in each resample.

        A value is weighted by how often its prompt was drawn or, if it comes from a pair of
        prompts, by the product of the two counts.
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

    def mean(self, values: Sequence[float] | Array, *prompts: Iterable[str]) -> BootstrapEstimate:
        return BootstrapEstimate(self.means(values, *prompts), len(values))

    def mean_over_pairs(self, values: Array, prompts: Sequence[str]) -> BootstrapEstimate:
        """Return the mean of `values`, [prompts, prompts], over the pairs of different prompts."""
        weights = self._times_drawn[:, [self._index[prompt] for prompt in prompts]]
        differ = 1 - np.eye(len(prompts))
        total, count = (((weights @ each) * weights).sum(1) for each in (values * differ, differ))
        with np.errstate(invalid="ignore"):
            return BootstrapEstimate(total / count, len(prompts))

    def exact(self, value: float, n: int) -> BootstrapEstimate:
        """Wrap a value that resampling does not change, such as a count."""
        return BootstrapEstimate(np.full(len(self._times_drawn), float(value)), n)


def _interval_row(value: float, low: float, high: float, n: int) -> Row:
    # A count or a distance can lie outside the percentiles of its own resamples.
    return {"value": value, "low": min(low, value), "high": max(high, value), "n": n}
