"""Convert between an axis's number in axes.parquet and its place (index) among a model's axes.

The tables of single jobs, `steered` and `fidelity`, hold places. The table `steering` holds
numbers, and its settings list each group's numbers in the order of the places.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from unbraid.axes.axes import Axes
from unbraid.axes.axis import PARTITION
from unbraid.reading.groups import group_among
from unbraid.storage.frames import read_frame
from unbraid.storage.tables import read_settings


def number_of_flat_axis(searched: Path | None, group: str) -> int:
    """Return the number of the axis `code`, which comes after the axes in `searched`."""
    axes = Axes.load(searched).of(group) if searched else []
    return sum(axis.source != PARTITION for axis in axes)


def numbers_of_axes(assignments: Path, searched: Path | None, group: str) -> list[int]:
    """List the numbers of the axes of a model that started from the codes in `assignments`."""
    if numbers := read_settings(assignments, "assignments").get("numbers"):
        return list(numbers[group_among(numbers, group)])
    return [number_of_flat_axis(searched, group)]


def read_by_place(steering: Path) -> pl.DataFrame:
    """Read the table `steering` with places under `axis`. Older tables already hold places."""
    table = read_frame(steering, "steering")
    numbers: Mapping[str, Sequence[int]] = read_settings(steering, "steering").get("numbers", {})
    if not numbers:
        return table
    places = [numbers[group].index(axis) for group, axis in table["group", "axis"].rows()]
    return table.with_columns(axis=pl.Series(places, dtype=pl.Int64))
