"""One score's table of advantages in one group, and the sentences that sum it up."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from unbraid.analysis.advantages import OTHER_PROMPTS, SAME_PROMPT, SIMILAR_PROMPTS, TOO_FEW
from unbraid.analysis.payoff import FOLLOWS_A_REPLY, WITHHELD
from unbraid.axes.strategies import NamedAxis
from unbraid.report.contents import Said
from unbraid.storage.tables import Row

PROMPTS_SHOWN, CLAIMS_SHOWN = 3, 3
OPENINGS = {
    SAME_PROMPT: "on the same prompt",
    SIMILAR_PROMPTS: "among similar prompts",
    OTHER_PROMPTS: "across prompts, which may differ in difficulty",
}
EXPLANATIONS = {
    SIMILAR_PROMPTS: "Too few prompts have responses both with the value and without, so similar "
    "prompts were compared. That adjusts only for what a prompt's text shows.",
    OTHER_PROMPTS: "The prompts are only ids, so nothing could be adjusted for. Name the tasks' "
    "text with --prompt-column.",
}


@dataclass(frozen=True)
class Value:
    numbers: tuple[int, int]  # the axis's number and the value's
    axis: str
    name: str
    metrics: dict[str, Row]
    left_out: list[Row]  # a count for each reason
    counted_wrong: list[Row]
    wins: list[Row]  # the held-out prompts on which the value's advantage is largest
    lower_is_better: bool

    @property
    def advantage(self) -> Row:
        """The advantage's row, with the score's own sign. Every sentence rests on this row."""
        return self.metrics.get("advantage", {"reason": TOO_FEW, "n": 0})

    @property
    def reason(self) -> str | None:
        """Why the advantage was not tested, or is withheld."""
        return self.advantage.get("reason")

    @property
    def is_withheld(self) -> bool:
        return (self.reason or "").startswith(WITHHELD)

    @property
    def compared_on(self) -> str:
        return self.advantage.get("compared_on") or SAME_PROMPT

    @property
    def is_clear(self) -> bool:
        return not self.reason and bool(self.advantage["low"] > 0 or self.advantage["high"] < 0)

    @property
    def is_clearly_ahead(self) -> bool:
        return self.is_clear and (self.advantage["value"] > 0) != self.lower_is_better

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """A sort key: clear advantages first and untested ones last, each by size."""
        # The two values of one axis mirror each other, and then the one ahead comes first.
        size = 0 if self.reason else abs(self.advantage["value"])
        return not self.is_clear, bool(self.reason), -size * (1 + 1e-6 * self.is_clearly_ahead)

    @property
    def full_name(self) -> str:
        """The value's name, after its axis's unless it is clear without that."""
        _, quote, quoted = self.name.partition("“")
        is_plain = self.name == self.axis or (quote and quote + quoted in self.axis)
        return self.name if is_plain else f"{self.axis}: {self.name}"

    @property
    def is_none_of_these(self) -> bool:
        """Whether the value is that a response meets none of its axis's several rules."""
        return self.name.startswith("none of")

    @property
    def in_a_sentence(self) -> str:
        """The name, quoted if it could be read as part of a sentence, as "uses a tool" could."""
        if self.is_none_of_these:
            return f"“{self.name}” (on the axis {self.axis})"
        is_bare = self.name == self.axis and not self.name.startswith("“")
        return f"“{self.name}”" if is_bare else self.full_name


@dataclass(frozen=True)
class ScoreTable:
    score: str  # the score column's name
    threshold: float | None
    lower_is_better: bool
    totals: list[Row]  # the rows that belong to no axis
    values: list[Value]  # sorted by `rank`

    @property
    def mean(self) -> str:
        """The prefix of the metrics that hold means: `right`, `flagged` or `score`."""
        return next((e for e in ("right", "flagged") if self._totals(f"share_{e}")), "score")

    @property
    def is_pass_or_fail(self) -> bool:
        return self.mean != "score"

    @property
    def left_out(self) -> int:
        return int(sum(row["value"] for row in self._totals("left_out")))

    @property
    def tested(self) -> list[Value]:
        return [each for each in self.values if not each.reason]

    @property
    def overview(self) -> str:
        """Sentences on how the responses scored, and how many had no score."""
        (mean,) = self._totals(f"share_{self.mean}") or self._totals("mean_score")
        if not mean["n"]:
            text = f"No response has a score under {self.score}."
        elif not self.is_pass_or_fail:
            value = self.formatted(mean["value"]) + ", and lower is better" * self.lower_is_better
            text = f"The mean {self.score} of {mean['n']:,} responses is {value}."
        else:
            how = self.mean if self.score == "score" else f"{self.mean}, by {self.score}"
            if self.threshold is not None:
                limit = "above {:g}" if self.lower_is_better else "of {:g} or more"
                how = f"{self.mean}, with a {self.score} {limit.format(self.threshold)}"
            how += ", and fewer is better" * self.lower_is_better
            text = f"Of {mean['n']:,} responses, {mean['value']:.1%} are {how}."
        for metric, fate in {"left_out": "Left out", "counted_wrong": "Counted as wrong"}.items():
            if counts := [f"{e['value']:,.0f} ({e['reason']})" for e in self._totals(metric)]:
                text += f" {fate}: {', '.join(counts)}."
        return text

    @property
    def claims(self) -> list[str]:
        """A sentence on each of the first few axes that have a clear advantage."""
        return [str(self.claim(each)) for each in self.leading]

    @property
    def sentences(self) -> list[str]:
        """The claims, and sentences on what could not be tested. Without axes there are none."""
        ways = {each.compared_on for each in self.leading or self.tested}
        explained = [text for way, text in EXPLANATIONS.items() if way in ways]
        verdicts = self.claims or self._no_claim_sentences()
        return [*verdicts, *explained, *self._untested_sentences()]

    @property
    def smallest_detectable(self) -> str:
        """How large an advantage had to be to count as clear, as a range over the values."""
        margins = [margin_of(each.advantage) for each in self.tested]
        least, most = (self.formatted(e, signed=False) for e in (min(margins), max(margins)))
        sizes = least if least == most else f"{least} to {most}"
        return sizes + self._unit + ", depending on the value" * (least != most)

    def of_value(self, axis: int, value: int) -> Value | None:
        return next((each for each in self.values if each.numbers == (axis, value)), None)

    def in_brief(self, value: Value | None) -> str:
        """Describe a value's advantage in a few words, for a list of axes."""
        if not value or value.reason:
            return "withheld" if value and value.is_withheld else "not tested"
        row = value.advantage
        prompts = f"{row['n']:,} {'similar ' * (value.compared_on == SIMILAR_PROMPTS)}prompts"
        if value.is_clear:
            return f"{self.formatted(row['value'], True)}{self._unit} on {prompts}"
        return f"not clear: ±{self.formatted(margin_of(row))}{self._unit} on {prompts}"

    def formatted(self, number: float, signed: bool = False) -> str:
        """Format a share in percentage points, or a score with at least three digits."""
        if self.is_pass_or_fail:
            return f"{100 * number:{'+' * signed}z.1f}"
        digits = max(3, len(f"{abs(number):.0f}"))
        return np.format_float_positional(
            number + 0.0, digits, fractional=False, trim="-", sign=signed
        )

    @property
    def _unit(self) -> str:
        return " points" * self.is_pass_or_fail

    @property
    def leading(self) -> list[Value]:
        """The first few values with a clear advantage, each of another axis."""
        return _one_of_each_axis(each for each in self.values if each.is_clear)[:CLAIMS_SHOWN]

    def _untested_sentences(self) -> Iterator[str]:
        """Yield sentences on the axes that follow a reply, and on those that were not tested."""
        tested = {each.numbers[0] for each in self.tested}
        others = _one_of_each_axis(e for e in self.values if e.numbers[0] not in tested)
        if reactions := [e for e in others if (e.reason or "").startswith(FOLLOWS_A_REPLY)]:
            ((reason, _),) = Counter(each.reason for each in reactions).most_common(1)
            first = next(each for each in reactions if each.reason == reason)
            text = f"No advantage is given for {first.in_a_sentence}: {_why_none_is_given(first)}."
            if more := [str(each.numbers[0]) for each in reactions if each is not first]:
                axes = "Axes {} follow replies" if more[1:] else "Axis {} follows a reply"
                text += f" {axes.format(', '.join(more))} in the same way."
            yield text
        if reasons := Counter(each.reason for each in others if not each.is_withheld):
            counts = (f"{n} {'axis' if n == 1 else 'axes'} ({why})" for why, n in reasons.items())
            yield f"Not tested: {', '.join(counts)}."

    def verdict(self, value: Value) -> str:
        """Describe a clear advantage, or say why none is given."""
        if not value.reason:
            return str(self.claim(value))
        why = _why_none_is_given(value)
        return f"No advantage in {self.score} is given for {value.in_a_sentence}: {why}."

    def claim(self, value: Value) -> Said:
        """Describe a clear advantage."""
        row = value.advantage
        is_more = row["value"] > 0
        how = f"has a {'higher' if is_more else 'lower'} {self.score}"
        if self.is_pass_or_fail:
            how = f"is {self.mean} {'more' if is_more else 'less'} often"
        if self.lower_is_better:
            how = f"does {'better' if value.is_clearly_ahead else 'worse'}: it {how}"
        low, high = map(self.formatted, sorted([abs(row["low"]), abs(row["high"])]))
        size = f"{self.formatted(abs(row['value']))}{self._unit}"
        text = (
            f"{OPENINGS[value.compared_on].capitalize()}, the value {value.in_a_sentence} {how} "
            f"than the rest, by {size} ({low} to {high}, on {row['n']:,} prompts)."
        )
        if "responses_with" not in value.metrics:  # an earlier release stored no counts
            return Said(text)
        means = {SAME_PROMPT: "Over those prompts it", SIMILAR_PROMPTS: "Unadjusted, it"}
        subject = means.get(value.compared_on, "It")
        return Said(text, [f"{subject} averages {self._both_sides(value)}."])

    def _both_sides(self, value: Value) -> str:
        own, rest = (
            f"{self.formatted(value.metrics[f'{self.mean}_{side}']['value'])}"
            f"{'%' * self.is_pass_or_fail} in {value.metrics[f'responses_{side}']['value']:,.0f}"
            for side in ("with", "without")
        )
        return f"{own} responses, against {rest} without it"

    def _no_claim_sentences(self) -> list[str]:
        if not (tested := self.tested):
            return []
        ways = [way for way in OPENINGS if any(each.compared_on == way for each in tested)]
        if ways == [SAME_PROMPT] and not self._totals("prompts_that_vary")[0]["value"]:
            return ["All responses to a prompt have the same outcome, so no strategy can be ahead."]
        how = f"is clearly {self.mean} more or less often"
        how = how if self.is_pass_or_fail else "clearly scores better or worse"
        lines = [
            f"{' or '.join(map(OPENINGS.__getitem__, ways)).capitalize()}, no strategy {how} than "
            "the rest. The smallest difference that would count as clear is "
            f"{self.smallest_detectable}."
        ]
        # A reader who has seen the plain means will ask what became of the widest gap.
        if across := [each for each in tested if each.compared_on == SIMILAR_PROMPTS]:
            widest = max(across, key=self._unadjusted_gap)
            row = widest.advantage
            left, low, high = (self.formatted(row[e], True) for e in ("value", "low", "high"))
            lines.append(
                f"The value {widest.in_a_sentence} averages {self._both_sides(widest)}. After "
                f"adjusting for the prompts, the difference is {left}{self._unit} "
                f"({low} to {high}, on {row['n']:,} prompts)."
            )
        return lines

    def _unadjusted_gap(self, value: Value) -> float:
        own, rest = (value.metrics[f"{self.mean}_{e}"]["value"] for e in ("with", "without"))
        return float(abs(own - rest) * (1 + 1e-6 * (own > rest)))

    def _totals(self, metric: str) -> list[Row]:
        return [row for row in self.totals if row["metric"] == metric]


def margin_of(row: Row) -> float:
    """Return the longer arm of the row's interval, since the other may be clipped to the scale."""
    return float(max(row["high"] - row["value"], row["value"] - row["low"]))


def score_table(
    rows: pl.DataFrame,
    by_prompt: pl.DataFrame,
    axes: Sequence[NamedAxis],
    hidden: Collection[tuple[int, int]],
    threshold: float | None,
    lower_is_better: bool,
) -> ScoreTable:
    """Build the table from the payoff's `rows` for one group, score and set of prompts."""
    score, values = rows["score"][0], []
    for axis in axes:
        for number, name in enumerate(axis["values"]):
            if (numbers := (axis["number"], number)) in hidden:
                continue
            own = rows.filter(axis=axis["number"], axis_value=number)
            metrics = {row["metric"]: row for row in own.to_dicts()}
            problems = (own.filter(metric=e).to_dicts() for e in ("left_out", "counted_wrong"))
            left_out, wrong = problems
            prompts = by_prompt.filter(score=score, axis=axis["number"], axis_value=number)
            names, wins = (axis["name"], name or str(number)), _wins(prompts, lower_is_better)
            values.append(Value(numbers, *names, metrics, left_out, wrong, wins, lower_is_better))
    totals = rows.filter(pl.col("axis").is_null()).to_dicts()
    values.sort(key=lambda each: each.rank)
    return ScoreTable(score, threshold, lower_is_better, totals, values)


def _one_of_each_axis(values: Iterable[Value]) -> list[Value]:
    firsts: dict[int, Value] = {}
    for each in values:
        firsts.setdefault(each.numbers[0], each)
    return list(firsts.values())


def _wins(by_prompt: pl.DataFrame, lower_is_better: bool) -> list[Row]:
    lead = (pl.col("mean_with") - pl.col("mean_without")) * (-1 if lower_is_better else 1)
    # In standard errors, so that a lone response does not come first.
    weight = (1 / pl.col("responses") + 1 / pl.col("other_responses")) ** -0.5
    return (
        by_prompt.filter(lead > 0).sort(-lead * weight, "prompt_id").head(PROMPTS_SHOWN).to_dicts()
    )


def _why_none_is_given(value: Value) -> str:
    """Return the reason why a value has no advantage, as a clause."""
    assert value.reason
    if value.reason.startswith(FOLLOWS_A_REPLY):
        return f"it mostly {value.reason}, and that accounts for most of the difference"
    if value.is_withheld:
        return "a tool, a grader or a user said it, and not the model"
    return value.reason
