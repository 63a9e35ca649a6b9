"""How well an axis, or any other partition, agrees with a true choice."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment

from unbraid.analysis.estimates import Bootstrap, BootstrapEstimate
from unbraid.analysis.labellers import Choices
from unbraid.axes.axes import Axes
from unbraid.axes.features import Array
from unbraid.progress import track
from unbraid.reading.response_frames import COLUMNS
from unbraid.seeds import stable_seed
from unbraid.storage.frames import Table

# Their labels say which cluster is which value, and which of a method's partitions is scored.
MOST_FITTED_PROMPTS = 150
# From a group's responses, and which of them may be fitted on, to other methods' partitions.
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
    """Scores the found axes against the labels of the prompts in `split`, beside chance."""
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
                best, metrics = best_match(partitions, truth, is_fitted, prompts, bootstrap)
                row = {"group": group, "truth": name, "method": method}
                if method == "axes" and found:
                    row |= {"axis": best, "explained_by": found[best].explained_by}
                results += [row | {"metric": key} | each.to_row() for key, each in metrics.items()]
    return Table.write(out, "axis_metrics", [results], {"split": split, "resamples": resamples})


def truths(pairs: Sequence[tuple[str, str]], choices_of: Choices) -> dict[str, Array]:
    """For each true choice, [responses, values]: what each response is, and nothing if invalid."""
    choices = choices_of(pairs)
    tables = {}
    for name in {name: None for each in choices for name in each}:
        values = sorted({value for each in choices for value in each.get(name, ())})
        if len(values) > 1:
            tables[name] = np.array([[v in each.get(name, ()) for v in values] for each in choices])
    return tables


def hits(codes: Array, truth: Array, is_fitted: Array, one_to_one: bool) -> Array:
    """Whether each code's true value, as the fitted rows have it, is the response's.

    The code -1 stands for no value, which is never right.
    """
    has = codes[is_fitted] == np.arange(max(1, codes.max() + 1))[:, None]
    counts = has.astype(float) @ truth[is_fitted]
    meaning = counts.argmax(1)
    if one_to_one:
        meaning = np.full(len(counts), -1)
        matched, values = linear_sum_assignment(counts, maximize=True)
        meaning[matched] = values
    meant = np.where(codes < 0, -1, meaning[codes])
    return np.asarray((meant >= 0) & truth[np.arange(len(codes)), meant])


def best_match(
    partitions: Sequence[Array],
    truth: Array,
    is_fitted: Array,
    prompts: Array,
    bootstrap: Bootstrap,
) -> tuple[int, dict[str, BootstrapEstimate]]:
    """The partition that suits the fitted rows best, and its metrics on the valid others."""
    scores = [hits(each, truth, is_fitted, False)[is_fitted].mean() for each in partitions]
    best, is_scored = int(np.argmax(scores)), ~is_fitted & truth.any(1)
    metrics = {}
    for name, one_to_one in {"accuracy": True, "purity": False}.items():
        right = hits(partitions[best], truth, is_fitted, one_to_one)[is_scored]
        metrics[name] = bootstrap.mean(right, prompts[is_scored])
    return best, metrics
