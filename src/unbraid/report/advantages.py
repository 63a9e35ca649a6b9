"""One score's table of advantages in one group, and the sentences that sum it up."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from unbraid.axes.strategies import NamedAxis
from unbraid.storage.tables import Row

PROMPTS_SHOWN = 3


@dataclass(frozen=True)
class Value:
    numbers: tuple[int, int]  # of its axis, and its own
    axis: str
    name: str
    metrics: dict[str, Row]
    left_out: list[Row]  # a count for each reason
    counted_wrong: list[Row]
    wins: list[Row]  # the held-out prompts on which it leads most

    @property
    def is_clearly_ahead(self) -> bool:
        return "advantage" in self.metrics and bool(self.metrics["advantage"]["low"] > 0)

    @property
    def is_clearly_behind(self) -> bool:
        return "advantage" in self.metrics and bool(self.metrics["advantage"]["high"] < 0)

    @property
    def distance(self) -> float:
        return float(abs(self.metrics["advantage"]["value"]))

    @property
    def full_name(self) -> str:
        """An automatic name that quotes its markers says by itself what is meant."""
        _, quote, quoted = self.name.partition("“")
        is_plain = self.name == self.axis or (quote and quote + quoted in self.axis)
        return self.name if is_plain else f"{self.axis}: {self.name}"


@dataclass(frozen=True)
class ScoreTable:
    score: str  # its column's name
    threshold: float | None
    totals: list[Row]  # the rows that are about no axis
    values: list[Value]

    @property
    def is_pass_or_fail(self) -> bool:
        return bool(self._totals("share_right"))

    @property
    def left_out(self) -> int:
        return int(sum(row["value"] for row in self._totals("left_out")))

    @property
    def makes_a_claim(self) -> bool:
        return any(each.is_clearly_ahead or each.is_clearly_behind for each in self.values)

    @property
    def overview(self) -> str:
        """How the responses scored, and how many had no score."""
        (mean,) = self._totals("share_right") or self._totals("mean_score")
        if not mean["n"]:
            said = f"No response has a score under {self.score}."
        elif not self.is_pass_or_fail:
            value = self.written(mean["value"])
            said = f"The mean {self.score} of {mean['n']:,} responses is {value}."
        else:
            passing = "right" if self.score == "score" else f"right, by {self.score}"
            if self.threshold is not None:
                passing = f"right, with a {self.score} of {self.threshold:g} or more"
            said = f"Of {mean['n']:,} responses, {mean['value']:.1%} are {passing}."
        for metric, fate in {"left_out": "Left out", "counted_wrong": "Counted as wrong"}.items():
            if counts := [f"{e['value']:,.0f} ({e['reason']})" for e in self._totals(metric)]:
                said += f" {fate}: {', '.join(counts)}."
        return said

    @property
    def verdict(self) -> str:
        """What can be claimed. With no axes, that is nothing."""
        if not self.values:
            return ""
        if not self._totals("prompts_that_vary")[0]["value"]:
            return "No two responses to one prompt differ in that, so no strategy can be ahead."
        clear = [each for each in self.values if each.is_clearly_ahead or each.is_clearly_behind]
        if self.is_pass_or_fail:
            better, worse, unit = "is right more often", "is right less often", " points"
        else:
            better, worse, unit = f"has a higher {self.score}", f"has a lower {self.score}", ""
        if not clear:
            how = "is clearly right more often" if self.is_pass_or_fail else "clearly scores better"
            return f"On the same prompt, no strategy {how} than the others."
        # The two values of one axis mirror each other, and then the one ahead is named.
        best = max(clear, key=lambda each: each.distance * (1 + 1e-6 * each.is_clearly_ahead))
        row = best.metrics["advantage"]
        value, low, high = (self.written(row[each], True) for each in ("value", "low", "high"))
        how = better if best.is_clearly_ahead else worse
        # A name such as "uses a tool" would else read as a part of the sentence.
        is_bare = best.name == best.axis and not best.name.startswith("“")
        name = f"“{best.name}”" if is_bare else best.full_name
        return (
            f"On the same prompt, the value {name} {how} than the rest, "
            f"by {value}{unit} ({low} to {high}, on {row['n']:,} prompts)."
        )

    def of_value(self, axis: int, value: int) -> Value | None:
        return next((each for each in self.values if each.numbers == (axis, value)), None)

    def written(self, number: float, signed: bool = False) -> str:
        """In points of a share or else, to three digits or more, in the score's own units."""
        if self.is_pass_or_fail:
            return f"{100 * number:+z.1f}"
        digits = max(3, len(f"{abs(number):.0f}"))
        return np.format_float_positional(
            number + 0.0, digits, fractional=False, trim="-", sign=signed
        )

    def _totals(self, metric: str) -> list[Row]:
        return [row for row in self.totals if row["metric"] == metric]


def score_table(
    rows: pl.DataFrame,
    by_prompt: pl.DataFrame,
    axes: Sequence[NamedAxis],
    hidden: Collection[tuple[int, int]],
    threshold: float | None,
) -> ScoreTable:
    """`rows` are those of the payoff table for one group, score and set of prompts."""
    score, values = rows["score"][0], []
    for axis in axes:
        for number, name in enumerate(axis["values"]):
            if (numbers := (axis["number"], number)) in hidden:
                continue
            own = rows.filter(axis=axis["number"], axis_value=number)
            metrics = {row["metric"]: row for row in own.to_dicts()}
            left_out, wrong = (
                own.filter(metric=e).to_dicts() for e in ("left_out", "counted_wrong")
            )
            wins = _wins(by_prompt.filter(score=score, axis=axis["number"], axis_value=number))
            names = axis["name"], name or str(number)
            values.append(Value(numbers, *names, metrics, left_out, wrong, wins))
    return ScoreTable(score, threshold, rows.filter(pl.col("axis").is_null()).to_dicts(), values)


def _wins(by_prompt: pl.DataFrame) -> list[Row]:
    lead = pl.col("mean_with") - pl.col("mean_without")
    # In standard errors, so that a lone response does not come first.
    weight = (1 / pl.col("responses") + 1 / pl.col("other_responses")) ** -0.5
    return (
        by_prompt.filter(lead > 0).sort(-lead * weight, "prompt_id").head(PROMPTS_SHOWN).to_dicts()
    )
