"""A change in the mean score, as a part from the router and a part from the generator.

The router's part is what the shifted shares would give at the strategies' usual advantages. The
generator's is the rest: the change within strategies. This is the pooled Oaxaca-Blinder
decomposition, with the advantages of all strategies fitted together, within cells where possible.
Wordings and layouts count as strategies here: a reward that pays for one has taught no skill.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unbraid.analysis.changes.estimates import less_means
from unbraid.analysis.changes.findings import Comparison
from unbraid.analysis.changes.rollouts import Rollouts, Trait
from unbraid.analysis.intervals import ERROR_RATE, Estimate
from unbraid.axes.features import Array
from unbraid.axes.search.across_levels import is_paired
from unbraid.reading.levels import Sides

FOLDS = 50  # of prompts, each of which the jackknife leaves out in turn
SWEEPS = 5  # of taking out the means of prompts and of levels by turns
# A strategy that shifts by this much, and hardly varies within a level, has no known advantage.
LARGE_SHIFT, FEWEST_EXCEPTIONS = 0.1, 3


@dataclass(frozen=True, eq=False)
class ScoreSplit:
    comparison: Comparison
    score: str
    sides: Sides
    before: float
    is_paired: bool
    change: Estimate
    from_shares: Estimate
    within_strategies: Estimate
    inseparable: Sequence[Trait]  # their part cannot be told from the change within strategies
    tests: float  # that a claim of any change allows for

    @property
    def is_clear(self) -> bool:
        return self.change.p_value(self.tests) < ERROR_RATE


def split_scores(
    comparison: Comparison, sides: Sides, place: int, name: str, tests: float
) -> ScoreSplit | None:
    """For the score at `place`. It is None if either side has under two scored prompts."""
    rollouts = comparison.rollouts.where(~np.isnan(comparison.rollouts.scores[:, place]))
    side = np.array([each[rollouts.level] for each in sides]).reshape(2, -1)
    prompts = rollouts.prompt.max(initial=0) + 1
    counts = np.array([np.bincount(rollouts.prompt, each, prompts) for each in side])
    if paired := is_paired(counts > 0):
        counts = counts * counts.all(0)
    if (fewest := int((counts > 0).sum(1).min())) < 2:
        return None
    weights = (
        side * np.divide(1, counts, np.zeros_like(counts), where=counts > 0)[:, rollouts.prompt]
    )
    traits = [each for each in comparison.traits if each.is_a_choice]
    has = [rollouts.values_on(each.axis) == each.value for each in traits]
    usual = rollouts.scores[:, place].mean()  # single precision is enough for what is left
    table = np.column_stack([*has, (rollouts.scores[:, place] - usual).astype(np.float32)])
    centred = _within_levels(rollouts, table, paired)
    # Prompts take turns, side by side, so that no fold holds all that one side has.
    order = np.lexsort(counts > 0).argsort()
    folds = [
        np.flatnonzero(order[rollouts.prompt] % FOLDS == n) for n in range(min(FOLDS, prompts))
    ]
    products = np.array([centred[rows].T.astype(float) @ centred[rows] for rows in folds])
    totals = np.array([weights[:, rows] @ table[rows] for rows in folds])
    sizes = np.array([weights[:, rows].sum(1) for rows in folds])

    def parts(kept: Array) -> tuple[Array, Array]:
        """The mean before and the three estimates, and each column's shift."""
        before, after = totals[kept].sum(0) / sizes[kept].sum(0).clip(1e-9)[:, None]
        gram, shift = products[kept].sum(0), after - before
        # A little ridge settles axes that repeat each other, and those that never vary.
        advantages = np.linalg.solve(gram[:-1, :-1] + 0.01 * np.eye(len(traits)), gram[:-1, -1])
        from_shares = shift[:-1] @ advantages
        return np.array([before[-1], shift[-1], from_shares, shift[-1] - from_shares]), shift

    (before, *values), shift = parts(np.arange(len(folds)))
    left_out = np.array([parts(np.arange(len(folds)) != n)[0][1:] for n in range(len(folds))])
    errors = left_out.std(0) * np.sqrt(len(folds) - 1)
    change, from_shares, within = (
        Estimate(float(value), float(error), fewest)
        for value, error in zip(values, errors, strict=True)
    )
    is_unknown = (products.sum(0).diagonal() < FEWEST_EXCEPTIONS) & (np.abs(shift) > LARGE_SHIFT)
    inseparable = [trait for trait, each in zip(traits, is_unknown, strict=False) if each]
    return ScoreSplit(
        comparison,
        name,
        sides,
        float(before + usual),
        paired,
        change,
        from_shares,
        within,
        inseparable,
        tests,
    )


def _within_levels(rollouts: Rollouts, table: Array, paired: bool) -> Array:
    """The table less what the level explains and, as far as can be told, what the prompt does."""
    if (np.bincount(rollouts.cell)[rollouts.cell] > 1).mean() > 0.5:
        return less_means(rollouts.cell, table)
    for _ in range(SWEEPS * paired):
        table = less_means(rollouts.prompt, less_means(rollouts.level, table))
    return less_means(rollouts.level, table)
