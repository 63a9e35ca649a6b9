"""Assign the true strategies as codes. Only the `supervised` ceiling starts from these."""

from collections import defaultdict
from pathlib import Path

from unbraid.defaults import UNGROUPED
from unbraid.errors import UserError
from unbraid.storage.tables import Row, read_table, write_table


def run(samples: Path, labels: Path, out: Path, *, use_groups: bool) -> None:
    index = read_table(samples, "samples", ["sample_id", "group", "split"])
    labelled = index.append_column("label", read_table(labels, "labels")["label"])
    codes: dict[str, dict[str, int]] = defaultdict(dict)
    assignments: list[Row] = []
    for row in labelled.to_pylist():
        if row["split"] == "train" and len(row["label"]) == 1:
            group = row["group"] if use_groups else UNGROUPED
            code = codes[group].setdefault(row["label"][0], len(codes[group]))
            assignments.append({"sample_id": row["sample_id"], "group": group, "code": code})
    if not assignments:
        raise UserError(
            "No training sample follows exactly one strategy, so there are no labels to start "
            "from. Fit the base model for longer (base.steps), or check the labeller."
        )
    write_table(out, "assignments", assignments, {"use_groups": use_groups})
