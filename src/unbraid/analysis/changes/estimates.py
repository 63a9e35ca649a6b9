"""Means, differences and advantages of one quantity, each with the prompt as its unit.

A run seldom meets a prompt twice, and the responses to one prompt are alike. So an error is never
taken over responses. Nor is it ever less than chance alone would give, as in `intervals.py`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import betaincinv, ndtri, stdtrit

from unbraid.analysis.changes.rollouts import Rollouts
from unbraid.analysis.intervals import ERROR_RATE, SHARE, Estimate, Scale, mean_over_prompts
from unbraid.axes.features import Array
from unbraid.axes.search.across_levels import is_paired
from unbraid.reading.levels import Sides

UPPER = 1 - ERROR_RATE / 2
# The prompts that both sides have are used alone if there are so many, or if there are a few and
# they have this share of one side's responses, as a fixed set for evaluation has.
ENOUGH_RECURRING, FEWEST_RECURRING, LEAST_RECURRING_SHARE = 100, 10, 0.05


class Difference(NamedTuple):
    """Two means over prompts. The estimate is the one `after`, less the one `before`."""

    sides: Sides
    before: float
    after: float
    estimate: Estimate
    is_paired: bool  # it is taken on the prompts that both sides have,
    all_prompts: int  # and so many are on either side


@dataclass(frozen=True)
class Totals:
    """A quantity, summed over each cell's responses. Each array has an entry for each cell."""

    prompt: Array
    level: Array
    count: Array
    total: Array
    squares: Array
    scale: Scale

    @classmethod
    def of(cls, rollouts: Rollouts, values: Array) -> "Totals":
        """`values` has one for each response. Those that are NaN are left out."""
        known = ~np.isnan(values)
        cell, own = rollouts.cell[known], values[known]
        count = np.bincount(cell)
        keys = np.zeros((2, len(count)), np.int64)
        keys[:, cell] = rollouts.prompt[known], rollouts.level[known]
        total, squares = (np.bincount(cell, e, len(count))[count > 0] for e in (own, own**2))
        prompt, level = keys[:, count > 0]
        is_a_share = bool(((own == 0) | (own == 1)).all())
        scale = SHARE if is_a_share else Scale(float(own.min()), float(own.max()), float(own.var()))
        return cls(prompt, level, count[count > 0], total, squares, scale)

    def by_prompt(self, sides: Sides) -> tuple[Array, Array, Array]:
        """The counts, totals and sums of squares, each as [2 sides, prompts]."""
        prompts = int(self.prompt.max(initial=0)) + 1
        side = np.where(sides.after, 1, np.where(sides.before, 0, 2))[self.level]
        count, total, squares = (
            np.bincount(side * prompts + self.prompt, each, 3 * prompts).reshape(3, prompts)[:2]
            for each in (self.count, self.total, self.squares)
        )
        return count, total, squares

    def difference(self, sides: Sides, paired: bool | None = None) -> Difference | None:
        """The mean after, less that before. It is None for an empty side, or a constant.

        If `paired`, it is taken on the prompts that both sides have. By default that is so where
        `enough_recur`.
        """
        count, total, squares = self.by_prompt(sides)
        if self.scale.lowest == self.scale.highest or not count.any(1).all():
            return None
        shared, prompts = count.all(0), int(count.any(0).sum())
        if not (enough_recur(count) if paired is None else paired):
            means = total / count.clip(1)
            return Difference(sides, *self._unpaired(means, count > 0), False, prompts)
        if not shared.any():
            return None
        count, total, squares = (each[:, shared] for each in (count, total, squares))
        before, after = total / count
        chance = _chance_variances(count, total, squares.sum(0)).mean()
        estimate = mean_over_prompts(after - before, self.scale, chance)
        return Difference(sides, float(before.mean()), float(after.mean()), estimate, True, prompts)

    def _unpaired(self, means: Array, is_present: Array) -> tuple[float, float, Estimate]:
        sizes = is_present.sum(1)
        centres = means.sum(1) / sizes
        pulls = (
            (means - centres[:, None]) * is_present / np.sqrt(sizes * (sizes - 1).clip(1))[:, None]
        )
        by_chance = means[is_present].var() * (1 / sizes).sum()
        variance = max(((pulls[1] - pulls[0]) ** 2).sum(), by_chance)
        variance += self.scale.variance / sizes.max() ** 2
        estimate = Estimate(float(centres[1] - centres[0]), float(variance**0.5), int(sizes.min()))
        return float(centres[0]), float(centres[1]), estimate

    def means(self, window_of_level: Array, by_prompt: bool = False) -> pl.DataFrame:
        """For each `window` that has responses: their mean `value`, with `low`, `high` and `n`.

        With `by_prompt` each prompt counts once, as in a difference, and else each response does.
        """
        cells = {"window": window_of_level[self.level], "prompt": self.prompt}
        count, total = pl.col("count"), pl.col("total")
        weight = count / count if by_prompt else count
        mean = (weight * total / count).sum() / weight.sum()
        rows = (
            pl.DataFrame(cells | {"count": self.count, "total": self.total})
            .group_by("window", "prompt", maintain_order=True)
            .sum()
            .group_by("window")
            .agg(
                value=mean,
                n=pl.len().cast(pl.Int64),
                responses=count.sum(),
                spread=((weight * (total / count - mean)) ** 2).sum() / weight.sum() ** 2,
            )
            .sort("window")
        )
        value, prompts, responses, spread = rows.drop("window").to_numpy().T
        freedom = (prompts - 1).clip(1)
        variance, widening = spread * prompts / freedom, stdtrit(freedom, UPPER)
        if self.scale is SHARE:
            low, high = _share_intervals(value, variance, prompts, responses, widening)
        else:
            margin = widening * np.sqrt(variance + self.scale.variance / prompts**2)
            low, high = (value + np.outer([-1, 1], margin)).clip(
                self.scale.lowest, self.scale.highest
            )
        return rows.drop("spread").with_columns(low=low, high=high)


def enough_recur(count: Array) -> bool:
    """Whether two sides can be compared on the prompts that both have. It takes [2, prompts]."""
    shared = count.all(0)
    share = (count[:, shared].sum(1) / count.sum(1).clip(1)).max()
    is_a_fixed_set = shared.sum() >= FEWEST_RECURRING and share >= LEAST_RECURRING_SHARE
    return bool(is_paired(count > 0) or shared.sum() >= ENOUGH_RECURRING or is_a_fixed_set)


def _share_intervals(
    share: Array, variance: Array, prompts: Array, responses: Array, widening: Array
) -> tuple[Array, Array]:
    """Clopper and Pearson's, for the number of independent responses that would vary as much.

    That is Korn and Graubard's interval for clustered samples. It holds for rare values too.
    """
    is_known = (variance > 1e-12) & (prompts > 1)
    size = share * (1 - share) / variance.clip(1e-12) * (ndtri(UPPER) / widening) ** 2
    size = np.where(is_known, size.clip(1, responses), prompts)
    hits = share * size
    low = np.where(share > 0, betaincinv(hits.clip(1e-9), size - hits + 1, 1 - UPPER), 0)
    high = np.where(share < 1, betaincinv(hits + 1, (size - hits).clip(1e-9), UPPER), 1)
    return low, high


def _chance_variances(count: Array, total: Array, squares: Array) -> Array:
    """For [2, sets] sides: how their difference would vary if each set were shuffled."""
    size = count.sum(0)
    variance = (squares - total.sum(0) ** 2 / size).clip(0) / (size - 1)
    return np.asarray(variance * (1 / count).sum(0))


@dataclass(frozen=True)
class Leads:
    """By how much the responses with a trait outscore the others in their cell.

    Each array has an entry for each cell that has both.
    """

    prompt: Array
    level: Array
    lead: Array
    chance_variance: Array
    scale: Scale

    @classmethod
    def of(cls, rollouts: Rollouts, has: Array, scores: Array, scale: Scale) -> "Leads":
        keys = np.zeros((2, rollouts.cell.max(initial=0) + 1), np.int64)
        keys[:, rollouts.cell] = rollouts.prompt, rollouts.level
        cells, lead, chance_variance = leads_in_cells(rollouts.cell, has, scores)
        return cls(keys[0, cells], keys[1, cells], lead, chance_variance, scale)

    def advantage(self, levels: Array | None = None) -> Estimate | None:
        """The mean lead at these levels, or at all. It is None if no cell there has both kinds."""
        own = slice(None) if levels is None else np.isin(self.level, levels)
        _, prompt, cells = np.unique(self.prompt[own], return_inverse=True, return_counts=True)
        if not len(cells):
            return None
        chance = np.bincount(prompt, self.chance_variance[own]) / cells**2
        leads = np.bincount(prompt, self.lead[own]) / cells
        return mean_over_prompts(leads, self.scale, float(chance.mean()))


def leads_in_cells(cell: Array, has: Array, scores: Array) -> tuple[Array, Array, Array]:
    """The cells that have both kinds of response, each one's lead, and its variance by chance."""
    known = ~np.isnan(has + scores)
    cell, own, cells = cell[known], scores[known], int(cell.max(initial=0)) + 1
    key = has[known].astype(np.int64) * cells + cell
    count, total = (np.bincount(key, e, 2 * cells).reshape(2, cells) for e in (None, own))
    both = np.flatnonzero(count.all(0))
    count, total, squares = count[:, both], total[:, both], np.bincount(cell, own**2, cells)[both]
    without, with_it = total / count
    # Equal scores have no lead, whatever the rounding of their means.
    lead = np.where(np.isclose(with_it, without, 1e-9, 0), 0, with_it - without)
    return both, lead, _chance_variances(count, total, squares)


def scale_within_cells(rollouts: Rollouts, scores: Array) -> Scale:
    """The range of a difference in these scores, and their variance among a cell's responses."""
    cells = Totals.of(rollouts, scores)
    squares = (cells.squares - cells.total**2 / cells.count).clip(0).sum()
    width = cells.scale.highest - cells.scale.lowest
    return Scale(-width, width, float(squares / max(1, (cells.count - 1).sum())))


def less_means(keys: Array, columns: Array) -> Array:
    """[responses, any], less the mean of the responses that have the same key."""
    sizes = np.bincount(keys).clip(1)
    result = np.array(columns, np.float32, order="F")
    for column in result.T:
        column -= (np.bincount(keys, column) / sizes)[keys]
    return result
