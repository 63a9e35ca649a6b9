"""The supervised ceiling's codes, named by their labels."""

import json
from pathlib import Path

from unbraid.storage.tables import read_rows


def run(assignments: Path, labels: Path, out: Path) -> None:
    label_of = {row["sample_id"]: row["label"] for row in read_rows(labels, "labels")}
    found: dict[str, dict[int, str]] = {}
    for row in read_rows(assignments, "assignments"):
        found.setdefault(row["group"], {})[row["code"]] = label_of[row["sample_id"]][0]
    out.write_text(json.dumps({g: [own[n] for n in sorted(own)] for g, own in found.items()}))
