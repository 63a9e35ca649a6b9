"""The payoff tables: each axis value's advantage in each score, and pass@k."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from unbraid.analysis.advantages import SAME_PROMPT, Outcomes
from unbraid.analysis.consequences import HAS_REPLIES, Replies
from unbraid.analysis.pass_at_k import INDEPENDENT, independent_curve, trial_curves
from unbraid.axes.axes import Axes
from unbraid.axes.axis import ENVIRONMENT, PARTITION, Axis, Value
from unbraid.axes.evidence.words import split as split_into_words
from unbraid.progress import track
from unbraid.reading.response_frames import models_part
from unbraid.settings.axis_names import FLAT_AXIS
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row

ALL = "all"
MOST_PROMPTS_IN_PASS_AT_K = 1000  # for each group. Advantages use all prompts.
MOST_AXES_COMBINED = 6  # with more, nearly every response would be a strategy of its own
KEYS = ["group", "split", "prompt_id", "sample_id"]
VERDICT = ["score", "is_right", "answer", "problem"]
# Why an advantage is withheld. `FOLLOWS_A_REPLY` is followed by a line of the reply.
FROM_THE_ENVIRONMENT, FOLLOWS_A_REPLY = "said by the environment", "follows the reply "
WITHHELD = FROM_THE_ENVIRONMENT, FOLLOWS_A_REPLY
POORLY_TAUGHT = "taught, and not accurate enough"


class PayoffTables(NamedTuple):
    payoff: Table
    by_prompt: Table


def measure_payoff(
    axes: Axes | None,
    responses: Table,
    values: Table | None,
    verdicts: Table,
    prompts: Table,
    split: str,
    trials: pl.DataFrame | None = None,
    outs: tuple[Path | None, Path | None] = (None, None),
) -> PayoffTables:
    """Compare the scores of each axis's values or, without `axes`, of a trained model's codes.

    `trials` are steered responses with their verdicts, and `outs` are the two tables' files.
    """
    if axes and values:
        base = judged_responses(axes, responses, verdicts, values)
        axes_of = {group: axes.of(group) for group in set(base["group"])}
    else:
        assert trials is not None
        base = trials.filter(method=INDEPENDENT)
        used = pl.col("values").list.first().drop_nulls().n_unique()
        codes = base.group_by("group").agg(used).rows()
        axes_of = {group: [Axis(FLAT_AXIS, [Value("", 0)] * n, PARTITION)] for group, n in codes}
    # The search never saw a score, so axes are tested on every prompt. Codes need held-out ones.
    sets, scores = [ALL, split] if axes else [split], verdicts.settings["names"]
    comparisons = len(sets) * _comparisons(axes_of, len(scores), trials is not None)
    lower_is_better = verdicts.settings.get("lower_is_better", [])
    text_of = dict(prompts.frame(["prompt_id", "prompt"]).rows())
    replies = {}
    if values and "has_replies" in base.columns:
        by_group = (e for e in base.partition_by("group") if e["has_replies"].any())
        replies = {each["group"][0]: Replies(responses, values, each) for each in by_group}
    results: list[Row] = []
    counts: list[Row] = []
    for place, score in enumerate(scores):
        others = pl.col("others").list.get(place - 1, null_on_oob=True).struct.field(*VERDICT)
        judged = base.with_columns(others) if place else base
        outcomes = Outcomes.of(judged, score in lower_is_better, text_of)
        for group in track(sorted(axes_of), "comparing"):
            withheld: dict[int, str | None] = {}
            for name in sets:
                own = outcomes.where(group=group, **({} if name == ALL else {"split": name}))
                where = {"group": group, "prompts": name, "score": score}
                results += [where | row for row in own.summary()]
                for axis in axes_of[group]:
                    about = where | {"axis": axis.number}
                    rows = list(own.advantages(axis.number, comparisons))
                    if name == sets[0]:  # decided once, on the largest set of prompts
                        withheld[axis.number] = _why_withheld(axis, rows, own, replies.get(group))
                    reason = withheld[axis.number]
                    results += [about | _without_its_advantage(row, reason) for row in rows]
                    if name == split and not reason:
                        counts += [about | row for row in own.by_prompt(axis.number)]
                if place or not own.is_pass_or_fail:
                    continue
                if trials is None:
                    kept = [axis for axis in axes_of[group] if not withheld[axis.number]]
                    if len(scored := on_strategy_axes(own.rows.drop_nulls("outcome"), kept)):
                        results += [where | row for row in independent_curve(scored, comparisons)]
                elif name == split:
                    tried = trials.filter(group=group)
                    results += [where | row for row in trial_curves(tried, split, comparisons)]
    threshold = verdicts.settings["passing_score"]
    settings = {"split": split, "comparisons": comparisons, "threshold": threshold}
    settings |= {"lower_is_better": lower_is_better}
    counts = [row | {"prompt": text_of[row["prompt_id"]]} for row in counts]
    return PayoffTables(
        Table.write(outs[0], "payoff", [results], settings),
        Table.write(outs[1], "payoff_by_prompt", [counts], {}),
    )


def _comparisons(axes_of: Mapping[str, Sequence[Axis]], scores: int, has_generator: bool) -> int:
    """Count the claims that could be made. An axis with two values allows only one."""
    sizes = [len(axis.values) for axes in axes_of.values() for axis in axes]
    gains = len(axes_of) * has_generator
    return max(1, scores * sum(1 if size == 2 else size for size in sizes) + gains)


def _why_withheld(
    axis: Axis, rows: Sequence[Row], outcomes: Outcomes, replies: Replies | None
) -> str | None:
    """Return why the advantages in `rows` say nothing of the model's choices, or None."""
    if axis.explained_by == ENVIRONMENT:
        return FROM_THE_ENVIRONMENT
    if axis.is_poor:
        return POORLY_TAUGHT
    tested = (e for e in rows if e["metric"] == "advantage" and not e["reason"])
    for row in (e for e in tested if e["low"] > 0 or e["high"] < 0):
        has = pl.col("values").list.get(axis.number) == row["axis_value"]
        how = outcomes.rows.with_columns(has=has), row["compared_on"] == SAME_PROMPT
        if replies and (line := replies.preceding_line(axis, row["axis_value"], *how)):
            return f"{FOLLOWS_A_REPLY}“{line}”"
    return None


def _without_its_advantage(row: Row, reason: str | None) -> Row:
    """Blank the figures of an advantage's row, if there is a `reason` to withhold them."""
    if reason and row["metric"] == "advantage":
        return row | dict.fromkeys(["value", "low", "high"]) | {"reason": reason}
    return row


def judged_responses(axes: Axes, responses: Table, verdicts: Table, values: Table) -> pl.DataFrame:
    """Return each response's verdict, its `values` after any merging, and its `length`.

    The length is in tokens if the responses were sampled here, and otherwise in the model's words.
    """
    has_ids, parts = responses.content == "samples", []
    aligned = (
        responses.frames([*KEYS, *(["response_ids"] if has_ids else ["response", "spans"])]),
        verdicts.frames([*VERDICT, "others"]),
        values.frames(["values"]),
    )
    for part, judged, read in zip(*aligned, strict=True):
        pieces = part["response_ids"] if has_ids else split_into_words(models_part(part))
        merged = list(map(axes.merged_values, part["group"], read["values"].to_list()))
        own = part.select(
            *KEYS,
            has_replies=False if has_ids else HAS_REPLIES,
            values=pl.Series(merged, dtype=read["values"].dtype),
            length=pieces.list.len(),
        )
        parts.append(own.hstack(judged))
    return pl.concat(parts)


def on_strategy_axes(rows: pl.DataFrame, axes: Sequence[Axis]) -> pl.DataFrame:
    """Keep a sample of the prompts, and `values` on the first strategy axes, or else on one."""
    numbers = [axis.number for axis in axes if axis.is_deep] or [axis.number for axis in axes[:1]]
    kept = pl.col("values").list.gather(pl.lit(numbers[:MOST_AXES_COMBINED], pl.List(pl.Int64)))
    # Ids are hashes, so the first prompts are a random sample.
    rows = rows.filter(pl.col("prompt_id").rank("dense") <= MOST_PROMPTS_IN_PASS_AT_K)
    return rows.with_columns(kept.list.eval(pl.element().fill_null(-1))) if len(rows) else rows
