"""Score the axes against the withheld labels, on held-out prompts, and beside any rivals."""

from pathlib import Path

import numpy as np
import polars as pl

from unbraid.analysis.axis_metrics import best_match, truths
from unbraid.analysis.bootstrap import Bootstrap
from unbraid.analysis.labellers import Labelling
from unbraid.axes.naming import group_of, read_found
from unbraid.progress import track
from unbraid.reading.response_frames import frames
from unbraid.seeds import stable_seed
from unbraid.settings.schema import Evaluate
from unbraid.storage.frames import read_frame, write_csv
from unbraid.storage.tables import read_parts, write_table

# Their labels say which cluster is which value, and which of a method's partitions is scored.
MOST_FITTED_PROMPTS = 150


def run(
    found: Path,
    values: Path,
    responses: Path,
    features: list[Path],
    feature_indices: list[Path],
    codes: Path | None,
    out: Path,
    csv: Path,
    *,
    labelling: Labelling,
    split: str,
    evaluate: Evaluate,
    seed: int,
) -> None:
    search, results = read_found(found), []
    index = pl.concat(frames(responses, ["prompt_id", "group", "split"])).unique()
    is_early = pl.col("prompt_id").rank("dense").over("group", "split") <= MOST_FITTED_PROMPTS
    wanted = index.filter((pl.col("split") == split) | (is_early & (pl.col("split") == "train")))
    aligned = zip(frames(responses), read_parts(values, "axis_values"), strict=True)
    parts = (part.with_columns(pl.DataFrame(read)["values"]) for part, read in aligned)
    table = pl.concat(part.join(wanted, "prompt_id", how="semi") for part in parts)
    for rows in track(table.sort("group", "sample_id").partition_by("group"), "evaluating"):
        group, prompts = rows["group"][0], rows["prompt_id"].to_numpy()
        is_fitted = (rows["split"] == "train").to_numpy()
        axes = search["groups"][group_of(search, group)]["axes"]
        nothing = [np.zeros(len(rows), dtype=int)]
        methods = {"axes": list(np.array(rows["values"].to_list()).T) or nothing}
        if codes:
            from unbraid.model.evaluation.axis_rivals import rivals  # only these need torch
            from unbraid.model.features.stored import StoredFeatures

            code_of = dict(read_frame(codes, "assignments").select("sample_id", "code").rows())
            methods |= rivals(
                rows, is_fitted, StoredFeatures(features, feature_indices), code_of, seed
            )
        methods["chance"] = nothing
        bootstrap = Bootstrap(prompts[~is_fitted], evaluate["bootstrap"], stable_seed(group))
        for name, truth in truths(rows.select("prompt", "response").rows(), labelling).items():
            for method, partitions in methods.items():
                best, metrics = best_match(partitions, truth, is_fitted, prompts, bootstrap)
                row = {"group": group, "truth": name, "method": method}
                if method == "axes" and axes:
                    row |= {"axis": best, "explained_by": axes[best]["explained_by"]}
                results += [row | {"metric": key} | each.to_row() for key, each in metrics.items()]
    write_table(out, "axis_metrics", results, {"split": split, "evaluate": evaluate})
    write_csv(read_frame(out, "axis_metrics").with_columns(pl.col(pl.Float64).round(4)), csv)
