"""One comparison of levels: its responses, its contrasts, and a quantity's means and differences.

A contrast is a pair of sides, `before` and `after`, each of which is a set of levels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from unbraid.analysis.changes.rollouts import Rollouts, Trait
from unbraid.analysis.estimates import (
    SHARE,
    Array,
    Estimate,
    Scale,
    clustered_intervals,
    mean_over_prompts,
    permutation_variance,
    unpaired_difference,
)
from unbraid.analysis.similar_prompts import PromptFeatures
from unbraid.axes.search.across_levels import is_paired
from unbraid.reading.levels import Levels, Series, Sides

# Only the prompts on both sides are used if there are this many, or if there are a few and they
# hold this share of one side's responses, as a fixed evaluation set does.
ENOUGH_RECURRING, FEWEST_RECURRING, LEAST_RECURRING_SHARE = 100, 10, 0.05
FEWEST_WINDOWS, MOST_WINDOWS, CELLS_IN_A_WINDOW = 5, 20, 10  # for trends
SAMPLE_SIZE = 50_000  # responses
LEAST_COVERED = 0.9  # a run has a range of steps if it covers this share of the range
NEAR_THE_LIMIT = 0.2  # a token limit gives word counts within this share of their median
FEWEST_AT_A_LIMIT, FEWEST_WORDS = 5, 5
LEAST_NEAR, MOST_OPEN_ELSEWHERE = 2 / 3, 1 / 3


class Difference(NamedTuple):
    """A quantity's mean over prompts on each side. `estimate` is `after` minus `before`."""

    sides: Sides
    before: float
    after: float
    estimate: Estimate
    is_paired: bool  # whether only the prompts on both sides are used
    all_prompts: int  # the number of prompts on at least one side


@dataclass(frozen=True)
class Totals:
    """A quantity, summed over each cell's responses. Every array is [cells]."""

    prompt: Array
    level: Array
    count: Array
    total: Array
    squares: Array
    scale: Scale

    @classmethod
    def of(cls, rollouts: Rollouts, values: Array) -> "Totals":
        """Sum `values`, which has one entry for each response. NaNs are left out."""
        known = ~np.isnan(values)
        cell, own = rollouts.cell[known], values[known]
        count = np.bincount(cell)
        total, squares = (np.bincount(cell, e, len(count))[count > 0] for e in (own, own**2))
        prompt, level = rollouts.prompt_and_level_of_cells[:, np.flatnonzero(count)]
        is_a_share = bool(((own == 0) | (own == 1)).all())
        scale = SHARE if is_a_share else Scale(float(own.min()), float(own.max()), float(own.var()))
        return cls(prompt, level, count[count > 0], total, squares, scale)

    def by_prompt(self, sides: Sides) -> tuple[Array, Array, Array]:
        """Return the counts, totals and sums of squares, each as [2 sides, prompts]."""
        prompts = int(self.prompt.max(initial=0)) + 1
        side = np.where(sides.after, 1, np.where(sides.before, 0, 2))[self.level]
        count, total, squares = (
            np.bincount(side * prompts + self.prompt, each, 3 * prompts).reshape(3, prompts)[:2]
            for each in (self.count, self.total, self.squares)
        )
        return count, total, squares

    def difference(self, sides: Sides, paired: bool | None = None) -> Difference | None:
        """Compare the two sides. Return None if one is empty, or if the quantity is constant.

        If `paired`, only the prompts on both sides are used. The default is to pair if enough
        recur.
        """
        count, total, squares = self.by_prompt(sides)
        if self.scale.lowest == self.scale.highest or not count.any(1).all():
            return None
        shared, prompts = count.all(0), int(count.any(0).sum())
        if not (_enough_recur(count) if paired is None else paired):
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
        """Return each nonempty `window`'s mean `value`, with `low`, `high` and `n`.

        With `by_prompt` each prompt counts once, as in a difference. Otherwise each response does.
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


def _enough_recur(count: Array) -> bool:
    """Decide from [2 sides, prompts] counts whether to use only the prompts on both sides."""
    shared = count.all(0)
    share = (count[:, shared].sum(1) / count.sum(1).clip(1)).max()
    is_a_fixed_set = shared.sum() >= FEWEST_RECURRING and share >= LEAST_RECURRING_SHARE
    return bool(is_paired(count > 0) or shared.sum() >= ENOUGH_RECURRING or is_a_fixed_set)


class SharedSteps(NamedTuple):
    sides: Sides  # without the runs on the side `before` that lack these steps
    first: int
    last: int


@dataclass(eq=False)
class Comparison:
    """The comparison of one series of levels, in one group of prompts."""

    group: str
    series: Series
    rollouts: Rollouts
    traits: Sequence[Trait]
    prompt_features: Callable[[], PromptFeatures]  # made only if prompts differ between levels
    steps: Levels | None = None  # the training steps, if the compared levels are runs

    def __post_init__(self) -> None:
        levels, self._shared = self.series.levels, dict[bytes, SharedSteps | None]()
        self.contrasts = levels.contrasts(self.rollouts.present)
        self.plain_contrasts = levels.plain_contrasts(self.rollouts.present)
        self.late_contrasts = levels.late_contrasts(self.rollouts.present)
        cells = np.count_nonzero(np.bincount(self.rollouts.cell))
        most = int(np.clip(cells // CELLS_IN_A_WINDOW, FEWEST_WINDOWS, MOST_WINDOWS))
        self.windows = levels.windows(most, self.rollouts.present)

    @cached_property
    def sample(self) -> Rollouts:
        """The responses to a random sample of prompts, which is enough for correlations."""
        prompt = self.rollouts.prompt
        last = np.bincount(prompt).cumsum().searchsorted(SAMPLE_SIZE)
        return self.rollouts.where(prompt <= last)

    @cached_property
    def prompts_recur(self) -> bool:
        """Whether a run's start and end share enough prompts for all contrasts to be paired."""
        cells = Totals.of(self.rollouts, np.zeros(len(self.rollouts)))
        is_ordered = self.series.levels.is_ordered
        return is_ordered and _enough_recur(cells.by_prompt(self.contrasts[0])[0])

    @cached_property
    def prompts_drift(self) -> str | None:
        """The feature that separates the prompts of a run's two halves, if any clearly does."""
        if not self.series.levels.is_ordered:
            return None
        present = self.rollouts.present
        is_later = self.rollouts.level >= present[len(present) // 2]
        prompt, side = np.divmod(np.unique(2 * self.rollouts.prompt + is_later), 2)
        return self.prompt_features().differ_in(prompt, side == 1)

    @cached_property
    def is_cut_off(self) -> Array:
        """Whether the table marks each response as cut off or, if it marks none, it seems so."""
        if self.rollouts.is_marked_cut_off.any():
            return self.rollouts.is_marked_cut_off
        return _seem_cut_off(self.rollouts, self.window_of_level()[self.rollouts.level])

    @cached_property
    def step(self) -> Array:
        """The index of each response's step, in a comparison of runs."""
        assert self.steps
        return np.asarray(self.steps.of_response[self.rollouts.row])

    def shared_steps(self, sides: Sides) -> SharedSteps | None:
        """Return the steps to which a contrast of runs is confined, or None to use all steps.

        Otherwise a run that stopped early would seem to differ from an identical one that went on.
        """
        if not self.steps:
            return None
        if (key := sides.after.tobytes()) not in self._shared:
            self._shared[key] = _shared_steps(self.rollouts.level, self.step, sides)
        return self._shared[key]

    def window_of_level(self, windows: Sequence[Array] = ()) -> Array:
        ends = [each[-1] for each in windows or self.windows]
        return np.searchsorted(ends, np.arange(len(self.series.levels.labels)))

    def trend(self, values: Array, windows: Sequence[Array] = ()) -> pl.DataFrame:
        """Return the mean of the [responses] `values` in each window. Each prompt counts once."""
        return Totals.of(self.rollouts, values).means(self.window_of_level(windows), True)

    def called(self, sides: Sides) -> tuple[str, str]:
        """Name the levels before and after."""
        present, levels = self.rollouts.present, self.series.levels
        before, after = (levels.called(present[each[present]], present) for each in sides)
        return before, after


def _shared_steps(run: Array, step: Array, sides: Sides) -> SharedSteps | None:
    """Find the longest range of steps that the run `after` shares with a run `before`.

    Return None if all runs have about the same steps, or if they follow one another.
    """
    runs, own = np.unique(run), step[sides.after[run]]
    starts, ends = np.array([(step[run == e].min(), step[run == e].max()) for e in runs]).T

    def overlaps(first: int, last: int) -> Array:
        return np.asarray((np.minimum(ends, last) - np.maximum(starts, first) + 1).clip(0))

    if (ends - starts + 1).min() >= LEAST_COVERED * (np.ptp(step) + 1):
        return None
    with_own = overlaps(own.min(), own.max()) * sides.before[runs]
    if with_own[nearest := with_own.argmax()] < 2:
        return None
    first, last = max(own.min(), starts[nearest]), min(own.max(), ends[nearest])
    covering = runs[overlaps(first, last) >= LEAST_COVERED * (last - first + 1)]
    before = sides.before & np.isin(np.arange(len(sides.before)), covering)
    return SharedSteps(Sides(before, sides.after), int(first), int(last))


def _seem_cut_off(rollouts: Rollouts, window: Array) -> Array:
    """Flag the responses that stop in mid-sentence, at about the greatest length in their window.

    `window` is each response's window of levels. Nothing is flagged in a table whose other
    responses often end without punctuation too.
    """
    flags = np.zeros(len(rollouts), bool)
    for number in np.unique(window[rollouts.ends_open]):
        is_open = (window == number) & rollouts.ends_open
        limit = np.median(rollouts.words[is_open])
        is_near = is_open & (np.abs(rollouts.words - limit) <= NEAR_THE_LIMIT * limit)
        is_enough = is_near.sum() >= max(FEWEST_AT_A_LIMIT, LEAST_NEAR * is_open.sum())
        is_greatest = limit * (1 + NEAR_THE_LIMIT) >= np.median(rollouts.words[window == number])
        if is_enough and is_greatest and limit >= FEWEST_WORDS:
            flags |= is_near
    others = rollouts.ends_open[~flags]
    return flags & bool(others.sum() < MOST_OPEN_ELSEWHERE * len(others))
