"""Means, differences and advantages of one quantity, each with the prompt as its unit.

A run seldom meets a prompt twice, and the responses to one prompt are alike. So an error is never
taken over responses. Nor is it ever less than chance alone would give, as in `intervals.py`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from unbraid.analysis.changes.rollouts import Rollouts
from unbraid.analysis.estimates import (
    SHARE,
    Estimate,
    Scale,
    clustered_intervals,
    mean_over_prompts,
    permutation_variance,
    unpaired_difference,
)
from unbraid.axes.features import Array
from unbraid.axes.search.across_levels import is_paired
from unbraid.reading.levels import Sides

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
        total, squares = (np.bincount(cell, e, len(count))[count > 0] for e in (own, own**2))
        prompt, level = rollouts.prompt_and_level_of_cells[:, np.flatnonzero(count)]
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
            before, after = (means.sum(1) / (count > 0).sum(1)).tolist()
            estimate = unpaired_difference(means, count > 0, self.scale)
            return Difference(sides, before, after, estimate, False, prompts)
        if not shared.any():
            return None
        count, total, squares = (each[:, shared] for each in (count, total, squares))
        before, after = total / count
        chance = permutation_variance(count, total, squares.sum(0)).mean()
        estimate = mean_over_prompts(after - before, self.scale, chance)
        return Difference(sides, float(before.mean()), float(after.mean()), estimate, True, prompts)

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
        variance = spread * prompts / (prompts - 1).clip(1)
        low, high = clustered_intervals(value, variance, prompts, responses, self.scale)
        return rows.drop("spread").with_columns(low=low, high=high)


def enough_recur(count: Array) -> bool:
    """Whether two sides can be compared on the prompts that both have. It takes [2, prompts]."""
    shared = count.all(0)
    share = (count[:, shared].sum(1) / count.sum(1).clip(1)).max()
    is_a_fixed_set = shared.sum() >= FEWEST_RECURRING and share >= LEAST_RECURRING_SHARE
    return bool(is_paired(count > 0) or shared.sum() >= ENOUGH_RECURRING or is_a_fixed_set)
