"""Judge the generator and its rivals alike: did the value that was asked for come?"""

from pathlib import Path

import polars as pl

from unbraid.analysis.bootstrap import Bootstrap
from unbraid.analysis.control import control_metrics
from unbraid.analysis.judges import judgements
from unbraid.model.samples import clustered_samples
from unbraid.pipeline.labelling import Labelling, choices_for
from unbraid.progress import track
from unbraid.seeds import stable_seed
from unbraid.settings.schema import Evaluate
from unbraid.storage.frames import read_frame, write_csv
from unbraid.storage.tables import write_table

MOST_FITTED_SAMPLES = 4000
METHOD = ["variant", "seed", "method", "axis"]


def run(
    samples: Path,
    assignments: Path,
    steered: list[Path],
    out: Path,
    csv: Path,
    *,
    labelling: Labelling | None,
    evaluate: Evaluate,
) -> None:
    table, results = read_frame(steered, "steered"), []
    table = table.filter(pl.col("axis").is_not_null() | (pl.col("method") == "independent"))
    for own in track(table.partition_by("group"), "judging"):
        group, rows = own["group"][0], own.with_row_index("row")
        training = pl.DataFrame(clustered_samples(samples, assignments, group))
        training = training.sort("sample_id").head(MOST_FITTED_SAMPLES)
        asked, base = rows.drop_nulls("axis"), rows.filter(method="independent")
        sizes = asked.group_by("axis").agg(pl.max("axis_value") + 1).sort("axis")["axis_value"]
        judged = judgements(
            training, rows, sizes.to_list(), choices_for(labelling) if labelling else None
        )
        bootstrap = Bootstrap(rows["prompt_id"], evaluate["bootstrap"], stable_seed(group))
        for each in [*asked.partition_by(METHOD), *_unsteered(base, sizes.to_list())]:
            names = each.select(*METHOD, "setting", "group").row(0, named=True)
            names["judge"] = judged[names["axis"]].judge
            for metric, estimate in control_metrics(each, base, judged, bootstrap).items():
                results.append(names | {"metric": metric} | estimate.to_row())
    write_table(out, "steering", results, {"evaluate": evaluate})
    write_csv(read_frame(out, "steering"), csv, figures=4)


def _unsteered(base: pl.DataFrame, sizes: list[int]) -> list[pl.DataFrame]:
    """Chance: the base model's samples, as if each had been asked for every value."""
    return [
        pl.concat(base.with_columns(axis=axis, axis_value=value) for value in range(size))
        for axis, size in enumerate(sizes)
    ]
