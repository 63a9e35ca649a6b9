"""Join every job's generations into one table."""

from pathlib import Path

import polars as pl

from unbraid.settings.schema import Generate
from unbraid.storage.frames import read_frame
from unbraid.storage.tables import read_table, write_parts


def run(
    base: Path | None, parts: list[Path], steered: list[Path], out: Path, *, generate: Generate
) -> None:
    """A guided model's generations are its `steered` responses under each code."""
    tables = [read_table(part, "generations") for part in filter(None, [base, *parts])]
    centres = read_frame(steered, "steered").filter(method="generator")
    no_z = pl.lit(None, pl.List(pl.Float32))
    centres = centres.with_columns(kind=pl.lit("centre"), draw="code", z=no_z)
    write_parts(out, "generations", [*tables, centres.to_arrow()], generate)
