"""Merge and drop the flat partition's codes, as the user's names for its values say."""

from pathlib import Path
from typing import Any

from unbraid.axes.flat import names_of_codes
from unbraid.settings.axis_names import Merges, new_numbers
from unbraid.storage.tables import read_rows, write_table


def run(
    assignments: Path, out: Path, *, changes: dict[str, Merges], said: dict[str, Any], memo: str
) -> None:
    """`said` is the config's `axes`. It is only checked here, so renaming retrains nothing."""
    names_of_codes(assignments, said, Path(memo))
    rows = read_rows(assignments, "assignments")
    count = max(row["code"] for row in rows) + 1
    code_of = {
        group: new_numbers(changes.get(group, {}), count) for group in {e["group"] for e in rows}
    }
    rows = [row | {"code": code_of[row["group"]][row["code"]]} for row in rows]
    write_table(
        out, "assignments", [e for e in rows if e["code"] is not None], {"changes": changes}
    )
