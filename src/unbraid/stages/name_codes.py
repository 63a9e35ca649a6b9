"""Check what the user says about the clusters, and work out each code's name."""

import hashlib
import json
from pathlib import Path

from unbraid.discovery.names import check_words, names_of_codes
from unbraid.errors import UserError
from unbraid.storage.tables import read_table


def run(assignments: Path, out: Path, *, codes: dict[str, dict[str, str]], memo: str) -> None:
    """`memo` is a file that outlives this job, and says which clusters the words were meant for."""
    table = read_table(assignments, "assignments")
    last_codes = table.group_by("group").aggregate([("code", "max")]).sort_by("group")
    counts = {row["group"]: row["code_max"] + 1 for row in last_codes.to_pylist()}
    words = {group: {int(k): word for k, word in said.items()} for group, said in codes.items()}
    clusters = hashlib.sha256(json.dumps(table.to_pydict()).encode()).hexdigest()
    if any(words.values()):
        if Path(memo).exists() and Path(memo).read_text() not in ("", clusters):
            raise UserError(
                "The clusters have changed since `codes` was written, so its numbers may mean "
                "others now. Look at the preview again, correct `codes`, and then run."
            )
        check_words(words, counts)
        Path(memo).write_text(clusters)
    names = {group: names_of_codes(words.get(group, {}), count) for group, count in counts.items()}
    out.write_text(json.dumps(names))
