"""How many different strategies remain among the responses to one prompt."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import comb

from unbraid.analysis.changes.claims import Claim, Measured
from unbraid.analysis.changes.comparison import Comparison
from unbraid.analysis.payoff import MOST_AXES_COMBINED
from unbraid.axes.axis import CONTRAST, Axis

MOST_DRAWN = 8


@dataclass(frozen=True, eq=False)
class Variety:
    """A strategy is here a combination of values on the best axes that the search found."""

    drawn: int  # responses. Larger cells would show more strategies, so it is the same throughout.
    claim: Claim  # on the number of strategies in so many responses from a cell


def variety_in(comparison: Comparison, axes: Sequence[Axis], tests: float) -> Variety | None:
    """It is None without strategies, or where a prompt has one response at a level."""
    rollouts = comparison.rollouts
    deep = [axis for axis in axes if axis.is_deep and axis.source != CONTRAST][:MOST_AXES_COMBINED]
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
    claims = Measured(comparison, expected, sizes >= drawn).claims(
        comparison.plain_contrasts, tests
    )
    surest = min(claims, key=lambda each: each.estimate.p_value(), default=None)
    return Variety(drawn, surest) if surest else None
