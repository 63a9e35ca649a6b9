"""Extract the features of the samples that `features` skipped, so that all can be read."""

from pathlib import Path

import pyarrow.compute as pc

from unbraid.model.features.stored import write_features
from unbraid.settings.schema import Compute
from unbraid.storage.tables import Row, among, read_rows, read_table, write_table


def run(
    samples: Path,
    done: Path,
    base: Path,
    out: Path,
    feature_index: Path,
    scratch: Path,
    *,
    compute: Compute,
) -> None:
    seen = pc.list_flatten(read_table(done, "feature_index")["sample_ids"]).to_pylist()
    alike: dict[tuple[str | int, ...], Row] = {}
    for row in read_rows(samples, "samples", ~among("sample_id", seen)):
        first = alike.setdefault((row["prompt_id"], *row["response_ids"]), row | {"sample_ids": []})
        first["sample_ids"].append(row["sample_id"])
    write_features(list(alike.values()), base, compute, scratch, out)
    write_table(feature_index, "feature_index", list(alike.values()), {})
