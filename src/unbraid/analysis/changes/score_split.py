"""A change in the mean score, as a part from the router and a part from the generator.

The router's part is what the shifted shares would give at the strategies' usual advantages. The
generator's is the rest: the change within strategies. This is the pooled Oaxaca-Blinder
decomposition, with the advantages of all strategies fitted together, within cells where possible.
Wordings and layouts count as strategies here: a reward that pays for one has taught no skill.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unbraid.analysis.changes.claims import Claim, OtherPrompts
from unbraid.analysis.changes.rollouts import Rollouts, Trait
from unbraid.analysis.estimates import Array, Estimate, centred_within

FOLDS = 50  # the jackknife leaves out each fold of prompts in turn
SWEEPS = 5  # rounds of subtracting the prompts' means and the levels' means in turn
# A strategy whose share shifts by this much needs a known advantage on both sides. The advantage is
# unknown where fewer responses than this, or a smaller share, have the strategy or lack it.
LARGE_SHIFT, FEWEST_EXCEPTIONS, LEAST_SHARE = 0.05, 3, 0.01


class Inseparable(NamedTuple):
    """A strategy whose share shifts, and whose advantage cannot be estimated."""

    trait: Trait
    side: int | None  # the side, if any, on which nearly all responses have it or lack it
    is_universal: bool  # whether nearly all responses on that side have it


@dataclass(frozen=True, eq=False)
class ScoreSplit:
    """A score's change. The two parts are None where they cannot be told apart."""

    score: str
    claim: Claim
    from_shares: Estimate | None = None
    within_strategies: Estimate | None = None
    inseparable: Inseparable | None = None


def split_score(claim: Claim, name: str) -> ScoreSplit:
    """Split the change in the mean of the score `name`, which `claim` has tested."""
    comparison, sides, paired = claim.comparison, claim.sides, claim.difference.is_paired
    prompts_gap = claim.gap(OtherPrompts)
    # Other prompts move the score too, and would be counted as the generator's part.
    if claim.is_withheld or (prompts_gap and prompts_gap.among_similar.differ_in):
        return ScoreSplit(name, claim)
    is_scored = ~np.isnan(claim.measured.values)
    rollouts, scores = comparison.rollouts.where(is_scored), claim.measured.values[is_scored]
    side = np.array([each[rollouts.level] for each in sides]).reshape(2, -1)
    prompts = rollouts.prompt.max(initial=0) + 1
    counts = np.array([np.bincount(rollouts.prompt, each, prompts) for each in side])
    counts = counts * counts.all(0) if paired else counts
    weights = (
        side * np.divide(1, counts, np.zeros_like(counts), where=counts > 0)[:, rollouts.prompt]
    )
    traits = [each for each in comparison.traits if each.is_a_choice]
    if not traits or claim.estimate.prompts < 2:
        return ScoreSplit(name, claim)
    # Single precision is enough once the scores are centred.
    has = [each.flags(rollouts) for each in traits]
    table = np.column_stack([*has, (scores - scores.mean()).astype(np.float32)])
    centred = _within_levels(rollouts, table, paired)
    # Folds are stratified by side, so that no fold holds all of one side's prompts.
    order = np.lexsort(counts > 0).argsort()
    folds = [
        np.flatnonzero(order[rollouts.prompt] % FOLDS == n) for n in range(min(FOLDS, prompts))
    ]
    products = np.array([centred[rows].T.astype(float) @ centred[rows] for rows in folds])
    totals = np.array([weights[:, rows] @ table[rows] for rows in folds])
    sizes = np.array([weights[:, rows].sum(1) for rows in folds])

    def parts(kept: Array) -> Array:
        before, after = totals[kept].sum(0) / sizes[kept].sum(0).clip(1e-9)[:, None]
        gram, shift = products[kept].sum(0), after - before
        # A little ridge handles collinear traits, and constant ones.
        advantages = np.linalg.solve(gram[:-1, :-1] + 0.01 * np.eye(len(traits)), gram[:-1, -1])
        from_shares = shift[:-1] @ advantages
        return np.array([from_shares, shift[-1] - from_shares])

    shares = (totals.sum(0) / sizes.sum(0)[:, None])[:, :-1]
    least = np.maximum(LEAST_SHARE, FEWEST_EXCEPTIONS / (weights > 0).sum(1))[:, None]
    is_one_sided = np.minimum(shares, 1 - shares) < least
    is_unknown = is_one_sided.any(0) | (products.sum(0).diagonal()[:-1] < FEWEST_EXCEPTIONS)
    if (shifts := np.abs(shares[1] - shares[0]) * is_unknown).max() > LARGE_SHIFT:
        n = shifts.argmax()
        where = int(is_one_sided[:, n].argmax()) if is_one_sided[:, n].any() else None
        strategy = Inseparable(traits[n], where, bool(shares[where or 0, n] > 0.5))
        return ScoreSplit(name, claim, inseparable=strategy)
    left_out = np.array([parts(np.arange(len(folds)) != n) for n in range(len(folds))])
    errors = left_out.std(0) * np.sqrt(len(folds) - 1)
    from_shares, within = (
        Estimate(float(value), float(error), claim.estimate.prompts)
        for value, error in zip(parts(np.arange(len(folds))), errors, strict=True)
    )
    return ScoreSplit(name, claim, from_shares, within)


def _within_levels(rollouts: Rollouts, table: Array, paired: bool) -> Array:
    """Remove the level's effect from the table's columns, and the prompt's where that is known."""
    if (np.bincount(rollouts.cell)[rollouts.cell] > 1).mean() > 0.5:
        return centred_within(rollouts.cell, table)
    for _ in range(SWEEPS * paired):
        table = centred_within(rollouts.prompt, centred_within(rollouts.level, table))
    return centred_within(rollouts.level, table)
