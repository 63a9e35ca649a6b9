"""Stored tables as polars frames, and metrics as CSV."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from unbraid.tables import read_table


def read_frame(paths: Path | Sequence[Path], name: str) -> pl.DataFrame:
    paths = [paths] if isinstance(paths, Path) else paths
    return pl.concat(pl.DataFrame(read_table(path, name)) for path in paths)


def variants_in(frame: pl.DataFrame) -> list[str]:
    return frame["variant"].unique(maintain_order=True).to_list()


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    frame.with_columns(pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'$1")).write_csv(path)
