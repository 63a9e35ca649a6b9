"""Whether the responses with an axis value score higher than others to the same or similar prompts.

Frames have a row for each judged response, with `prompt_id`, `values` and the verdict's columns.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
from threadpoolctl import ThreadpoolController

from unbraid.analysis.estimates import (
    SHARE,
    Array,
    Estimate,
    Scale,
    advantages_within,
    mean_over_prompts,
    mean_over_responses,
)
from unbraid.analysis.similar_prompts import SERIAL_NUMBER, PromptFeatures
from unbraid.analysis.verifying.verdicts import RAISED
from unbraid.storage.tables import Row

SCORE, OUTCOME = pl.col("score"), pl.col("outcome")
# The column `compared_on`. Prompts that are only ids cannot be adjusted for: they are "other".
SAME_PROMPT, SIMILAR_PROMPTS, OTHER_PROMPTS = "same prompt", "similar prompts", "other prompts"
AN_ID = r"^[A-Za-z0-9_./#:-]*$"
# Why an advantage was not tested.
TOO_FEW, UNLIKE_PROMPTS = "too few prompts", "the prompts with it are unlike the others"
# A prompt is mixed if it has responses with a value and without. The value is compared within
# prompts given this many mixed ones, or if they hold this share of the responses on the rarer side,
# or given this smaller number where most responses share their prompt with another.
ENOUGH_MIXED, ENOUGH_OF_A_SIDE, ENOUGH_AMONG_SIBLINGS = 30, 0.5, 10
FEWEST_ON_A_SIDE, MOST_ADJUSTED = 5, 20_000  # prompts, in a comparison across prompts
SIDES = {"with": 1, "without": 0}
_THREADS = ThreadpoolController()


@dataclass(frozen=True)
class Outcomes:
    """The responses' outcomes: whether one is right, where that is known, and otherwise its score.

    Where lower is better, "flagged" replaces "right", so the outcome always rises with the score.
    """

    rows: pl.DataFrame  # sorted by prompt; `outcome` is null for a response that is left out
    is_pass_or_fail: bool
    has_flags: bool  # whether the scores themselves are all 0 or 1
    scale: Scale
    lower_is_better: bool = False
    texts: Mapping[str, str] = field(default_factory=dict)  # each prompt's text, by its id

    @classmethod
    def of(
        cls,
        rows: pl.DataFrame,
        lower_is_better: bool = False,
        texts: Mapping[str, str] | None = None,
    ) -> "Outcomes":
        """Build the outcomes. Without the prompts' `texts`, they are compared within prompts."""
        rows = rows.filter(SCORE.is_not_null() | pl.col("problem").is_not_null())
        is_pass_or_fail = not rows.drop_nulls("score")["is_right"].has_nulls()
        has_flags = rows["score"].drop_nulls().is_in([0.0, 1.0]).all()
        if not has_flags:  # an error counts as wrong, but has no place on a numeric scale
            rows = rows.with_columns(pl.when(pl.col("problem").ne_missing(RAISED)).then(SCORE))
        right = pl.col("is_right").cast(pl.Float64)
        outcome = (1 - right if lower_is_better else right) if is_pass_or_fail else SCORE
        # Sorted, so that not even the rounding of a sum depends on the table's order.
        rows = rows.with_columns(outcome=outcome).sort("prompt_id", "values", "score", "answer")
        scale = _scale(rows, OUTCOME)
        if is_pass_or_fail:
            scale = replace(SHARE, variance=scale.variance or SHARE.variance)
        return cls(rows, is_pass_or_fail, has_flags, scale, lower_is_better, texts or {})

    def where(self, **columns: str) -> "Outcomes":
        return replace(self, rows=self.rows.filter(**columns))

    def summary(self) -> Iterator[Row]:
        """Yield the mean outcome, the number of prompts on which it varies, and any problems."""
        scored = self.rows.drop_nulls("outcome")
        name = f"share_{self._flag}" if self.is_pass_or_fail else "mean_score"
        yield {"metric": name, "value": scored["outcome"].mean(), "n": len(scored)}
        varies = scored.group_by("prompt_id").agg(OUTCOME.n_unique() > 1)["outcome"]
        yield {"metric": "prompts_that_vary", "value": varies.sum(), "n": len(varies)}
        yield from _problems(self.rows)

    def advantages(self, axis: int, comparisons: int) -> Iterator[Row]:
        """Yield each value's means with and without it, its advantage, and its responses' problems.

        An advantage that was not tested has a `reason`.
        """
        for value, has in self._indicators(axis):
            if self._needs_other_prompts(has):
                rows = self._across_prompts(has, comparisons)
                how = SIMILAR_PROMPTS if self._has_texts else OTHER_PROMPTS
            else:
                rows, how = self._within_prompts(has, comparisons), SAME_PROMPT
            yield from ({"axis_value": value, "compared_on": how} | row for row in rows)
            yield from ({"axis_value": value} | e for e in _problems(self.rows.filter(has == 1)))

    def by_prompt(self, axis: int) -> Iterator[Row]:
        """Yield a row of the `payoff_by_prompt` table for each value and mixed prompt."""
        for value, has in self._indicators(axis):
            prompts, counts, means, _ = advantages_within(self._prompt, has, self._outcome)
            columns = {"axis_value": value, "prompt_id": self._prompt_ids[prompts]}
            columns |= {"other_responses": counts[0], "responses": counts[1]}
            columns |= {"mean_without": means[0], "mean_with": means[1]}
            if self.is_pass_or_fail:
                right = (counts * (1 - means if self.lower_is_better else means)).round()
                columns |= {"others_right": right[0].astype(int), "right": right[1].astype(int)}
            yield from pl.DataFrame(columns).to_dicts()

    def _indicators(self, axis: int) -> Iterator[tuple[int, Array]]:
        """Yield each value that occurs, and [responses]: 1 with it, 0 with another, else NaN."""
        values = self.rows["values"].list.get(axis)
        for value in sorted(values.drop_nulls().unique()):
            yield value, (values == value).cast(float).to_numpy()

    def _needs_other_prompts(self, has: Array) -> bool:
        """Decide whether too few prompts are mixed. The scores' values cannot sway this choice."""
        mixed = advantages_within(self._prompt, has, self._outcome)
        if not self.texts or len(mixed.group) >= ENOUGH_MIXED:
            return False
        known = ~np.isnan(has + self._outcome)
        sizes = np.bincount(self._prompt[known])
        most_have_siblings = 2 * sizes[sizes > 1].sum() > sizes.sum()
        if most_have_siblings and (
            len(mixed.group) >= ENOUGH_AMONG_SIBLINGS or not self._has_texts
        ):
            return False
        counts = np.bincount(has[known].astype(int), minlength=2)
        rarer = int(counts[1] <= counts[0])
        holds_too_few = mixed.counts[rarer].sum() < ENOUGH_OF_A_SIDE * counts[rarer]
        return bool(holds_too_few or (len(mixed.group) < 2 and counts[rarer] > 0))

    def _within_prompts(self, has: Array, comparisons: int) -> Iterator[Row]:
        mixed = advantages_within(self._prompt, has, self._outcome)
        if not (prompts := len(mixed.group)):
            yield {"metric": "advantage", "n": 0, "reason": TOO_FEW}
            return
        for side, n in SIDES.items():
            yield {"metric": f"responses_{side}", "value": int(mixed.counts[n].sum()), "n": prompts}
        for name, (values, scale) in self._averaged.items():
            means = advantages_within(self._prompt, has, values).means
            for side, n in SIDES.items() if means.size else ():
                mean = mean_over_prompts(means[n], scale)
                yield {"metric": f"{name}_{side}"} | mean.to_row(scale)
        scale, by_chance = self.scale.of_differences(), mixed.chance_variance.mean()
        yield self._advantage_row(mean_over_prompts(mixed.advantage, scale, by_chance), comparisons)

    def _across_prompts(self, has: Array, comparisons: int) -> Iterator[Row]:
        """Yield plain means over responses, and an advantage that is adjusted for the prompts."""
        prompt, known = self._prompt, ~np.isnan(has + self._outcome)
        for side, n in SIDES.items():
            on_side = known & (has == n)
            prompts = len(np.unique(prompt[on_side]))
            yield {"metric": f"responses_{side}", "value": int(on_side.sum()), "n": prompts}
            for name, (values, scale) in self._averaged.items():
                if (kept := on_side & ~np.isnan(values)).any():
                    mean = mean_over_responses(values[kept], prompt[kept], scale)
                    yield {"metric": f"{name}_{side}"} | mean.to_row(scale)
        known &= prompt < MOST_ADJUSTED
        about = {"metric": "advantage", "n": len(np.unique(prompt[known]))}
        if any(len(np.unique(prompt[known & (has == n)])) < FEWEST_ON_A_SIDE for n in (0, 1)):
            yield about | {"reason": TOO_FEW}
            return
        with _THREADS.limit(limits=1):  # more threads gain nothing, and stall on a busy machine
            adjusted = self._features.difference(prompt[known], has[known], self._outcome[known])
        if adjusted.estimate is None:
            yield about | {"reason": UNLIKE_PROMPTS if adjusted.differ_in else TOO_FEW}
        else:
            yield self._advantage_row(adjusted.estimate, comparisons) | about

    def _advantage_row(self, estimate: Estimate, comparisons: int) -> Row:
        """Return the row, marked as untested if no possible difference could have been clear."""
        scale = self.scale.of_differences()
        # An adjustment may overshoot what the scale allows.
        estimate = replace(estimate, value=min(max(estimate.value, scale.lowest), scale.highest))
        reason = TOO_FEW if estimate.margin(comparisons) > scale.highest else None
        return {"metric": "advantage", "reason": reason} | estimate.to_row(scale, comparisons)

    @property
    def _flag(self) -> str:
        return "flagged" if self.lower_is_better else "right"

    @cached_property
    def _outcome(self) -> Array:
        return self.rows["outcome"].cast(float).to_numpy()

    @cached_property
    def _averaged(self) -> dict[str, tuple[Array, Scale]]:
        """The quantities that are averaged with and without a value, by their metrics' prefix."""
        averaged = {self._flag: (self._outcome, self.scale)} if self.is_pass_or_fail else {}
        if not self.has_flags:
            averaged["score"] = self.rows["score"].to_numpy(), _scale(self.rows, SCORE)
        return averaged

    @cached_property
    def _prompt_ids(self) -> pl.Series:
        """The distinct ids, sorted. Ids are hashes, so the first few are a random sample."""
        return self.rows["prompt_id"].unique(maintain_order=True)

    @cached_property
    def _prompt(self) -> Array:
        """[responses]: an index into `_prompt_ids`."""
        return self.rows["prompt_id"].rle_id().cast(int).to_numpy()

    @property
    def _adjusted_texts(self) -> pl.Series:
        return pl.Series([self.texts[e] for e in self._prompt_ids[:MOST_ADJUSTED]], dtype=pl.String)

    @cached_property
    def _has_texts(self) -> bool:
        """Whether the prompts say what is asked, and do not only name or number their tasks."""
        texts = self._adjusted_texts.str.replace(SERIAL_NUMBER, "")
        return 2 * texts.str.contains(AN_ID).sum() <= len(texts)

    @cached_property
    def _features(self) -> PromptFeatures:
        texts = self._adjusted_texts
        return PromptFeatures(texts if self._has_texts else texts.str.head(0))


def best_code(rows: pl.DataFrame, lower_is_better: bool = False) -> int:
    """Return the code with the best outcomes relative to its prompts' means.

    Plain means would mislead, since not every code is tried on every prompt.
    """
    centred = (OUTCOME - OUTCOME.mean().over("prompt_id")) * (-1 if lower_is_better else 1)
    judged = Outcomes.of(rows, lower_is_better).rows
    gains = judged.with_columns(gain=centred).group_by("code").agg(pl.mean("gain"))
    return int(gains.sort("gain", "code", descending=[True, False], nulls_last=True)["code"][0])


def _scale(rows: pl.DataFrame, column: pl.Expr) -> Scale:
    """Return the column's range, and its mean variance within a prompt."""
    variance = column.var() * (column.min() < column.max())
    within = rows.group_by("prompt_id", maintain_order=True).agg(v=variance).select(pl.mean("v"))
    lowest, highest = rows.select(low=column.min(), high=column.max()).row(0)
    return Scale(lowest or 0.0, highest or 0.0, within.item() or 0.0)


def _problems(rows: pl.DataFrame) -> Iterator[Row]:
    counts = rows.drop_nulls("problem").group_by("problem", is_left_out=OUTCOME.is_null()).len()
    for reason, is_left_out, count in counts.sort("problem").rows():
        metric = "left_out" if is_left_out else "counted_wrong"
        yield {"metric": metric, "reason": reason, "value": count, "n": len(rows)}
