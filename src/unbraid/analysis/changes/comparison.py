"""One comparison of levels: the responses that take part, and the contrasts that are tried."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from unbraid.analysis.changes.cut_off import seem_cut_off
from unbraid.analysis.changes.estimates import Totals, enough_recur
from unbraid.analysis.changes.rollouts import Rollouts, Trait
from unbraid.analysis.changes.shared_steps import SharedSteps, shared_steps
from unbraid.analysis.similar_prompts import PromptFeatures
from unbraid.axes.features import Array
from unbraid.reading.levels import Levels, Series, Sides

FEWEST_WINDOWS, MOST_WINDOWS, CELLS_IN_A_WINDOW = 5, 20, 10  # of a trend
SAMPLE_SIZE = 50_000


@dataclass(eq=False)
class Comparison:
    """One series, in one group of prompts."""

    group: str
    series: Series
    rollouts: Rollouts
    traits: Sequence[Trait]
    prompt_features: Callable[[], PromptFeatures]  # made only if prompts differ between levels
    steps: Levels | None = None  # if the levels are runs: the steps that those went through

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
        """The responses to enough prompts to tell how two things go together."""
        prompt = self.rollouts.prompt
        last = np.bincount(prompt).cumsum().searchsorted(SAMPLE_SIZE)
        return self.rollouts.where(prompt <= last)

    @cached_property
    def prompts_recur(self) -> bool:
        """Whether a run's start and end share enough prompts for only shared ones to be used."""
        cells = Totals.of(self.rollouts, np.zeros(len(self.rollouts)))
        is_ordered = self.series.levels.is_ordered
        return is_ordered and enough_recur(cells.by_prompt(self.contrasts[0])[0])

    @cached_property
    def prompts_drift(self) -> str | None:
        """What tells the prompts of a run's later half from the earlier ones, if anything does."""
        if not self.series.levels.is_ordered:
            return None
        present = self.rollouts.present
        is_later = self.rollouts.level >= present[len(present) // 2]
        prompt, side = np.divmod(np.unique(2 * self.rollouts.prompt + is_later), 2)
        return self.prompt_features().differ_in(prompt, side == 1)

    @cached_property
    def is_cut_off(self) -> Array:
        """For each response: whether the table marks it as cut off or, if none is, it seems so."""
        if self.rollouts.is_marked_cut_off.any():
            return self.rollouts.is_marked_cut_off
        return seem_cut_off(self.rollouts, self.window_of_level()[self.rollouts.level])

    @cached_property
    def step(self) -> Array:
        """For each response of a comparison of runs, the place of its step."""
        assert self.steps
        return np.asarray(self.steps.of_response[self.rollouts.row])

    def shared_steps(self, sides: Sides) -> SharedSteps | None:
        """The steps to which a contrast of runs must be confined, if it must."""
        if not self.steps:
            return None
        if (key := sides.after.tobytes()) not in self._shared:
            self._shared[key] = shared_steps(self.rollouts.level, self.step, sides)
        return self._shared[key]

    def window_of_level(self, windows: Sequence[Array] = ()) -> Array:
        ends = [each[-1] for each in windows or self.windows]
        return np.searchsorted(ends, np.arange(len(self.series.levels.labels)))

    def trend(self, values: Array, windows: Sequence[Array] = ()) -> pl.DataFrame:
        """The mean of a value for each response in each window. Each prompt counts once."""
        return Totals.of(self.rollouts, values).means(self.window_of_level(windows), True)

    def called(self, sides: Sides) -> tuple[str, str]:
        """The levels before and after, in words."""
        present, levels = self.rollouts.present, self.series.levels
        before, after = (levels.called(present[each[present]], present) for each in sides)
        return before, after
