"""Whether the clusters are still those that the user's words were meant for."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from unbraid.axes.names import check_words
from unbraid.errors import UserError


def checked_counts(
    table: pa.Table, words: Mapping[str, Mapping[int, Any]], memo: str
) -> dict[str, int]:
    """Each group's number of clusters. `memo` is a file that outlives the jobs."""
    last_codes = table.group_by("group").aggregate([("code", "max")]).sort_by("group")
    counts = {row["group"]: row["code_max"] + 1 for row in last_codes.to_pylist()}
    clusters = hashlib.sha256(json.dumps(table.to_pydict()).encode()).hexdigest()
    if any(words.values()):
        if Path(memo).exists() and Path(memo).read_text() not in ("", clusters):
            raise UserError(
                "The clusters have changed since `codes` was written, so its numbers may mean "
                "others now. Look at the preview again, correct `codes`, and then run."
            )
        check_words(words, counts)
        Path(memo).write_text(clusters)
    return counts
