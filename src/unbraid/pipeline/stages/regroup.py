"""The first assignment, with the clusters that the user merged or dropped."""

from pathlib import Path

from unbraid.axes.named_clusters import checked_counts
from unbraid.axes.names import renumbered
from unbraid.storage.tables import read_table, write_table


def run(
    assignments: Path,
    out: Path,
    *,
    changes: dict[str, dict[str, int | None]],
    said: dict[str, dict[str, str]],
    memo: str,
) -> None:
    """It checks what was `said` itself, since training does not wait for the names."""
    table = read_table(assignments, "assignments")
    checked_counts(table, {g: {int(k): e for k, e in own.items()} for g, own in said.items()}, memo)
    rows = table.to_pylist()
    count = max(row["code"] for row in rows) + 1
    code_of = {
        group: renumbered({int(k): to for k, to in changes.get(group, {}).items()}, count)
        for group in {row["group"] for row in rows}
    }
    kept = [
        row | {"code": code_of[row["group"]][row["code"]]}
        for row in rows
        if row["code"] in code_of[row["group"]]
    ]
    write_table(out, "assignments", kept, {"changes": changes})
