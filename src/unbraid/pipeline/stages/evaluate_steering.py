"""Judge the generator and its rivals alike, by whether a response has the requested value."""

from pathlib import Path

import polars as pl

from unbraid.analysis.control import control_metrics, judgements, quality_metrics, token_vectors
from unbraid.analysis.estimates import Bootstrap
from unbraid.model.samples import MOST_FITTED_SAMPLES, clustered_samples
from unbraid.pipeline.axis_numbers import numbers_of_axes
from unbraid.pipeline.labelling import Labelling, choices_for
from unbraid.progress import track
from unbraid.seeds import stable_seed
from unbraid.settings.schema import Evaluate
from unbraid.storage.frames import read_frame, write_csv
from unbraid.storage.tables import Row, write_table

METHOD = ["variant", "seed", "method", "setting", "axis"]


def run(
    samples: Path,
    assignments: Path,
    searched: Path | None,
    steered: list[Path],
    fidelity: list[Path],
    out: Path,
    csv: Path,
    *,
    labelling: Labelling | None,
    evaluate: Evaluate,
) -> None:
    table, results = read_frame(steered, "steered"), list[Row]()
    table = table.filter(pl.col("axis").is_not_null() | (pl.col("method") == "independent"))
    replayed = read_frame(fidelity, "fidelity")
    for own in track(table.partition_by("group"), "judging"):
        group, rows = own["group"][0], own.with_row_index("row")
        training = pl.DataFrame(clustered_samples(samples, assignments, group, MOST_FITTED_SAMPLES))
        vectors = token_vectors(training := training.sort("sample_id"), rows)
        asked, base = rows.drop_nulls("axis"), rows.filter(method="independent")
        sizes = asked.group_by("axis").agg(pl.max("axis_value") + 1).sort("axis")["axis_value"]
        judged = judgements(
            training, rows, sizes.to_list(), choices_for(labelling) if labelling else None
        )
        bootstrap = Bootstrap(rows["prompt_id"], evaluate["bootstrap"], stable_seed(group))
        for each in [*asked.partition_by(METHOD), *_unsteered(base, sizes.to_list())]:
            names = each.select(*METHOD, "group").row(0, named=True)
            names["judge"] = judged[names["axis"]].judge
            for metric, estimate in control_metrics(each, base, judged, bootstrap).items():
                results.append(names | {"metric": metric} | estimate.to_row())
            for value, metric, estimate in quality_metrics(each, base, judged, vectors, bootstrap):
                results.append(names | {"metric": metric, "axis_value": value} | estimate.to_row())
        for each in replayed.filter(group=group).partition_by(METHOD):
            names = each.select(*METHOD, "group").row(0, named=True)
            names |= {"judge": judged[names["axis"]].judge, "metric": "marginal_kl"}
            prompts = each["prompt_id"]
            of_its_own = Bootstrap(prompts, evaluate["bootstrap"], stable_seed(group))
            results.append(names | of_its_own.mean(each["marginal_kl"].to_list(), prompts).to_row())
    groups = dict.fromkeys(row["group"] for row in results)
    numbers = {group: numbers_of_axes(assignments, searched, group) for group in groups}
    results = [row | {"axis": numbers[row["group"]][row["axis"]]} for row in results]
    write_table(out, "steering", results, {"evaluate": evaluate, "numbers": numbers})
    write_csv(read_frame(out, "steering"), csv, figures=4)


def _unsteered(base: pl.DataFrame, sizes: list[int]) -> list[pl.DataFrame]:
    """Build the chance baseline: the base model's samples, as if asked for each value in turn."""
    return [
        pl.concat(base.with_columns(axis=axis, axis_value=value) for value in range(size))
        for axis, size in enumerate(sizes)
    ]
