"""What the verdicts say: which strategy scores higher, and whether spreading pays."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from unbraid.analysis import spreading
from unbraid.analysis.advantages import Outcomes, best_code
from unbraid.axes.naming import group_of, read_found
from unbraid.axes.words import split as split_into_words
from unbraid.progress import track
from unbraid.reading.response_frames import frames, models_part
from unbraid.storage.frames import read_frame, read_judged, write_csv
from unbraid.storage.tables import Row, content_of, read_parts, read_settings, write_table

ALL = "all"
MOST_PROMPTS_SPREAD = 1000  # of a group, in pass@k. Advantages use them all.
KEYS = ["group", "split", "prompt_id"]
VERDICT = ["score", "is_right", "answer", "problem"]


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
) -> None:
    """The strategies are the axes if there are `values`, and else the trained model's codes."""
    verifier, trials = read_settings(verdicts, "verdicts"), None
    if judged := [read_judged(*pair) for pair in zip(steered, steered_verdicts, strict=True)]:
        trials = pl.concat(judged).with_columns(length=pl.col("response_ids").list.len())
    if found and values:
        base, search = pl.concat(_parts(responses, verdicts, values)), read_found(found)
        axes_of = {g: search["groups"][group_of(search, g)]["axes"] for g in set(base["group"])}
    else:
        assert trials is not None
        base = trials.filter(method="independent")
        codes = base.group_by("group").agg(pl.col("values").list.first().unique())
        axes_of = {group: [{"values": own}] for group, own in codes.rows()}
    # No score had a part in the search, so every prompt counts. A model's samples are held out.
    sets = [ALL, split] if values else [split]
    comparisons = len(sets) * _comparisons(axes_of, len(verifier["names"]), trials is not None)
    results: list[Row] = []
    counts: list[Row] = []
    for place, score in enumerate(verifier["names"]):
        others = pl.col("others").list.get(place - 1, null_on_oob=True).struct.field(*VERDICT)
        outcomes = Outcomes.of(base.with_columns(others) if place else base)
        for group in track(sorted(axes_of), "comparing"):
            for name in sets:
                own = outcomes.where(group=group, **({} if name == ALL else {"split": name}))
                where, axes = {"group": group, "prompts": name, "score": score}, axes_of[group]
                results += [where | row for row in own.summary()]
                for axis in range(len(axes)):
                    results += [
                        where | {"axis": axis} | e for e in own.advantages(axis, comparisons)
                    ]
                    if name == split:
                        counts += [where | {"axis": axis} | e for e in _on_each_prompt(own, axis)]
                if place == 0 and own.is_pass_or_fail and trials is None:
                    results += [where | row for row in _resampled(own.rows, axes, comparisons)]
                elif place == 0 and own.is_pass_or_fail and trials is not None and name == split:
                    tried = trials.filter(group=group)
                    results += [where | row for row in _generated(tried, split, comparisons)]
    facts = {"split": split, "comparisons": comparisons, "threshold": verifier["passing_score"]}
    write_table(out, "payoff", results, facts)
    write_csv(read_frame(out, "payoff").with_columns(pl.col(pl.Float64).round_sig_figs(5)), csv)
    text_of = dict(read_frame(prompts, "prompts")["prompt_id", "prompt"].rows())
    write_table(
        by_prompt, "payoff_by_prompt", [e | {"prompt": text_of[e["prompt_id"]]} for e in counts], {}
    )


def _comparisons(axes_of: dict[str, list[Row]], scores: int, has_generator: bool) -> int:
    """How many things could be claimed. The two values of one axis mirror each other."""
    sizes = [len(axis["values"]) for axes in axes_of.values() for axis in axes]
    of_spreading = sum(bool(axes) + has_generator for axes in axes_of.values())
    return max(1, scores * sum(1 if size == 2 else size for size in sizes) + of_spreading)


def _parts(responses: Path, verdicts: Path, values: Path) -> Iterator[pl.DataFrame]:
    """Lengths are in tokens if the responses were sampled here, and else in the model's words."""
    has_ids = content_of(responses) == "samples"
    aligned = (
        frames(responses, [*KEYS, *(["response_ids"] if has_ids else ["response", "spans"])]),
        read_parts(verdicts, "verdicts", [*VERDICT, "others"]),
        read_parts(values, "axis_values", ["values"]),
    )
    for part, judged, read in zip(*aligned, strict=True):
        pieces = part["response_ids"] if has_ids else split_into_words(models_part(part))
        whole = part.select(KEYS).hstack(pl.DataFrame(judged)).hstack(pl.DataFrame(read))
        yield whole.with_columns(length=pieces.list.len())


def _on_each_prompt(outcomes: Outcomes, axis: int) -> list[Row]:
    table = outcomes.by_prompt(axis).rename({"with": "mean_with", "without": "mean_without"})
    if outcomes.is_pass_or_fail:
        table = table.with_columns(
            right=pl.col("own").cast(int), others_right=pl.col("rest").cast(int)
        )
    return table.to_dicts()


def _resampled(rows: pl.DataFrame, axes: list[Row], comparisons: int) -> Iterator[Row]:
    """Spreading is over the axes beneath the surface, or else over the first."""
    deep = [n for n, axis in enumerate(axes) if not axis.get("explained_by")] or [0][: len(axes)]
    rows = rows.drop_nulls("outcome")
    # Ids are hashes, so the first prompts are a random few.
    rows = rows.filter(pl.col("prompt_id").rank("dense") <= MOST_PROMPTS_SPREAD)
    if len(rows):
        rows = rows.with_columns(pl.col("values").list.gather(pl.lit(deep, pl.List(pl.Int64))))
        yield from spreading.resampled_curves(rows, comparisons)


def _generated(trials: pl.DataFrame, split: str, comparisons: int) -> Iterator[Row]:
    """The base model's samples are read by the model's own axes, so that all count the same."""
    scored = trials.drop_nulls("is_right")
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
        yield from (names | row for row in spreading.curve(plans, baseline, counts, comparisons))
        if names["method"] == "explore":
            code = best_code(rows.filter(split="validation"))
            plans = spreading.generated_plans(tested.filter(code=code))
            names |= {"method": "best", "axis_value": code}
            yield from (names | row for row in spreading.curve(plans, baseline, [1], comparisons))
