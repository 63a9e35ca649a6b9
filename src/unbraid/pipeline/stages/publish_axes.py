"""Write the tables that users get: the axes by their names, and each response's value on each."""

from pathlib import Path
from typing import Any

from unbraid.axes.axes import Axes
from unbraid.axes.naming import check_names
from unbraid.axes.tables import assignments_table, axes_table, spans_table
from unbraid.storage.frames import Table


def run(
    found: Path,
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
    check_names(fitted := Axes.load(found), names, Path(memo))
    axes_table(axes := fitted.named(names), names, out)
    tables = Table(responses), Table(values), Table(prompts)
    assignments_table(axes, *tables, assignments)
    spans_table(axes, *tables, spans)
