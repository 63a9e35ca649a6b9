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


class Difference(NamedTuple):
    before: float
    after: float
    estimate: Estimate
    is_paired: bool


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

    def difference(self, sides: Sides) -> Difference | None:
        """The mean after, less that before. It is None for an empty side, or a constant."""
        if self.scale.lowest == self.scale.highest:
            return None
        prompts = int(self.prompt.max(initial=0)) + 1
        side = np.where(sides.after, 1, np.where(sides.before, 0, 2))[self.level]

        def summed(values: Array) -> Array:
            sums = np.bincount(side * prompts + self.prompt, values, 3 * prompts)
            return sums.reshape(3, prompts)[:2]

        count, total = summed(self.count), summed(self.total)
        if not count.any(1).all():
            return None
        if not is_paired(count > 0):
            return self._unpaired(total / count.clip(1), count > 0)
        shared = count.all(0)
        count, total, squares = (each[:, shared] for each in (count, total, summed(self.squares)))
        before, after = total / count
        chance = _chance_variances(count, total, squares.sum(0)).mean()
        estimate = mean_over_prompts(after - before, self.scale, chance)
        return Difference(float(before.mean()), float(after.mean()), estimate, True)

    def _unpaired(self, means: Array, is_present: Array) -> Difference:
        sizes = is_present.sum(1)
        centres = means.sum(1) / sizes
        pulls = (
            (means - centres[:, None]) * is_present / np.sqrt(sizes * (sizes - 1).clip(1))[:, None]
        )
        by_chance = means[is_present].var() * (1 / sizes).sum()
        variance = max(((pulls[1] - pulls[0]) ** 2).sum(), by_chance)
        variance += self.scale.variance / sizes.max() ** 2
        estimate = Estimate(float(centres[1] - centres[0]), float(variance**0.5), int(sizes.min()))
        return Difference(float(centres[0]), float(centres[1]), estimate, False)

    def mean(self, levels: Array) -> float:
        """Over the responses at these levels, or NaN if there are none."""
        own = np.isin(self.level, levels)
        return float(self.total[own].sum() / self.count[own].sum()) if own.any() else np.nan

    def means(self, window_of_level: Array) -> pl.DataFrame:
        """For each `window` that has responses: their mean `value`, with `low`, `high` and `n`."""
        cells = {"window": window_of_level[self.level], "prompt": self.prompt}
        count, total = pl.col("count"), pl.col("total")
        mean = total.sum() / count.sum()
        rows = (
            pl.DataFrame(cells | {"count": self.count, "total": self.total})
            .group_by("window", "prompt", maintain_order=True)
            .sum()
            .group_by("window")
            .agg(
                value=mean,
                n=pl.len().cast(pl.Int64),
                responses=count.sum(),
                spread=((total - mean * count) ** 2).sum() / count.sum() ** 2,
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
