"""Stored tables as polars frames, and metrics as CSV."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl
import pyarrow.compute as pc

from unbraid.storage.tables import among, read_table


def read_frame(
    paths: Path | Sequence[Path], name: str, where: pc.Expression | None = None
) -> pl.DataFrame:
    paths = [paths] if isinstance(paths, Path) else paths
    return pl.concat(pl.DataFrame(read_table(path, name, where=where)) for path in paths)


def read_held_out(samples: Path, reference: Path, labels: Path | None, split: str) -> pl.DataFrame:
    """One split's samples, with their `surprisal` and any `label`."""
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


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    frame.with_columns(pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'$1")).write_csv(path)
