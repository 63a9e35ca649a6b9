"""The tables that users get: the axes, and each response's value on each."""

from collections.abc import Iterator, Mapping
from math import ceil
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from unbraid.axes.axes import Axes
from unbraid.axes.readers.base import ModelFeatures
from unbraid.axes.readers.labels import ColumnReader
from unbraid.progress import track
from unbraid.reading.other_columns import column_types, typed_columns
from unbraid.reading.response_frames import COLUMNS, searched_frames
from unbraid.storage.frames import Table
from unbraid.storage.schemas import SCHEMAS
from unbraid.storage.tables import ROWS_AT_ONCE

OURS = SCHEMAS["axis_assignments"]


def read_values(
    axes: Axes, responses: Table, out: Path | None, model_features: ModelFeatures | None = None
) -> Table:
    """Every response's value on each axis, in the responses' order."""
    readers = [axis.reader for group in axes.groups.values() for axis in group.axes]
    columns = ["columns"] * any(isinstance(reader, ColumnReader) for reader in readers)
    parts = track(searched_frames(responses, True, columns), "assigning", _parts_of(responses))
    return Table.write(out, "axis_values", (axes.values(e, model_features) for e in parts), {})


def axes_table(axes: Axes, names: Mapping[str, Any], out: Path | None) -> Table:
    """A row for each group, axis and value. It records the `names` that `axes` has been given."""
    rows = [
        vars(axis)
        | vars(value)
        | {"group": name, "axis": axis.number, "axis_name": axis.name}
        | {"value": number, "value_name": value.name}
        for name, group in axes.groups.items()
        for axis in group.axes
        for number, value in enumerate(axis.values)
    ]
    return Table.write(out, "axes", [rows], {"names": names})


def assignments_table(
    axes: Axes,
    responses: Table,
    values: Table,
    prompts: Table | None,
    out: Path | None,
    facts: Mapping[str, Any] | None = None,
) -> Table:
    """A row for each response and axis, with the user's other columns.

    Those are the response's own or, if it was sampled here, those of its row among `prompts`.
    """

    def with_other_columns(columns: list[str]) -> Iterator[pl.DataFrame]:
        if responses.content == "responses":
            return responses.frames([*columns, "columns"])
        assert prompts
        others = prompts.frame(["prompt_id", "columns"])
        return (
            e.join(others, "prompt_id", maintain_order="left") for e in responses.frames(columns)
        )

    types = column_types(part["columns"].to_list() for part in with_other_columns(["prompt_id"]))
    aligned = zip(with_other_columns(COLUMNS), values.frames(), strict=True)
    parts = (_assignments(axes, *e, types) for e in track(aligned, "writing", _parts_of(responses)))
    columns = OURS | {_beside_ours(name): dtype for name, dtype in types.items()}
    return Table.write(out, "axis_assignments", parts, facts or {}, columns)


def spans_table(
    axes: Axes, responses: Table, values: Table, prompts: Table | None, out: Path | None
) -> Table:
    """Where in each response each of its values shows, with the user's other columns."""
    return Table.write(out, "spans", [], {})


def _parts_of(table: Table) -> int:
    return ceil(len(table) / ROWS_AT_ONCE)


def _assignments(
    axes: Axes, rows: pl.DataFrame, values: pl.DataFrame, types: Mapping[str, pa.DataType]
) -> pa.Table:
    """One part of that table. A response whose value is dropped, or missing, has null."""
    parts = [pl.DataFrame(schema={"row": pl.UInt32})]
    for own in values.with_row_index("row").with_columns(rows["group"]).partition_by("group"):
        for axis in axes.of(own["group"][0]):
            read = pl.col("values").list.get(axis.number)
            value = read.replace_strict(dict(enumerate(axis.new_values)), return_dtype=pl.Int64)
            names = {number: each.name for number, each in enumerate(axis.values)}
            probability = pl.col("probabilities").list.get(axis.number)
            part = own.select(
                "row",
                axis=axis.number,
                axis_name=pl.lit(axis.name),
                value=value,
                value_name=value.replace_strict(names, return_dtype=pl.String),
                probability=pl.when(value.is_not_null()).then(probability),
            )
            parts.append(part)
    long = pl.concat(parts, how="diagonal").sort("row", maintain_order=True)
    others = typed_columns(rows["columns"].to_list(), types)
    columns = {name: rows[name].to_arrow() for name in rows.columns if name in OURS}
    table = pa.table(columns | {_beside_ours(name): each for name, each in others.items()})
    table = table.take(long["row"].to_numpy())
    for name in ("axis", "axis_name", "value", "value_name", "probability"):
        column = long.get_column(name, default=pl.Series(dtype=pl.Null))
        table = table.append_column(name, column.to_arrow())
    return table


def _beside_ours(name: str) -> str:
    return f"{name}_original" if name in OURS else name
