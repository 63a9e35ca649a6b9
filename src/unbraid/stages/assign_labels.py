"""The true strategies as codes. Only the `supervised` ceiling starts from this."""

from collections import defaultdict
from pathlib import Path

from unbraid.errors import UserError
from unbraid.prompts.groups import without_groups
from unbraid.tables import Row, read_rows, write_table


def run(samples: Path, labels: Path, out: Path, *, use_groups: bool) -> None:
    label_of = {row["sample_id"]: row["label"] for row in read_rows(labels, "labels")}
    codes: dict[str, dict[str, int]] = defaultdict(dict)
    assignments: list[Row] = []
    rows = read_rows(samples, "samples")
    for row in rows if use_groups else without_groups(rows):
        label, known = label_of[row["sample_id"]], codes[row["group"]]
        if row["split"] == "train" and len(label) == 1:
            assignments.append(row | {"code": known.setdefault(label[0], len(known))})
    if not assignments:
        raise UserError(
            "No training sample follows exactly one strategy, so there are no labels to start "
            "from. Fit the base model for longer (base.steps)."
        )
    write_table(out, "assignments", assignments, {"use_groups": use_groups})
