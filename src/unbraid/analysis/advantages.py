"""Whether the responses with a value score higher than the same prompts' others.

Frames have a row for each judged response, with `prompt_id`, `values` and its verdict.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from unbraid.analysis.intervals import SHARE, Scale, mean_with_interval
from unbraid.analysis.verifying.verdicts import RAISED
from unbraid.storage.tables import Row

SCORE, OUTCOME = pl.col("score"), pl.col("outcome")


@dataclass(frozen=True)
class Outcomes:
    """What is compared: whether a response is right, where that is known, and else its score."""

    rows: pl.DataFrame  # with an `outcome`, which is null for a response that is left out
    is_pass_or_fail: bool
    has_flags: bool  # whether the scores themselves are all 0 or 1
    scale: Scale

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "Outcomes":
        rows = rows.filter(SCORE.is_not_null() | pl.col("problem").is_not_null())
        is_pass_or_fail = not rows.drop_nulls("score")["is_right"].has_nulls()
        has_flags = rows["score"].drop_nulls().is_in([0.0, 1.0]).all()
        if not has_flags:  # an error is wrong, but on a scale of numbers it has no place
            rows = rows.with_columns(pl.when(pl.col("problem").ne_missing(RAISED)).then(SCORE))
        outcome = pl.col("is_right").cast(pl.Float64) if is_pass_or_fail else SCORE
        # Sorted, so that not even the rounding of a sum depends on the table's order.
        rows = rows.with_columns(outcome=outcome).sort("prompt_id", "values", "score", "answer")
        scale = _scale(rows, OUTCOME)
        if is_pass_or_fail:
            scale = replace(SHARE, variance=scale.variance or SHARE.variance)
        return cls(rows, is_pass_or_fail, has_flags, scale)

    def where(self, **columns: str) -> "Outcomes":
        return replace(self, rows=self.rows.filter(**columns))

    def summary(self) -> Iterator[Row]:
        """The mean outcome, the prompts on which it varies, and the responses with a problem."""
        scored = self.rows.drop_nulls("outcome")
        name = "share_right" if self.is_pass_or_fail else "mean_score"
        yield {"metric": name, "value": scored["outcome"].mean(), "n": len(scored)}
        varies = scored.group_by("prompt_id").agg(OUTCOME.n_unique() > 1)["outcome"]
        yield {"metric": "prompts_that_vary", "value": varies.sum(), "n": len(varies)}
        yield from _problems(self.rows)

    def advantages(self, axis: int, comparisons: int) -> Iterator[Row]:
        """For each value of the axis: the means with it and without, their difference, and how many
        of its responses had a problem."""
        means = {"right": (OUTCOME, self.scale)} if self.is_pass_or_fail else {}
        means |= {} if self.has_flags else {"score": (SCORE, _scale(self.rows, SCORE))}
        for name, (column, scale) in means.items():
            for own in self.by_prompt(axis, column).partition_by("axis_value"):
                for side in ("with", "without"):
                    about = {"axis_value": own["axis_value"][0], "metric": f"{name}_{side}"}
                    yield about | mean_with_interval(own[side], scale)
        for own in self.by_prompt(axis).partition_by("axis_value"):
            lead, by_chance = own["lead"], float(own["chance_variance"].sum()) / len(own)
            estimate = mean_with_interval(lead, self.scale.of_differences(), comparisons, by_chance)
            yield {"axis_value": own["axis_value"][0], "metric": "advantage"} | estimate
        rows = self.rows.with_columns(axis_value=pl.col("values").list.get(axis))
        for own in rows.drop_nulls("axis_value").sort("axis_value").partition_by("axis_value"):
            yield from ({"axis_value": own["axis_value"][0]} | each for each in _problems(own))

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


def best_code(rows: pl.DataFrame) -> int:
    """Against the same prompts' other responses, since not every code is tried on each."""
    lead = OUTCOME - OUTCOME.mean().over("prompt_id")
    leads = Outcomes.of(rows).rows.with_columns(lead=lead).group_by("code").agg(pl.mean("lead"))
    return int(leads.sort("lead", "code", descending=[True, False], nulls_last=True)["code"][0])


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
