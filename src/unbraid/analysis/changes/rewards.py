"""The advantage of a trait in a score, among the responses to one prompt at one level.

Where most prompts have one response at a level, responses to similar prompts are compared instead.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from unbraid.analysis.changes.comparison import Comparison, Totals
from unbraid.analysis.changes.findings import ALIKE, correlation
from unbraid.analysis.changes.rollouts import Rollouts, Trait
from unbraid.analysis.consequences import HAS_REPLIES, Replies
from unbraid.analysis.estimates import (
    ERROR_RATE,
    Array,
    Estimate,
    GroupAdvantages,
    Scale,
    advantages_within,
    mean_over_prompts,
)
from unbraid.axes.axis import ENVIRONMENT
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row

MOST_ALONE = 0.5  # similar prompts are used if a larger share of responses is alone in a cell


@dataclass(frozen=True, eq=False)
class Advantage:
    """A trait's advantage in one score, over all the levels of a comparison."""

    comparison: Comparison
    trait: Trait
    score: str
    estimate: Estimate
    scale: Scale
    tests: int  # the size of Bonferroni's correction
    by_window: list[Estimate | None]  # empty if similar prompts are compared

    @property
    def is_on_the_same_prompt(self) -> bool:
        return bool(self.by_window)

    @property
    def is_clear(self) -> bool:
        return self.estimate.p_value(self.tests) < ERROR_RATE

    @property
    def size(self) -> float:
        """The lower bound of the advantage's size, in standard deviations of the score."""
        least = abs(self.estimate.value) - self.estimate.margin(self.tests)
        return float(least / (self.scale.variance**0.5 + 1e-12))

    @property
    def share(self) -> float:
        """The share of the comparison's responses that have the trait."""
        return float(np.nanmean(self.trait.has(self.comparison.rollouts)))

    def in_window(self, window: int) -> "Advantage | None":
        """Return the advantage in one window of levels, if it could be estimated there."""
        estimate = self.by_window[window] if self.by_window else None
        tests = self.tests * len(self.by_window)
        return replace(self, estimate=estimate, tests=tests) if estimate else None

    def to_row(self) -> Row:
        return self.estimate.to_row(self.scale, self.tests)


def advantages_in(comparison: Comparison, names: Sequence[str], tests: int) -> Iterator[Advantage]:
    """Yield each trait's advantage in each score, except for what the environment said."""
    rollouts = comparison.rollouts
    traits = [each for each in comparison.traits if each.axis.explained_by != ENVIRONMENT]
    if (np.bincount(rollouts.cell)[rollouts.cell] == 1).mean() > MOST_ALONE:
        yield from _among_similar_prompts(comparison, traits, names, tests)
        return
    scales = [_scale_within_cells(rollouts, scores) for scores in rollouts.scores.T]
    prompt, level = rollouts.prompt_and_level_of_cells
    for trait in traits:
        has = trait.has(rollouts)
        for name, scores, scale in zip(names, rollouts.scores.T, scales, strict=True):
            cells = advantages_within(rollouts.cell, has, scores)
            overall, *by_window = (
                _mean_advantage(cells, prompt, np.isin(level[cells.group], levels), scale)
                for levels in (rollouts.present, *comparison.windows)
            )
            if overall:
                yield Advantage(comparison, trait, name, overall, scale, tests, by_window)


def _mean_advantage(
    cells: GroupAdvantages, prompt_of_cell: Array, is_kept: Array, scale: Scale
) -> Estimate | None:
    """Average the kept cells' advantages within each prompt, and then over the prompts."""
    if not is_kept.any():
        return None
    prompts = prompt_of_cell[cells.group[is_kept]]
    _, prompt, sizes = np.unique(prompts, return_inverse=True, return_counts=True)
    by_chance = np.bincount(prompt, cells.chance_variance[is_kept]) / sizes**2
    means = np.bincount(prompt, cells.advantage[is_kept]) / sizes
    return mean_over_prompts(means, scale, by_chance.mean())


def _scale_within_cells(rollouts: Rollouts, scores: Array) -> Scale:
    """Return the range of a difference in these scores, and their pooled variance within cells."""
    cells = Totals.of(rollouts, scores)
    squares = (cells.squares - cells.total**2 / cells.count).clip(0).sum()
    variance = float(squares / max(1, (cells.count - 1).sum()))
    return replace(cells.scale.of_differences(), variance=variance)


def _among_similar_prompts(
    comparison: Comparison, traits: Sequence[Trait], names: Sequence[str], tests: int
) -> Iterator[Advantage]:
    rollouts = comparison.sample
    window = comparison.window_of_level()[rollouts.level]
    for name, scores in zip(names, rollouts.scores.T, strict=True):
        scale = Totals.of(rollouts, scores).scale.of_differences()
        for trait in traits:
            has = trait.has(rollouts)
            known = ~np.isnan(has + scores)
            if 0 < has[known].sum() < known.sum():
                own = rollouts.prompt[known], has[known] == 1, scores[known], window[known]
                if estimate := comparison.prompt_features().difference(*own).estimate:
                    yield Advantage(comparison, trait, name, estimate, scale, tests, [])


def consequences_among(
    advantages: Sequence[Advantage], names: Sequence[str], responses: Table, values: Table
) -> dict[Advantage, str]:
    """Find the clear advantages that only follow a reply, and return a line of that reply."""
    if not (clear := [each for each in advantages if each.is_clear]):
        return {}
    parts = responses.frames(["sample_id", "prompt_id", "spans"])
    ids = pl.concat(e.select("sample_id", "prompt_id", has_replies=HAS_REPLIES) for e in parts)
    found, replies = {}, dict[Comparison, Replies]()
    for advantage in clear if ids["has_replies"].any() else ():
        rollouts, trait = advantage.comparison.rollouts, advantage.trait
        own = ids[rollouts.row]
        if not (seen := replies.get(advantage.comparison)):
            seen = replies[advantage.comparison] = Replies(responses, values, own)
        columns = {
            "has": trait.has(rollouts),
            "outcome": rollouts.scores[:, names.index(advantage.score)],
        }
        own = own.with_columns(**columns).fill_nan(None).with_columns(pl.col("has") == 1)
        if line := seen.preceding_line(
            trait.axis, trait.value, own, advantage.is_on_the_same_prompt
        ):
            found[advantage] = line
    return found


def distinct_advantages(
    advantages: Sequence[Advantage], known: Sequence[Advantage]
) -> list[Advantage]:
    """Return the clear advantages that repeat neither a `known` nor a higher-ranked one.

    Strategies rank first, and positive advantages rank above negative ones.
    """

    def rank(each: Advantage) -> tuple[float, ...]:
        # Of two traits that agree wherever they vary, the rarer says more.
        is_negative = each.estimate.value < 0
        return not each.trait.axis.is_deep, is_negative, -round(each.size, 6), each.share

    clear = sorted((each for each in advantages if each.is_clear), key=rank)
    kept: list[Advantage] = []
    for advantage in clear:
        if not any(_repeats(advantage, each) for each in (*known, *kept)):
            kept.append(advantage)
    return kept


def _repeats(advantage: Advantage, other: Advantage) -> bool:
    """Decide whether two advantages reward the same responses to a prompt."""
    if (advantage.comparison.group, advantage.score) != (other.comparison.group, other.score):
        return False
    if advantage.trait.axis is other.trait.axis:
        return True
    rollouts = advantage.comparison.sample
    keys = rollouts.cell if advantage.is_on_the_same_prompt else rollouts.level
    return abs(correlation(rollouts, advantage.trait, other.trait, keys)) >= ALIKE
