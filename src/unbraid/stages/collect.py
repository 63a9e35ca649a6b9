"""Every job's generations in one table."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from unbraid.tables import read_table, write_table


def run(parts: list[Path], out: Path, *, generate: dict[str, Any]) -> None:
    rows = pa.concat_tables(read_table(part, "generations") for part in parts)
    write_table(out, "generations", rows, generate)
