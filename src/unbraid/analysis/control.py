"""How well one method steers one axis. docs/steer.md defines the metrics."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from unbraid.analysis.estimates import Bootstrap, BootstrapEstimate
from unbraid.analysis.judges import Judgement
from unbraid.axes.features import Array

# A prompt is open where the base model takes the asked value this often, at least and at most.
OPEN_BETWEEN = 0.1, 0.9


def control_metrics(
    rows: pl.DataFrame, base: pl.DataFrame, judged: Sequence[Judgement], bootstrap: Bootstrap
) -> dict[str, BootstrapEstimate]:
    """Each frame's `row` is its place in the judgements. `base` has samples to the same prompts."""
    axis, asked, prompts = rows["axis"][0], rows["axis_value"].to_numpy(), rows["prompt_id"]
    classes = judged[axis].classes[rows["row"]]
    is_hit, is_valid = classes[np.arange(len(rows)), judged[axis].meaning[asked]], classes.any(1)
    read = base.group_by("prompt_id").agg(pl.col("values").list.get(axis))
    of_prompt = {prompt: np.array(values) for prompt, values in read.rows()}
    shares = np.array([(of_prompt[p] == v).mean() for p, v in zip(prompts, asked, strict=True)])
    is_open = (shares >= OPEN_BETWEEN[0]) & (shares <= OPEN_BETWEEN[1])

    def mean(values: Array, kept: Array | None = None) -> BootstrapEstimate:
        kept = np.ones(len(rows), dtype=bool) if kept is None else kept
        return bootstrap.mean(values[kept], prompts.filter(kept))

    metrics = {
        "control": mean(is_hit),
        "control_of_valid": mean(is_hit, is_valid),
        "control_where_open": mean(is_hit, is_open),
        "consistency": _consistency(rows, classes, bootstrap),
        "validity": mean(is_valid),
        "plausible": mean(rows["is_plausible"].to_numpy()),
        "draws": mean(rows["draws"].fill_null(1).to_numpy()),
    }
    moves = [
        np.abs(_shares(each, own, bootstrap) - _shares(each, base, bootstrap)).sum(1) / 2
        for other, each in enumerate(judged)
        if other != axis
        for own in rows.partition_by("axis_value")
    ]
    return metrics | (
        {"spill": BootstrapEstimate(np.max(moves, axis=0), len(rows))} if moves else {}
    )


def quality_metrics(
    rows: pl.DataFrame, base: pl.DataFrame, judged: Sequence[Judgement], bootstrap: Bootstrap
) -> Iterator[tuple[int, str, BootstrapEstimate]]:
    """Set each value's responses beside the base model's own that have it, by the reader.

    This shows a cheap way out, such as an empty function for "no loop".
    """
    axis = rows["axis"][0]

    def length_and_validity(own: pl.DataFrame) -> Array:
        is_valid = judged[axis].classes[own["row"]].any(1)
        figures = np.column_stack([own["response_ids"].list.len(), is_valid])
        return bootstrap.means(figures, own["prompt_id"]).T

    for steered in rows.partition_by("axis_value"):
        value = steered["axis_value"][0]
        if len(natural := base.filter(pl.col("values").list.get(axis) == value)):
            (length, validity), (usual_length, usual) = map(length_and_validity, (steered, natural))
            yield value, "length_ratio", BootstrapEstimate(length / usual_length, len(natural))
            yield value, "validity_change", BootstrapEstimate(validity - usual, len(natural))


def _consistency(rows: pl.DataFrame, classes: Array, bootstrap: Bootstrap) -> BootstrapEstimate:
    """Each response against the one that was asked the same on the next prompt."""
    ordered = rows.with_row_index("place").sort("prompt_id")
    following = pl.col("place", "prompt_id").shift(-1).over("axis_value", "draw")
    pairs = ordered.with_columns(following.name.prefix("next_")).drop_nulls("next_place")
    agrees = np.asarray((classes[pairs["place"]] & classes[pairs["next_place"]]).any(1))
    return bootstrap.mean(agrees, pairs["prompt_id"], pairs["next_prompt_id"])


def _shares(judgement: Judgement, rows: pl.DataFrame, bootstrap: Bootstrap) -> Array:
    classes = judgement.classes[rows["row"]]
    valid = classes[is_valid := np.asarray(classes.any(1))]
    return bootstrap.means(valid / valid.sum(1, keepdims=True), rows["prompt_id"].filter(is_valid))
