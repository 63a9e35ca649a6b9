"""The tables that users get: the axes, and each response's value on each."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from unbraid.axes.axes import Axes
from unbraid.axes.axis import SENTENCE, Axis
from unbraid.axes.readers.base import ModelFeatures
from unbraid.axes.readers.labels import ColumnReader
from unbraid.axes.readers.taught import TaughtReader
from unbraid.axes.rules.naming import as_text
from unbraid.axes.values import in_slices, values_of
from unbraid.progress import track
from unbraid.reading.other_columns import column_types, typed_columns
from unbraid.reading.response_frames import COLUMNS, searched_frames
from unbraid.storage.frames import Table
from unbraid.storage.schemas import SCHEMAS
from unbraid.storage.tables import ROWS_AT_ONCE, read_parts

OURS, OUR_SPANS = SCHEMAS["axis_assignments"], SCHEMAS["spans"]
STEP_RATE = {"step_rate": pa.float64()}
READ = ["values", "probabilities", "rates"]
# Each of a response's rows repeats its text, so only this many characters are laid out at once.
CHARACTERS_WRITTEN_AT_ONCE = 16_000_000
VALUE = ["group", "axis", "value"]
NARROW_ROWS = 2**18  # the rows that are read at once if they hold only numbers and ids


def read_values(
    axes: Axes, responses: Table, out: Path | None, model_features: ModelFeatures | None = None
) -> Table:
    """Read every response's value and spans on each axis, in the responses' order."""
    readers = [axis.reader for group in axes.groups.values() for axis in group.axes]
    columns = ["columns"] * any(isinstance(reader, ColumnReader) for reader in readers)
    parts = track(searched_frames(responses, True, columns), "assigning", _parts_of(responses))
    return Table.write(out, "axis_values", (values_of(axes, e, model_features) for e in parts), {})


def axes_table(axes: Axes, names: Mapping[str, Any], out: Path | None) -> Table:
    """Write a row for each group, axis and value, and record the user's `names`.

    Pass the axes through `counted` first, or the table will not say what its shares are of.
    """
    rows = [
        vars(axis)
        | vars(value)
        | {"group": name, "axis": axis.number, "axis_name": axis.name}
        | {"value": number, "value_name": value.name}
        | {"regex": axis.regex(number), "typical": as_text(value.typical) or None}
        | ({} if value.is_absence else _accuracy_columns(axis, len(axes.groups) == 1))
        for name, group in axes.groups.items()
        for axis in group.axes
        for number, value in enumerate(axis.values)
    ]
    return Table.write(out, "axes", [rows], {"names": names})


def _accuracy_columns(axis: Axis, is_the_only_group: bool) -> dict[str, float]:
    if not (isinstance(axis.reader, TaughtReader) and (accuracy := axis.reader.accuracy)):
        return {}
    figures = {"precision": accuracy["precision"], "recall": accuracy["recall"]}
    # The corrected share is the whole table's, and would mislead beside one group's share.
    figures |= {"corrected_share": accuracy["share"] if is_the_only_group else None}
    return {
        name + end: figure
        for name, interval in figures.items()
        for end, figure in zip(("", "_low", "_high"), interval or (), strict=False)
    }


def assignments_table(
    axes: Axes,
    responses: Table,
    values: Table,
    prompts: Table | None,
    out: Path | None,
    facts: Mapping[str, Any] | None = None,
    *,
    types: Mapping[str, pa.DataType] | None = None,
) -> Table:
    """Write a row for each response and axis, with the user's other columns.

    Those columns are the response's own or, for a sample, its prompt's. Finding their `types` takes
    a pass over the table, so give them if they are known.
    """
    types = other_column_types(responses, prompts) if types is None else types
    most_axes = max((len(group.axes) for group in axes.groups.values()), default=0)
    aligned = zip(with_other_columns(responses, prompts, COLUMNS), values.frames(READ), strict=True)
    parts = (
        _assignments(axes, rows[some], read[some], types)
        for rows, read in track(aligned, "writing", _parts_of(responses))
        for some in in_slices(rows, CHARACTERS_WRITTEN_AT_ONCE // max(1, most_axes))
    )
    has_steps = any(e.unit == SENTENCE for group in axes.groups.values() for e in group.axes)
    columns = (
        OURS
        | (STEP_RATE if has_steps else {})
        | {_beside(OURS, name): dtype for name, dtype in types.items()}
    )
    return Table.write(out, "axis_assignments", parts, facts or {}, columns)


def spans_table(
    axes: Axes,
    responses: Table,
    values: Table,
    prompts: Table | None,
    out: Path | None,
    *,
    types: Mapping[str, pa.DataType],
) -> Table:
    """Write a row for each place at which a value shows, with the user's other columns."""
    rows = with_other_columns(responses, prompts, ["sample_id", "prompt_id", "group"])
    aligned = zip(rows, values.frames(["spans"]), strict=True)
    parts = (part for each in aligned for part in _spans(axes, *each, types))
    columns = OUR_SPANS | {_beside(OUR_SPANS, name): dtype for name, dtype in types.items()}
    return Table.write(out, "spans", parts, {}, columns)


def table_of_rows(
    name: str,
    entries: pl.DataFrame,
    responses: Table,
    prompts: Table | None,
    settings: Mapping[str, Any],
    out: Path | None,
) -> Table:
    """Write a row for each entry, with its response's own columns and the user's other columns.

    An entry's `row` is its response's index in the table.
    """
    parts, start = [], 0
    for part in with_other_columns(responses, prompts, COLUMNS):
        own = entries.with_row_index("place").filter(
            pl.col("row").is_between(start, start + len(part) - 1)
        )
        # Adding nothing makes a copy. A mere slice would keep all of the part's text in memory.
        parts.append(own.hstack(part[own["row"].cast(pl.Int64) - start].select(pl.all() + "")))
        start += len(part)
    rows, ours = pl.concat(parts).sort("place"), SCHEMAS[name]
    types = other_column_types(responses, prompts)
    columns = ours | {_beside(ours, name): dtype for name, dtype in types.items()}
    return Table.write(out, name, [_own_columns(rows, ours, types)], settings, columns)


def other_column_types(responses: Table, prompts: Table | None) -> dict[str, pa.DataType]:
    """Return the type of each of the user's other columns."""
    parts = with_other_columns(responses, prompts, ["prompt_id"])
    return column_types(part["columns"].to_list() for part in parts)


def with_other_columns(
    responses: Table, prompts: Table | None, columns: list[str]
) -> Iterator[pl.DataFrame]:
    """Yield parts with `columns` and the user's other columns. A sample has its prompt's."""
    if responses.content == "responses":
        return responses.frames([*columns, "columns"])
    assert prompts
    others = prompts.frame(["prompt_id", "columns"])
    return (e.join(others, "prompt_id", maintain_order="left") for e in responses.frames(columns))


def _parts_of(table: Table) -> int:
    return ceil(len(table) / ROWS_AT_ONCE)


def _assignments(
    axes: Axes, rows: pl.DataFrame, values: pl.DataFrame, types: Mapping[str, pa.DataType]
) -> pa.Table:
    """Return one part of the assignments. A dropped or missing value is null."""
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
                step_rate=pl.col("rates").list.get(axis.number),
            )
            parts.append(part)
    long = pl.concat(parts, how="diagonal").sort("row", maintain_order=True)
    table = _own_columns(rows, OURS, types).take(long["row"].to_numpy())
    for name in ("axis", "axis_name", "value", "value_name", "probability", "step_rate"):
        column = long.get_column(name, default=pl.Series(dtype=pl.Null))
        table = table.append_column(name, column.to_arrow())
    return table


def _spans(
    axes: Axes, rows: pl.DataFrame, values: pl.DataFrame, types: Mapping[str, pa.DataType]
) -> Iterator[pa.Table]:
    """Yield parts of the table of spans. Dropped axes and values have no spans."""
    renumbering = pl.DataFrame(
        [
            (group, axis.number, read, value)
            for group in rows["group"].unique()
            for axis in axes.of(group)
            for read, value in enumerate(axis.new_values)
            if value is not None
        ],
        {"group": pl.String} | dict.fromkeys(["axis", "value", "new_value"], pl.Int16),
        orient="row",
    )
    long = values.with_row_index("row").with_columns(rows["group"]).explode("spans").unnest("spans")
    long = long.join(renumbering, ["group", "axis", "value"], maintain_order="left")
    long = long.with_columns(value="new_value")
    own = _own_columns(rows, OUR_SPANS, types)
    at_once = CHARACTERS_WRITTEN_AT_ONCE * len(own) // max(1, own.nbytes) + 1
    for part in long.iter_slices(at_once):
        table = own.take(part["row"].to_numpy())
        for name in ("axis", "value", "start", "end"):
            table = table.append_column(name, part[name].to_arrow())
        yield table


def _own_columns(
    rows: pl.DataFrame, ours: Mapping[str, Any], types: Mapping[str, pa.DataType]
) -> pa.Table:
    """Return each response's columns among `ours`, followed by the user's other columns."""
    others = typed_columns(rows["columns"].to_list(), types)
    columns = {name: rows[name].to_arrow() for name in rows.columns if name in ours}
    return pa.table(columns | {_beside(ours, name): each for name, each in others.items()})


def _beside(ours: Mapping[str, Any], name: str) -> str:
    """Return the name of a user's column in a table, with `_original` if unbraid uses the name."""
    return f"{name}_original" if name in {*OURS, *STEP_RATE, *ours} else name


def counted(axes: Axes, assignments: Table) -> Axes:
    """Return the axes with their shares counted on the whole table, among responses with a value.

    Use the result only for publishing. Names are tied to the fitted shares, which never change.
    """
    counts: dict[tuple[str, int], Counter[int | None]] = defaultdict(Counter)
    for part in read_parts(assignments.file, assignments.content, VALUE, NARROW_ROWS):
        for group, axis, value, count in pl.DataFrame(part).group_by(VALUE).len().iter_rows():
            counts[axes.name_of_group(group), axis][value] += count
    groups = {
        name: replace(group, axes=[with_counts(e, counts[name, e.number]) for e in group.axes])
        for name, group in axes.groups.items()
    }
    return replace(axes, groups=groups)


def with_counts(axis: Axis, counts: Counter[int | None]) -> Axis:
    if not counts:
        return axis
    responses = counts.total() - counts[None]
    values = [replace(e, share=counts[n] / max(1, responses)) for n, e in enumerate(axis.values)]
    return replace(axis, values=values, responses=responses, without_value=counts[None])
