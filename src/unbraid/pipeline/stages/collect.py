"""Every job's generations in one table."""

from pathlib import Path
from typing import Any

from unbraid.storage.tables import read_table, write_parts


def run(parts: list[Path], out: Path, *, generate: dict[str, Any]) -> None:
    write_parts(out, "generations", (read_table(part, "generations") for part in parts), generate)
