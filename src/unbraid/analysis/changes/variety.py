"""How many different strategies remain among the responses to one prompt."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import comb

from unbraid.analysis.changes.estimates import Difference, Totals
from unbraid.analysis.changes.findings import Comparison
from unbraid.analysis.intervals import ERROR_RATE
from unbraid.analysis.payoff import MOST_AXES_SPREAD
from unbraid.axes.axis import CONTRAST, Axis
from unbraid.axes.features import Array
from unbraid.reading.levels import Sides

MOST_DRAWN = 8


@dataclass(frozen=True, eq=False)
class Variety:
    """A strategy is here a combination of values on the best axes that the search found."""

    comparison: Comparison
    drawn: int  # responses. Larger cells would show more strategies, so it is the same throughout.
    expected: Array  # for each response: the strategies in so many from its cell, or NaN
    sides: Sides  # of the largest difference
    difference: Difference
    tests: float

    @property
    def is_clear(self) -> bool:
        return self.difference.estimate.p_value(self.tests) < ERROR_RATE


def variety_in(comparison: Comparison, axes: Sequence[Axis], tests: float) -> Variety | None:
    """It is None without strategies, or where a prompt has one response at a level."""
    rollouts = comparison.rollouts
    deep = [axis for axis in axes if axis.is_deep and axis.source != CONTRAST][:MOST_AXES_SPREAD]
    sizes = np.bincount(rollouts.cell)[rollouts.cell]
    usual = pl.DataFrame({"level": rollouts.level, "size": sizes}).group_by("level").median()
    drawn = min(MOST_DRAWN, int(np.quantile(usual["size"], 0.1, method="lower")))
    if drawn < 2 or not deep:
        return None
    values = {str(axis.number): rollouts.values_on(axis) for axis in deep}
    frame = pl.DataFrame({"cell": rollouts.cell} | values)
    alike = frame.select(pl.len().over(frame.columns)).to_series().to_numpy().astype(np.int64)
    is_drawn = 1 - comb(sizes - alike, drawn) / comb(sizes, drawn).clip(1)
    expected = np.bincount(rollouts.cell, is_drawn / alike)[rollouts.cell]
    expected = np.where(sizes >= drawn, expected, np.nan)
    totals = Totals.of(rollouts, expected)
    every = ((sides, totals.difference(sides)) for sides in comparison.plain_contrasts)
    found = [Variety(comparison, drawn, expected, sides, e, tests) for sides, e in every if e]
    return min(found, key=lambda each: each.difference.estimate.p_value(), default=None)
