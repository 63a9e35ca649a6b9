"""Stored tables as polars frames, whether they are kept in files or in memory."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from unbraid.storage import tables
from unbraid.storage.atomic import atomically
from unbraid.storage.tables import File, Row, among, read_table


@dataclass(frozen=True)
class Table:
    """A table in a Parquet file or, as the same bytes, in memory. It is read a part at a time."""

    file: File

    @classmethod
    def write(
        cls,
        path: Path | None,
        name: str,
        parts: Iterable[Sequence[Row] | pa.Table],
        settings: Mapping[str, Any],
        columns: Mapping[str, pa.DataType] | None = None,
    ) -> "Table":
        """Write a table part by part, as `write_parts` does. Without a path, it stays in memory."""
        if path:
            tables.write_parts(path, name, parts, settings, columns)
            return cls(path)
        tables.write_to(sink := pa.BufferOutputStream(), name, parts, settings, columns)
        return cls(sink.getvalue())

    @cached_property
    def content(self) -> str:
        return tables.content_of(self.file)

    @cached_property
    def settings(self) -> Row:
        return tables.read_settings(self.file, self.content)

    def __len__(self) -> int:
        return tables.count_rows(self.file, self.content)

    def __bool__(self) -> bool:
        return True  # even with no rows, so that `if table` asks whether there is one

    def frames(self, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        return map(pl.DataFrame, tables.read_parts(self.file, self.content, columns))

    def frame(self, columns: Sequence[str] | None = None) -> pl.DataFrame:
        return pl.DataFrame(read_table(self.file, self.content, columns))

    def with_users_columns(self) -> pl.DataFrame:
        """Return the whole table as it was written, with any columns beyond its schema."""
        file = self.file if isinstance(self.file, Path) else self.file.to_pybytes()
        return pl.read_parquet(file, glob=False)

    def save(self, path: Path) -> None:
        with atomically(path) as partial:
            if isinstance(self.file, Path):
                shutil.copyfile(self.file, partial)
            else:
                partial.write_bytes(self.file)


def read_frame(
    paths: Path | Sequence[Path], name: str, where: pc.Expression | None = None
) -> pl.DataFrame:
    paths = [paths] if isinstance(paths, Path) else paths
    parts = [pl.DataFrame(read_table(path, name, where=where)) for path in paths]
    return pl.concat(parts) if parts else pl.DataFrame(tables.empty_table(name))


def read_held_out(samples: Path, reference: Path, labels: Path | None, split: str) -> pl.DataFrame:
    """Return one split's samples, with their `surprisal` and any `label`."""
    frame = read_frame(samples, "samples", among("split", [split]))
    theirs = among("sample_id", frame["sample_id"])
    scores = read_table(reference, "reference", ["sample_id", "surprisal"], theirs)
    frame = frame.join(pl.DataFrame(scores), "sample_id")
    if labels:
        frame = frame.join(read_frame(labels, "labels", theirs), "sample_id")
    return frame.sort("sample_id")


def read_judged(steered: Path, verdicts: Path) -> pl.DataFrame:
    return read_frame(steered, "steered").hstack(read_frame(verdicts, "verdicts"))


def variants_in(frame: pl.DataFrame) -> list[str]:
    return frame["variant"].unique(maintain_order=True).to_list()


def write_csv(frame: pl.DataFrame, path: Path, figures: int | None = None) -> None:
    """Write CSV, with an apostrophe before any text that a spreadsheet would run as a formula.

    If `figures` is given, numbers are rounded to that many significant figures.
    """
    frame = frame.with_columns(pl.col(pl.Float64).round_sig_figs(figures)) if figures else frame
    frame.with_columns(pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'$1")).write_csv(path)
