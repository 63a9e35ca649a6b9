"""The tables that users get: the axes by their names, and each response's value on each."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa

from unbraid.axes.naming import Names, check_names, group_of, named_axes, read_found
from unbraid.progress import track
from unbraid.reading.other_columns import column_types, typed_columns
from unbraid.reading.response_frames import frames
from unbraid.storage.tables import (
    ROWS_AT_ONCE,
    SCHEMAS,
    content_of,
    read_parts,
    read_table,
    write_parts,
    write_table,
)


def run(
    found: Path,
    values: Path,
    responses: Path,
    prompts: Path,
    out: Path,
    assignments: Path,
    *,
    names: Names,
    memo: str,
) -> None:
    search = read_found(found)
    check_names(search, names, memo)
    rows = [
        axis | value | {"group": group, "value": number}
        for group in search["groups"]
        for axis in named_axes(search, names, group)
        for number, value in enumerate(axis["values"])
    ]
    write_table(out, "axes", rows, {"names": names})
    keys = ["group", "axis", "value"]
    named = pl.DataFrame(read_table(out, "axes", [*keys, "axis_name", "value_name"]))
    types = column_types(_other_columns(responses, prompts))
    ours = SCHEMAS["axis_assignments"]
    renamed = {name: f"{name}_original" if name in ours else name for name in types}

    def parts() -> Iterator[pa.Table]:
        aligned = (
            frames(responses),
            _other_columns(responses, prompts),
            read_parts(values, "axis_values"),
        )
        count = -(-search["responses"] // ROWS_AT_ONCE)
        for part, others, read in track(zip(*aligned, strict=True), "writing", count):
            searched_as = part["group"].replace(
                {g: group_of(search, g) for g in set(part["group"])}
            )
            long = (
                pl.DataFrame(read)
                .with_row_index("row")
                .select(
                    "row",
                    group=searched_as,
                    axis=pl.int_ranges(pl.col("values").list.len()),
                    value=pl.col("values").cast(pl.List(pl.Int64)),
                    probability="probabilities",
                )
                .explode("axis", "value", "probability")
                .join(named, keys, maintain_order="left")
            )
            columns = dict(zip(part.columns, part.to_arrow().columns, strict=True))
            columns |= {renamed[name]: each for name, each in typed_columns(others, types).items()}
            table = pa.table(columns).take(long["row"].to_numpy())
            for name in ("axis", "axis_name", "value", "value_name", "probability"):
                table = table.append_column(name, long[name].to_arrow())
            yield table

    columns = ours | {renamed[name]: each for name, each in types.items()}
    write_parts(assignments, "axis_assignments", parts(), {"names": names}, columns)


def _other_columns(responses: Path, prompts: Path) -> Iterator[list[str | None]]:
    """For each response: its row's or, if it was sampled here, its prompt's."""
    if content_of(responses) == "responses":
        return (part["columns"].to_list() for part in frames(responses, ["columns"]))
    of_prompt = dict(pl.DataFrame(read_table(prompts, "prompts", ["prompt_id", "columns"])).rows())
    return ([of_prompt[e] for e in part["prompt_id"]] for part in frames(responses, ["prompt_id"]))
