"""Write the tables that users get: the axes by their names, and each response's value on each."""

from pathlib import Path
from typing import Any

from unbraid.axes.earlier.names import load_with_rules
from unbraid.axes.naming import check_names
from unbraid.axes.shares import counted
from unbraid.axes.tables import assignments_table, axes_table, other_column_types, spans_table
from unbraid.axes.written_names.stored import load_names, with_all_names
from unbraid.storage.frames import Table


def run(
    found: Path,
    written: Path | None,
    values: Path,
    responses: Path,
    prompts: Path,
    out: Path,
    assignments: Path,
    spans: Path,
    *,
    names: dict[str, Any],
    memo: str,
) -> None:
    check_names(fitted := load_with_rules(found), names, Path(memo))
    axes = with_all_names(fitted, names, load_names(written, fitted))
    tables = Table(responses), Table(values), Table(prompts)
    types = other_column_types(Table(responses), Table(prompts))
    assigned = assignments_table(axes, *tables, assignments, types=types)
    axes_table(counted(axes, assigned), names, out)
    spans_table(axes, *tables, spans, types=types)
