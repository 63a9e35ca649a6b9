"""The responses that a page holds, as the data that `templates/explorer.js` reads."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from unbraid.axes.tables import NARROW_ROWS, VALUE
from unbraid.report.excerpts import Mark, both_ends, excerpt
from unbraid.report.outline import Entry, Outline
from unbraid.report.templating import as_json
from unbraid.report.user_columns import WIDE_ROWS, NamedColumns, ShownPrompts, as_column
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row, read_parts

# The page holds a whole table only within both of these limits.
MOST_RESPONSES, MOST_BYTES = 3000, 3_500_000
# A larger table gives a smaller sample, since reading a row means decompressing its neighbours.
SAMPLE_SIZE = 1000
LONGEST_RESPONSE, LONGEST_PROMPT = 12_000, 2000  # characters
MOST_MARKS = 50  # in one response, for each axis


class Explorer(NamedTuple):
    data: str  # JSON that is safe inside a <script> element
    responses: int
    columns: list[str]  # the user's columns that the page holds


def explorer(
    outlines: Mapping[str, Outline],
    responses: int,
    assignments: Table,
    spans: Table,
    named: NamedColumns,
    shown_prompt: ShownPrompts,
) -> Explorer | None:
    """Collect the page's responses, out of `responses` in all. Return None if none has a value."""
    ids = sample_ids(assignments, MOST_RESPONSES if responses <= MOST_RESPONSES else SAMPLE_SIZE)
    if not ids:
        return None
    rows = _shown_rows(ids, assignments, spans, named, shown_prompt)
    # Sorted by id, so that the reader sees them in a random order.
    held = sorted(_as_many_as_fit([rows[each] for each in ids]), key=lambda e: e["sample_id"])
    names = dict.fromkeys(name for row in held for name in row["cells"])
    columns = [as_column(name, [row["cells"].get(name) for row in held]) for name in names]
    prompts = {row["prompt_id"]: row["prompt"] for row in held}
    prompt_number = {prompt_id: number for number, prompt_id in enumerate(prompts)}
    # A lone group's axes serve the responses of every group.
    group_number = defaultdict(int, {name: number for number, name in enumerate(outlines)})
    data = {
        "groups": [_group(outline) for outline in outlines.values()],
        "columns": columns,
        "prompts": list(prompts.values()),
        "responses": [
            {
                "id": row["sample_id"],
                "group": group_number[row["group"]],
                "prompt": prompt_number[row["prompt_id"]],
                "values": row["values"],
                "blocks": row["blocks"],
            }
            for row in held
        ],
    }
    return Explorer(as_json(data), len(held), [column["name"] for column in columns])


def _group(outline: Outline) -> Row:
    """Describe one group's axes in the page's order, with counts from the whole table."""
    axes = [
        {
            "number": entry.axis.number,
            "title": entry.scored_title,
            "values": list(_counted_values(entry)),
            "isYesOrNo": entry.is_yes_or_no,
            "isAside": bool(entry.axis.explained_by),
        }
        for entry in outline.entries
    ]
    sizes = ((e.axis.responses or 0) + (e.axis.without_value or 0) for e in outline.entries)
    return {"size": max(sizes, default=0), "axes": axes}


def _counted_values(entry: Entry) -> Iterator[Row]:
    for value in entry.values:
        count = round(value.share * (entry.axis.responses or 0))
        yield {"label": value.label, "isAbsence": value.is_absence, "count": count}
    if entry.axis.without_value:
        yield {"label": "no value", "isAbsence": True, "count": entry.axis.without_value}


def _shown_rows(
    ids: Sequence[str],
    assignments: Table,
    spans: Table,
    named: NamedColumns,
    shown_prompt: ShownPrompts,
) -> dict[str, Row]:
    """Read the responses, cutting each at once so that few are ever in memory whole."""
    marks, shown = _marks(ids, spans), dict[str, Row]()
    keys = ["sample_id", "axis", "value"]
    columns = [*keys, "group", "prompt_id", "prompt", "response", *named.stored]
    for batch in rows_of(assignments, ids, columns, WIDE_ROWS):
        for place, (sample_id, axis, value) in enumerate(pl.DataFrame(batch.select(keys)).rows()):
            if sample_id not in shown:  # the table repeats a response for each axis
                (row,) = batch.slice(place, 1).to_pylist()
                shown[sample_id] = {e: row[e] for e in ("sample_id", "group", "prompt_id")} | {
                    "prompt": both_ends(shown_prompt(row["prompt"]), LONGEST_PROMPT),
                    "values": [],
                    "blocks": excerpt(row["response"] or "", marks[sample_id], LONGEST_RESPONSE),
                    "cells": named.cells_in(row),
                }
            values = shown[sample_id]["values"]  # by axis number
            values += [None] * (axis + 1 - len(values))
            values[axis] = value
    return shown


def _marks(ids: Sequence[str], spans: Table) -> dict[str, list[Mark]]:
    """Return each response's first spans on each axis."""
    marks: dict[str, list[Mark]] = defaultdict(list)
    is_early = pl.int_range(pl.len()).over("sample_id", "axis") < MOST_MARKS

    def first(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.sort("start", "end", "axis").filter(is_early)

    batches = rows_of(spans, ids, ["sample_id", *Mark._fields])
    if parts := [first(pl.DataFrame(batch)) for batch in batches]:
        for sample_id, *mark in first(pl.concat(parts)).iter_rows():
            marks[sample_id].append(Mark(*mark))
    return marks


def _as_many_as_fit(rows: Sequence[Row]) -> Iterator[Row]:
    """Yield the first rows that fit. Skipping only the long ones would bias the sample."""
    room, prompts = MOST_BYTES, set()
    for row in rows:
        stored = [row["sample_id"], row["values"], row["blocks"]]
        stored += row["cells"].values()
        stored += [row["prompt"]] * (row["prompt_id"] not in prompts)
        prompts.add(row["prompt_id"])
        if (room := room - len(as_json(stored).encode())) < 0:
            return
        yield row


def sample_ids(assignments: Table, most: int) -> list[str]:
    """Sample each value's first response, then each value's second, and so on.

    Any prefix of the result thus covers the values evenly. "First" means with the lowest id. Ids
    are hashes of the text, so that order is random, and does not depend on the order of the rows.
    """
    columns = [*VALUE, "sample_id"]
    lowest_ids = pl.DataFrame()
    for part in read_parts(assignments.file, assignments.content, columns, NARROW_ROWS):
        rows = pl.DataFrame(part)
        if len(lowest_ids):
            rows = pl.concat([lowest_ids.select(columns), _may_be_sampled(rows, lowest_ids, most)])
        ranked = rows.sort("sample_id").with_columns(rank=pl.int_range(pl.len()).over(VALUE))
        # The ids are copied, since otherwise each would keep all of its part's text in memory.
        lowest_ids = ranked.filter(pl.col("rank") < most).with_columns(pl.col("sample_id") + "")
    if lowest_ids.is_empty():
        return []
    ranks = lowest_ids.group_by("sample_id").agg(pl.col("rank").min()).sort("rank", "sample_id")
    return ranks["sample_id"].head(most).to_list()


def rows_of(
    table: Table, ids: Collection[str], columns: Sequence[str], size: int = NARROW_ROWS
) -> Iterator[pa.RecordBatch]:
    """Yield these responses' rows, reading `size` rows at a time. `columns` may be the user's."""
    wanted = pa.array(list(ids), pa.string())
    with pq.ParquetFile(table.file, pre_buffer=False, buffer_size=2**20) as file:
        for number in range(file.num_row_groups):
            own = file.read_row_group(number, ["sample_id"], use_threads=False)["sample_id"]
            is_wanted = pc.is_in(own, wanted).combine_chunks()
            # Most of a large table is never unpacked: reading stops with the last row wanted.
            batches = file.iter_batches(size, [number], columns, use_threads=False)
            while is_wanted.true_count:
                batch = next(batches)
                here, is_wanted = is_wanted[: len(batch)], is_wanted[len(batch) :]
                if here.true_count:
                    yield batch.filter(here)


def _may_be_sampled(rows: pl.DataFrame, lowest_ids: pl.DataFrame, most: int) -> pl.DataFrame:
    """Keep the rows that may be among their value's first `most`, to avoid sorting the rest."""
    last = lowest_ids.filter(rank=most - 1).select(*VALUE, last="sample_id")
    rows = rows.join(last, VALUE, how="left", nulls_equal=True)
    return rows.filter((pl.col("sample_id") < pl.col("last")).fill_null(True)).drop("last")
