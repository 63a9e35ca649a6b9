"""Join every job's generations into one table."""

from pathlib import Path

from unbraid.settings.schema import Generate
from unbraid.storage.tables import among, read_rows, read_table, write_parts


def run(
    base: Path | None, parts: list[Path], steered: list[Path], out: Path, *, generate: Generate
) -> None:
    """Join the tables. A guide's generations are its `steered` responses under each code."""
    tables = [read_table(part, "generations") for part in filter(None, [base, *parts])]
    centres = [
        row | {"kind": "centre", "draw": row["code"]}
        for part in steered
        for row in read_rows(part, "steered", among("method", ["generator"]))
    ]
    write_parts(out, "generations", [*tables, *filter(None, [centres])], generate)
