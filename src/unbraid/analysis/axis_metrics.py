"""How well an axis, or any other partition, agrees with a true choice."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment

from unbraid.analysis.estimates import Array, Bootstrap, BootstrapEstimate
from unbraid.analysis.labellers import Choices
from unbraid.axes.axes import Axes
from unbraid.progress import track
from unbraid.reading.response_frames import COLUMNS
from unbraid.seeds import stable_seed
from unbraid.storage.frames import Table

# Training prompts whose labels match clusters to true values, and pick each method's partition.
MOST_FITTED_PROMPTS = 150
# Takes a group's responses and a mask of the training rows. Returns each rival's partitions.
Rivals = Callable[[pl.DataFrame, Array], Mapping[str, Sequence[Array]]]


def score_axes(
    axes: Axes,
    responses: Table,
    values: Table,
    choices: Choices,
    split: str,
    resamples: int,
    out: Path | None,
    rivals: Rivals | None = None,
) -> Table:
    """Score the found axes, any rivals and chance against the labels of the prompts in `split`."""
    index = responses.frame(["prompt_id", "group", "split"]).unique()
    is_early = pl.col("prompt_id").rank("dense").over("group", "split") <= MOST_FITTED_PROMPTS
    wanted = index.filter((pl.col("split") == split) | (is_early & (pl.col("split") == "train")))
    aligned = zip(responses.frames(COLUMNS), values.frames(["values"]), strict=True)
    table = pl.concat(a.hstack(b).join(wanted, "prompt_id", how="semi") for a, b in aligned)
    results = []
    for rows in track(table.sort("group", "sample_id").partition_by("group"), "evaluating"):
        group, prompts = rows["group"][0], rows["prompt_id"].to_numpy()
        is_fitted = (rows["split"] == "train").to_numpy()
        found = [axis for axis in axes.of(group) if axis.is_found]
        nothing = [np.zeros(len(rows), dtype=int)]
        read = (rows["values"].list.get(e.number).cast(pl.Int64) for e in found)
        ours = [each.fill_null(-1).to_numpy() for each in read]
        methods = {"axes": ours or nothing, **(rivals(rows, is_fitted) if rivals else {})}
        bootstrap = Bootstrap(prompts[~is_fitted], resamples, stable_seed(group))
        for name, truth in truths(rows.select("prompt", "response").rows(), choices).items():
            for method, partitions in (methods | {"chance": nothing}).items():
                best, metrics = _best_match(partitions, truth, is_fitted, prompts, bootstrap)
                row = {"group": group, "truth": name, "method": method}
                if method == "axes" and found:
                    row |= {"axis": best, "explained_by": found[best].explained_by}
                results += [row | {"metric": key} | each.to_row() for key, each in metrics.items()]
    return Table.write(out, "axis_metrics", [results], {"split": split, "resamples": resamples})


def truths(pairs: Sequence[tuple[str, str]], choices_of: Choices) -> dict[str, Array]:
    """Return a [responses, values] mask for each true choice. An invalid response has no value."""
    choices = choices_of(pairs)
    tables = {}
    for name in {name: None for each in choices for name in each}:
        values = sorted({value for each in choices for value in each.get(name, ())})
        if len(values) > 1:
            tables[name] = np.array([[v in each.get(name, ()) for v in values] for each in choices])
    return tables


def hits(codes: Array, truth: Array, is_fitted: Array, one_to_one: bool) -> Array:
    """Return whether each response is right, once codes are matched to values on the fitted rows.

    The code -1 stands for no value, and is never right.
    """
    has = codes[is_fitted] == np.arange(max(1, codes.max() + 1))[:, None]
    counts = has.astype(float) @ truth[is_fitted]
    true_value = counts.argmax(1)
    if one_to_one:
        true_value = np.full(len(counts), -1)
        matched, values = linear_sum_assignment(counts, maximize=True)
        true_value[matched] = values
    predicted = np.where(codes < 0, -1, true_value[codes])
    return np.asarray((predicted >= 0) & truth[np.arange(len(codes)), predicted])


def _best_match(
    partitions: Sequence[Array],
    truth: Array,
    is_fitted: Array,
    prompts: Array,
    bootstrap: Bootstrap,
) -> tuple[int, dict[str, BootstrapEstimate]]:
    """Return the index of the best partition on the fitted rows, and its held-out metrics."""
    scores = [hits(each, truth, is_fitted, False)[is_fitted].mean() for each in partitions]
    best, is_scored = int(np.argmax(scores)), ~is_fitted & truth.any(1)
    metrics = {}
    for name, one_to_one in {"accuracy": True, "purity": False}.items():
        right = hits(partitions[best], truth, is_fitted, one_to_one)[is_scored]
        metrics[name] = bootstrap.mean(right, prompts[is_scored])
    return best, metrics
