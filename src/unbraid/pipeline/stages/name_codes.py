"""Check what the user says about the clusters, and work out each code's name."""

import json
from pathlib import Path

from unbraid.axes.named_clusters import checked_counts
from unbraid.axes.names import names_of_codes
from unbraid.storage.tables import read_table


def run(assignments: Path, out: Path, *, codes: dict[str, dict[str, str]], memo: str) -> None:
    words = {group: {int(k): word for k, word in said.items()} for group, said in codes.items()}
    counts = checked_counts(read_table(assignments, "assignments"), words, memo)
    names = {group: names_of_codes(words.get(group, {}), count) for group, count in counts.items()}
    out.write_text(json.dumps(names))
