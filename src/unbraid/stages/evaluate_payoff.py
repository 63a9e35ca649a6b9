"""What the verdicts say: which strategy is right more often, and whether spreading pays."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

import polars as pl

from unbraid.data.response_frames import frames
from unbraid.discovery.axes.naming import group_of, read_found
from unbraid.discovery.axes.words import split as split_into_words
from unbraid.evaluation import payoff
from unbraid.evaluation.bootstrap import Bootstrap
from unbraid.evaluation.frames import read_frame, read_judged, write_csv
from unbraid.progress import track
from unbraid.seeds import stable_seed
from unbraid.storage.tables import Row, content_of, read_parts, write_table

if TYPE_CHECKING:
    from unbraid.config.schema import Evaluate

MOST_PROMPTS = 5000  # of a group, in the figures on all prompts
COLUMNS = ["group", "split", "prompt_id", "is_right", "answer", "length", "values"]


def run(
    responses: Path,
    verdicts: Path,
    prompts: Path,
    found: Path | None,
    values: Path | None,
    steered: list[Path],
    steered_verdicts: list[Path],
    out: Path,
    csv: Path,
    by_prompt: Path,
    *,
    split: str,
    evaluate: Evaluate,
) -> None:
    """The strategies are the axes if there are `values`, and else the trained model's codes."""
    judged = [read_judged(*pair) for pair in zip(steered, steered_verdicts, strict=True)]
    trials = pl.DataFrame(schema=["group", "method"])
    if judged:
        trials = pl.concat(judged).drop_nulls("is_right")
        trials = trials.with_columns(length=pl.col("response_ids").list.len())
    search = read_found(found) if found else None
    base = (
        pl.concat(_parts(responses, verdicts, values))
        if values
        else trials.filter(method="independent")
    )
    results: list[Row] = []
    counts: list[Row] = []
    for rows in track(base.partition_by("group"), "comparing"):
        group = rows["group"][0]
        axes = search["groups"][group_of(search, group)]["axes"] if search else [{}]
        deep = [n for n, axis in enumerate(axes) if not axis.get("explained_by")] or [0][
            : len(axes)
        ]
        held_out = rows.filter(split=split)
        has_all = values and not rows["is_right"].has_nulls()
        every = rows.filter(pl.col("prompt_id").rank("dense") <= MOST_PROMPTS)
        for name, own in ({split: held_out} | ({"all": every} if has_all else {})).items():
            bootstrap = Bootstrap(own["prompt_id"], evaluate["bootstrap"], stable_seed(group))
            where = {"group": group, "prompts": name}
            for axis in range(len(axes)):
                table = payoff.by_prompt(own, axis)
                results += [where | {"axis": axis} | e for e in payoff.advantages(table, bootstrap)]
                if name == split:
                    counts += [row | {"group": group, "axis": axis} for row in table.to_dicts()]
            if name == split:
                own = own.with_columns(
                    pl.col("values").list.gather(pl.lit(deep, pl.List(pl.Int64)))
                )
                others = trials.filter(group=group) if judged else trials
                results += [where | row for row in _curves(own, others, split, bootstrap)]
    write_table(out, "payoff", results, {"split": split, "evaluate": evaluate})
    write_csv(read_frame(out, "payoff").with_columns(pl.col(pl.Float64).round(4)), csv)
    text_of = dict(read_frame(prompts, "prompts")["prompt_id", "prompt"].rows())
    write_table(
        by_prompt, "payoff_by_prompt", [e | {"prompt": text_of[e["prompt_id"]]} for e in counts], {}
    )


def _parts(responses: Path, verdicts: Path, values: Path) -> Iterator[pl.DataFrame]:
    """Lengths are in tokens where the responses were sampled here, and else in words."""
    has_ids = content_of(responses) == "samples"
    text = "response_ids" if has_ids else "response"
    aligned = (
        frames(responses, [*COLUMNS[:3], text]),
        read_parts(verdicts, "verdicts"),
        read_parts(values, "axis_values", ["values"]),
    )
    for part, judged, read in zip(*aligned, strict=True):
        pieces = part[text] if has_ids else split_into_words(part[text])
        whole = part.hstack(pl.DataFrame(judged)).hstack(pl.DataFrame(read))
        yield whole.with_columns(length=pieces.list.len()).select(COLUMNS)


def _curves(
    base: pl.DataFrame, trials: pl.DataFrame, split: str, bootstrap: Bootstrap
) -> Iterator[Row]:
    rng = Random(0)
    if len(trials):
        # The same samples, by the model's own axes, so that all count the same strategies.
        base = trials.filter(method="independent")
    plans = payoff.resampled_plans(base, rng)
    baseline = plans[payoff.INDEPENDENT]
    counts = payoff.counts_tried(baseline)
    for method, each in plans.items():
        yield from (
            {"method": method} | row for row in payoff.curve(each, baseline, counts, bootstrap, rng)
        )
    others = trials.filter(pl.col("method") != "independent")
    for rows in others.partition_by("variant", "seed", "method") if len(others) else ():
        names, tested = (
            rows["variant", "seed", "method"].row(0, named=True),
            rows.filter(split=split),
        )
        generated = payoff.generated_plans(tested)
        yield from (
            names | row for row in payoff.curve(generated, baseline, counts, bootstrap, rng)
        )
        if names["method"] == "explore":
            code = payoff.best_code(rows.filter(split="validation"))
            best = payoff.generated_plans(tested.filter(code=code))
            names |= {"method": "best", "axis_value": code}
            yield from (names | row for row in payoff.curve(best, baseline, [1], bootstrap, rng))
