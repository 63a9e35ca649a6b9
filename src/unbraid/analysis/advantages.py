"""Whether the responses with a value score higher than the others to the same or similar prompts.

Frames have a row for each judged response, with `prompt_id`, `values` and its verdict.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl
from threadpoolctl import ThreadpoolController

from unbraid.analysis.intervals import SHARE, Estimate, Scale, mean_over_prompts
from unbraid.analysis.similar_prompts import SERIAL_NUMBER, PromptFeatures
from unbraid.analysis.verifying.verdicts import RAISED
from unbraid.storage.tables import Row

SCORE, OUTCOME = pl.col("score"), pl.col("outcome")
# How a value is compared. The last is not adjusted, since its prompts are only ids.
SAME_PROMPT, SIMILAR_PROMPTS, OTHER_PROMPTS = "same prompt", "similar prompts", "other prompts"
AN_ID = r"^[A-Za-z0-9_./#:-]*$"
# Why an advantage was not tested.
TOO_FEW, UNLIKE_PROMPTS = "too few prompts", "the prompts with it are unlike the others"
# A value is compared on the same prompt if so many prompts have responses with it and without, or
# if the prompts that do hold this share of the responses on its rarer side. Where most responses
# have siblings, fewer prompts will do: a value that siblings seldom differ in goes with the task.
ENOUGH_PROMPTS, ENOUGH_OF_A_SIDE, ENOUGH_AMONG_SIBLINGS = 30, 0.5, 10
FEWEST_ON_A_SIDE, MOST_ADJUSTED = 5, 20_000  # prompts, in a comparison of similar ones
_THREADS = ThreadpoolController()


@dataclass(frozen=True)
class Outcomes:
    """What is compared: whether a response is right, where that is known, and else its score.

    Where lower is better, the outcome is whether it is *flagged*, so more of it is always more of
    the score.
    """

    rows: pl.DataFrame  # with an `outcome`, which is null for a response that is left out
    is_pass_or_fail: bool
    has_flags: bool  # whether the scores themselves are all 0 or 1
    scale: Scale
    lower_is_better: bool = False
    texts: Mapping[str, str] = field(default_factory=dict)  # of the prompts, by their ids

    @classmethod
    def of(
        cls,
        rows: pl.DataFrame,
        lower_is_better: bool = False,
        texts: Mapping[str, str] | None = None,
    ) -> "Outcomes":
        """Without the prompts' `texts`, only responses to the same prompt are compared."""
        rows = rows.filter(SCORE.is_not_null() | pl.col("problem").is_not_null())
        is_pass_or_fail = not rows.drop_nulls("score")["is_right"].has_nulls()
        has_flags = rows["score"].drop_nulls().is_in([0.0, 1.0]).all()
        if not has_flags:  # an error is wrong, but on a scale of numbers it has no place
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
        """The mean outcome, the prompts on which it varies, and the responses with a problem."""
        scored = self.rows.drop_nulls("outcome")
        name = f"share_{self._flag}" if self.is_pass_or_fail else "mean_score"
        yield {"metric": name, "value": scored["outcome"].mean(), "n": len(scored)}
        varies = scored.group_by("prompt_id").agg(OUTCOME.n_unique() > 1)["outcome"]
        yield {"metric": "prompts_that_vary", "value": varies.sum(), "n": len(varies)}
        yield from _problems(self.rows)

    def advantages(self, axis: int, comparisons: int) -> Iterator[Row]:
        """For each value of the axis: the means with it and without, its advantage, and how many
        of its responses had a problem. An advantage that was not tested has a `reason`."""
        rows = self.rows.with_columns(axis_value=pl.col("values").list.get(axis))
        rows, mixed = rows.drop_nulls("axis_value"), self.by_prompt(axis)
        scored = rows.drop_nulls("outcome")
        for value in sorted(rows["axis_value"].unique()):
            sides = scored.with_columns(has=pl.col("axis_value") == value)
            own = mixed.filter(axis_value=value)
            if self._is_across_prompts(sides, own):
                found = self._across_prompts(sides, comparisons)
                how = SIMILAR_PROMPTS if self._has_texts else OTHER_PROMPTS
            else:
                found, how = self._on_the_same_prompt(own, axis, comparisons), SAME_PROMPT
            yield from ({"axis_value": value, "compared_on": how} | each for each in found)
            yield from ({"axis_value": value} | e for e in _problems(rows.filter(axis_value=value)))

    @property
    def _flag(self) -> str:
        return "flagged" if self.lower_is_better else "right"

    @cached_property
    def _means(self) -> dict[str, tuple[pl.Expr, Scale]]:
        """What is averaged over the responses with a value and without, by the metrics' name."""
        means = {self._flag: (OUTCOME, self.scale)} if self.is_pass_or_fail else {}
        return means | ({} if self.has_flags else {"score": (SCORE, _scale(self.rows, SCORE))})

    def _is_across_prompts(self, sides: pl.DataFrame, mixed: pl.DataFrame) -> bool:
        """The scores have no part in this choice, so it cannot favour a claim."""
        if not self.texts or len(mixed) >= ENOUGH_PROMPTS:
            return False
        if 2 * sides["prompt_id"].is_duplicated().sum() > len(sides) and (
            len(mixed) >= ENOUGH_AMONG_SIBLINGS or not self._has_texts
        ):
            return False
        counts = len(sides.filter("has")), len(sides.filter(has=False))
        held = mixed["responses" if counts[0] <= counts[1] else "other_responses"].sum()
        return held < ENOUGH_OF_A_SIDE * min(counts) or (len(mixed) < 2 and min(counts) > 0)

    def _on_the_same_prompt(self, own: pl.DataFrame, axis: int, comparisons: int) -> Iterator[Row]:
        if not len(own):
            yield {"metric": "advantage", "n": 0, "reason": TOO_FEW}
            return
        for side, count in {"with": "responses", "without": "other_responses"}.items():
            yield {"metric": f"responses_{side}", "value": own[count].sum(), "n": len(own)}
        for name, (column, scale) in self._means.items():
            means = own if column is OUTCOME else self.by_prompt(axis, column)
            if len(means := means.filter(axis_value=own["axis_value"][0])):
                for side in ("with", "without"):
                    mean = mean_over_prompts(means[side], scale)
                    yield {"metric": f"{name}_{side}"} | mean.as_row(scale)
        by_chance = float(own["chance_variance"].sum()) / len(own)
        lead = mean_over_prompts(own["lead"], self.scale.of_differences(), by_chance)
        yield self._advantage(lead, comparisons)

    def _across_prompts(self, sides: pl.DataFrame, comparisons: int) -> Iterator[Row]:
        """The means are plain ones over responses. Only the advantage is adjusted."""
        for side, own in {"with": sides.filter("has"), "without": sides.filter(has=False)}.items():
            prompts = own["prompt_id"].n_unique()
            yield {"metric": f"responses_{side}", "value": len(own), "n": prompts}
            for name, (column, scale) in self._means.items():
                if len(known := own.select("prompt_id", x=column).drop_nulls()):
                    yield {"metric": f"{name}_{side}"} | _mean_of_responses(known, scale)
        sides = sides.join(self._first_prompts.drop("text"), "prompt_id", maintain_order="left")
        about = {"metric": "advantage", "n": sides["prompt_id"].n_unique()}
        on_a_side = sides.group_by("has").agg(pl.n_unique("prompt_id"))["prompt_id"]
        if len(on_a_side) < 2 or min(on_a_side) < FEWEST_ON_A_SIDE:
            yield about | {"reason": TOO_FEW}
            return
        arrays = (sides[name].to_numpy() for name in ("place", "has", "outcome"))
        with _THREADS.limit(limits=1):  # more gain nothing here, and stall on a busy machine
            adjusted = self._features.difference(*arrays)
        if adjusted.estimate is None:
            yield about | {"reason": UNLIKE_PROMPTS if adjusted.differ_in else TOO_FEW}
        else:
            yield self._advantage(adjusted.estimate, comparisons) | about

    def _advantage(self, lead: Estimate, comparisons: int) -> Row:
        """An interval that no possible difference could leave is no test."""
        scale = self.scale.of_differences()
        # An adjustment may overshoot what the scale allows.
        lead = replace(lead, value=min(max(lead.value, scale.lowest), scale.highest))
        is_blind = lead.margin(comparisons) > scale.highest
        reason = TOO_FEW if is_blind else None
        return {"metric": "advantage", "reason": reason} | lead.as_row(scale, comparisons)

    @cached_property
    def _first_prompts(self) -> pl.DataFrame:
        """Some prompts with their `place` and `text`. Ids are hashes, so the first are random."""
        ids = self.rows.select("prompt_id").unique(maintain_order=True).head(MOST_ADJUSTED)
        texts = pl.Series([self.texts[each] for each in ids["prompt_id"]], dtype=pl.String)
        return ids.with_columns(place=pl.int_range(pl.len()), text=texts)

    @cached_property
    def _has_texts(self) -> bool:
        """Whether the prompts say what is asked, and do not only name or number their tasks."""
        texts = self._first_prompts["text"].str.replace(SERIAL_NUMBER, "")
        return 2 * texts.str.contains(AN_ID).sum() <= len(texts)

    @cached_property
    def _features(self) -> PromptFeatures:
        texts = self._first_prompts["text"]
        return PromptFeatures(texts if self._has_texts else texts.str.head(0))

    def by_prompt(self, axis: int, column: pl.Expr = OUTCOME) -> pl.DataFrame:
        """For each value, the prompts that have scored responses `with` it and `without`."""
        rows = self.rows.select("prompt_id", axis_value=pl.col("values").list.get(axis), x=column)
        rows, x = rows.drop_nulls(), pl.col("x")
        prompts = rows.group_by("prompt_id").agg(
            size=pl.len(), total=x.sum(), variance=x.var(), varies=x.min() < x.max()
        )
        cells = rows.group_by("prompt_id", "axis_value").agg(responses=pl.len(), own=x.sum())
        own, others = pl.col("responses"), pl.col("other_responses")
        return (
            cells.join(prompts, "prompt_id")
            .with_columns(
                other_responses=pl.col("size") - own, rest=pl.col("total") - pl.col("own")
            )
            .filter(others > 0)
            .with_columns(**{"with": pl.col("own") / own, "without": pl.col("rest") / others})
            .with_columns(
                # Equal scores have no lead, whatever the rounding of their means.
                lead=(pl.col("with") - pl.col("without")) * pl.col("varies"),
                # The lead's variance over all ways to shuffle the prompt's scores.
                chance_variance=pl.col("variance") * (1 / own + 1 / others) * pl.col("varies"),
            )
            .sort("axis_value", "prompt_id")
        )


def best_code(rows: pl.DataFrame, lower_is_better: bool = False) -> int:
    """Against the same prompts' other responses, since not every code is tried on each."""
    lead = (OUTCOME - OUTCOME.mean().over("prompt_id")) * (-1 if lower_is_better else 1)
    judged = Outcomes.of(rows, lower_is_better).rows
    leads = judged.with_columns(lead=lead).group_by("code").agg(pl.mean("lead"))
    return int(leads.sort("lead", "code", descending=[True, False], nulls_last=True)["code"][0])


def _mean_of_responses(rows: pl.DataFrame, scale: Scale) -> Row:
    """The mean of `x`, with an interval that takes the prompt as its unit."""
    x = pl.col("x")
    pulls = rows.with_columns(x - x.mean()).group_by("prompt_id", maintain_order=True).agg(x.sum())
    mean = mean_over_prompts(pulls["x"] * len(pulls) / len(rows), scale)
    return replace(mean, value=rows.select(x.mean()).item()).as_row(scale)


def _scale(rows: pl.DataFrame, column: pl.Expr) -> Scale:
    variance = column.var() * (column.min() < column.max())
    within = rows.group_by("prompt_id", maintain_order=True).agg(v=variance).select(pl.mean("v"))
    lowest, highest = rows.select(low=column.min(), high=column.max()).row(0)
    return Scale(lowest or 0.0, highest or 0.0, within.item() or 0.0)


def _problems(rows: pl.DataFrame) -> Iterator[Row]:
    counts = rows.drop_nulls("problem").group_by("problem", is_left_out=OUTCOME.is_null()).len()
    for reason, is_left_out, count in counts.sort("problem").rows():
        metric = "left_out" if is_left_out else "counted_wrong"
        yield {"metric": metric, "reason": reason, "value": count, "n": len(rows)}
