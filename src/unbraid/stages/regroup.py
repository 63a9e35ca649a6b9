"""The first assignment, with the clusters that the user merged or dropped."""

from pathlib import Path

from unbraid.discovery.names import renumbered
from unbraid.storage.tables import read_rows, write_table


def run(assignments: Path, out: Path, *, changes: dict[str, dict[str, int | None]]) -> None:
    rows = read_rows(assignments, "assignments")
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
