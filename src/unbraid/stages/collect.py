"""Every job's generations in one table."""

from pathlib import Path
from typing import Any

from unbraid.tables import read_rows, write_table


def run(parts: list[Path], out: Path, *, generate: dict[str, Any]) -> None:
    rows = [row for part in parts for row in read_rows(part, "generations")]
    write_table(out, "generations", rows, generate)
