"""What the verdicts say: which strategy scores higher, and whether spreading over them pays."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from unbraid.analysis import spreading
from unbraid.analysis.advantages import SAME_PROMPT, Outcomes, best_code
from unbraid.analysis.consequences import HAS_REPLIES, Replies
from unbraid.axes.axes import Axes
from unbraid.axes.axis import ENVIRONMENT, PARTITION, Axis, Value
from unbraid.axes.evidence.words import split as split_into_words
from unbraid.progress import track
from unbraid.reading.response_frames import models_part
from unbraid.settings.axis_names import FLAT_AXIS
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row

ALL = "all"
MOST_PROMPTS_SPREAD = 1000  # of a group, in pass@k. Advantages use them all.
MOST_AXES_SPREAD = 6  # over more, nearly every response would be a combination of its own
KEYS = ["group", "split", "prompt_id", "sample_id"]
VERDICT = ["score", "is_right", "answer", "problem"]
# Why an advantage is withheld. The second is followed by a line of the reply.
THE_ENVIRONMENTS, FOLLOWS_A_REPLY = "said by the environment", "follows the reply "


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
    """Compares the values of each axis or, without `axes`, a trained model's codes.

    `trials` are steered responses with their verdicts, and `outs` the files of the two results.
    """
    if axes and values:
        base = pl.concat(_judged_parts(axes, responses, verdicts, values))
        axes_of = {group: axes.of(group) for group in set(base["group"])}
    else:
        assert trials is not None
        base = trials.filter(method="independent")
        codes = (
            base.group_by("group").agg(pl.col("values").list.first().drop_nulls().n_unique()).rows()
        )
        axes_of = {group: [Axis(FLAT_AXIS, [Value("", 0)] * n, PARTITION)] for group, n in codes}
    # No score had a part in the search, so every prompt counts. A model's samples are held out.
    sets, scores = [ALL, split] if axes else [split], verdicts.settings["names"]
    comparisons = len(sets) * _comparisons(axes_of, len(scores), trials is not None)
    lower = verdicts.settings.get("lower_is_better", [])
    text_of = dict(prompts.frame(["prompt_id", "prompt"]).rows())
    replies = {}
    if values and "has_replies" in base.columns:
        by_group = (e for e in base.partition_by("group") if e["has_replies"].any())
        replies = {each["group"][0]: Replies(responses, values, each) for each in by_group}
    results: list[Row] = []
    counts: list[Row] = []
    for place, score in enumerate(scores):
        others = pl.col("others").list.get(place - 1, null_on_oob=True).struct.field(*VERDICT)
        outcomes = Outcomes.of(
            base.with_columns(others) if place else base, score in lower, text_of
        )
        for group in track(sorted(axes_of), "comparing"):
            withheld: dict[int, str | None] = {}
            for name in sets:
                own = outcomes.where(group=group, **({} if name == ALL else {"split": name}))
                where = {"group": group, "prompts": name, "score": score}
                results += [where | row for row in own.summary()]
                for axis in axes_of[group]:
                    about = where | {"axis": axis.number}
                    rows = list(own.advantages(axis.number, comparisons))
                    if name == sets[0]:  # what all the prompts show holds for a few of them too
                        withheld[axis.number] = _why_withheld(axis, rows, own, replies.get(group))
                    reason = withheld[axis.number]
                    results += [about | _without_its_advantage(row, reason) for row in rows]
                    if name == split and not reason:
                        counts += [about | row for row in _on_each_prompt(own, axis.number)]
                if place == 0 and own.is_pass_or_fail and trials is None:
                    chosen = [axis for axis in axes_of[group] if not withheld[axis.number]]
                    results += [where | e for e in _resampled(own.rows, chosen, comparisons)]
                elif place == 0 and own.is_pass_or_fail and trials is not None and name == split:
                    tried = trials.filter(group=group)
                    results += [where | row for row in _generated(tried, split, comparisons)]
    threshold = verdicts.settings["passing_score"]
    facts = {"split": split, "comparisons": comparisons, "threshold": threshold}
    facts |= {"lower_is_better": lower}
    counts = [row | {"prompt": text_of[row["prompt_id"]]} for row in counts]
    return PayoffTables(
        Table.write(outs[0], "payoff", [results], facts),
        Table.write(outs[1], "payoff_by_prompt", [counts], {}),
    )


def _comparisons(axes_of: Mapping[str, Sequence[Axis]], scores: int, has_generator: bool) -> int:
    """How many things could be claimed. The two values of one axis mirror each other."""
    sizes = [len(axis.values) for axes in axes_of.values() for axis in axes]
    of_spreading = sum(bool(axes) + has_generator for axes in axes_of.values())
    return max(1, scores * sum(1 if size == 2 else size for size in sizes) + of_spreading)


def _why_withheld(
    axis: Axis, rows: Sequence[Row], outcomes: Outcomes, replies: Replies | None
) -> str | None:
    """Why the advantages among `rows` say nothing of the model's choices, if that is so."""
    if axis.explained_by == ENVIRONMENT:
        return THE_ENVIRONMENTS
    tested = (e for e in rows if e["metric"] == "advantage" and not e["reason"])
    for row in (e for e in tested if e["low"] > 0 or e["high"] < 0):
        has = pl.col("values").list.get(axis.number) == row["axis_value"]
        how = outcomes.rows.with_columns(has=has), row["compared_on"] == SAME_PROMPT
        if replies and (line := replies.behind(axis, row["axis_value"], *how)):
            return f"{FOLLOWS_A_REPLY}“{line}”"
    return None


def _without_its_advantage(row: Row, reason: str | None) -> Row:
    """The row as it is, unless it is an advantage and there is a `reason` to withhold that."""
    if reason and row["metric"] == "advantage":
        return row | dict.fromkeys(["value", "low", "high"]) | {"reason": reason}
    return row


def _judged_parts(
    axes: Axes, responses: Table, verdicts: Table, values: Table
) -> Iterator[pl.DataFrame]:
    """Each response's verdict, its `values` after any merging, and its length.

    The length is in tokens if the responses were sampled here, and else in the model's words.
    """
    has_ids = responses.content == "samples"
    aligned = (
        responses.frames([*KEYS, *(["response_ids"] if has_ids else ["response", "spans"])]),
        verdicts.frames([*VERDICT, "others"]),
        values.frames(["values"]),
    )
    for part, judged, read in zip(*aligned, strict=True):
        pieces = part["response_ids"] if has_ids else split_into_words(models_part(part))
        merged = list(map(axes.merged_values, part["group"], read["values"].to_list()))
        has_replies = pl.lit(False) if has_ids else HAS_REPLIES
        yield (
            part.select(*KEYS, has_replies=has_replies)
            .hstack(judged)
            .with_columns(
                values=pl.Series(merged, dtype=read["values"].dtype), length=pieces.list.len()
            )
        )


def _on_each_prompt(outcomes: Outcomes, axis: int) -> list[Row]:
    table = outcomes.by_prompt(axis).rename({"with": "mean_with", "without": "mean_without"})
    if outcomes.is_pass_or_fail:
        own, rest = pl.col("own").cast(int), pl.col("rest").cast(int)
        if outcomes.lower_is_better:
            own, rest = pl.col("responses") - own, pl.col("other_responses") - rest
        table = table.with_columns(right=own, others_right=rest)
    return table.to_dicts()


def _resampled(rows: pl.DataFrame, axes: Sequence[Axis], comparisons: int) -> Iterator[Row]:
    """Spreading is over the best deep axes, or else over the first."""
    deep = [axis.number for axis in axes if axis.is_deep] or [axis.number for axis in axes[:1]]
    deep = deep[:MOST_AXES_SPREAD]
    rows = rows.drop_nulls("outcome")
    # Ids are hashes, so the first prompts are a random few.
    rows = rows.filter(pl.col("prompt_id").rank("dense") <= MOST_PROMPTS_SPREAD)
    if len(rows):
        chosen = pl.col("values").list.gather(pl.lit(deep, pl.List(pl.Int64)))
        rows = rows.with_columns(chosen.list.eval(pl.element().fill_null(-1)))
        yield from spreading.resampled_curves(rows, comparisons)


def _generated(trials: pl.DataFrame, split: str, comparisons: int) -> Iterator[Row]:
    """The base model's samples are read by the model's own axes, so that all count the same."""
    values = pl.col("values").list.eval(pl.element().fill_null(-1))
    scored = trials.drop_nulls("is_right").with_columns(values)
    if not len(base := scored.filter(method="independent")):
        return
    yield from spreading.resampled_curves(base, comparisons)
    baseline = spreading.independent_plans(base)
    counts = spreading.counts_tried(baseline)
    others = scored.filter(pl.col("method") != "independent")
    for rows in others.partition_by("variant", "seed", "method"):
        names = rows["variant", "seed", "method"].row(0, named=True)
        tested = rows.filter(split=split)
        plans = spreading.generated_plans(tested)
        own = [1] if names["method"] == "greedy" else counts
        yield from (names | row for row in spreading.curve(plans, baseline, own, comparisons))
        if names["method"] == "explore":
            code = best_code(rows.filter(split="validation"))
            plans = spreading.generated_plans(tested.filter(code=code))
            names |= {"method": "best", "axis_value": code}
            yield from (names | row for row in spreading.curve(plans, baseline, [1], comparisons))
