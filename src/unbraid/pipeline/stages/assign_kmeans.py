"""Make the first assignment of the `kmeans` baseline.

The head's search is repeated, so that k-means gets the same features and number of codes.
"""

from pathlib import Path

from unbraid.model.partition.assignment import GroupSearch
from unbraid.progress import track
from unbraid.settings.schema import Assign
from unbraid.storage.tables import read_rows, write_parts


def run(features: Path, feature_index: Path, out: Path, *, assign: Assign, seed: int) -> None:
    index = read_rows(feature_index, "feature_index")
    groups = track(sorted({row["group"] for row in index}), "assigning")
    parts = (GroupSearch(features, index, group, assign, seed).by_k_means() for group in groups)
    write_parts(out, "assignments", parts, {"assign": assign, "seed": seed})
