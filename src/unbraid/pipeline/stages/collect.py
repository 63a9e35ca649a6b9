"""Join every job's generations into one table."""

from pathlib import Path

from unbraid.settings.schema import Generate
from unbraid.storage.tables import read_table, write_parts


def run(parts: list[Path], out: Path, *, generate: Generate) -> None:
    write_parts(out, "generations", (read_table(part, "generations") for part in parts), generate)
