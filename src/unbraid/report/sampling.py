"""Which responses a page holds, and their rows, from tables that may not fit in memory."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from unbraid.axes.tables import NARROW_ROWS, VALUE
from unbraid.storage.frames import Table
from unbraid.storage.tables import read_parts

WIDE_ROWS = 64  # that are read together, if they hold text


class Sample(NamedTuple):
    ids: list[str]  # however few of the first are taken, they cover the values evenly
    counts: Counter[tuple[str, int, int | None]]  # of the whole table, by group, axis and value


def sample_of(assignments: Table, most: int) -> Sample:
    """Takes each value's first response, then each value's second, and so on.

    First means with the least id. Ids are hashes of the text, so that is a random order which
    the order of the rows does not change.
    """
    columns = [*VALUE, "sample_id"]
    counts = Counter[tuple[str, int, int | None]]()
    least = pl.DataFrame()
    for part in read_parts(assignments.file, assignments.content, columns, NARROW_ROWS):
        rows = pl.DataFrame(part)
        counts.update({(g, a, v): n for g, a, v, n in rows.group_by(VALUE).len().iter_rows()})
        if len(least):
            rows = pl.concat([least.select(columns), _early_enough(rows, least, most)])
        ranked = rows.sort("sample_id").with_columns(rank=pl.int_range(pl.len()).over(VALUE))
        # The ids are copied, since each would else keep all of its part's text in memory.
        least = ranked.filter(pl.col("rank") < most).with_columns(pl.col("sample_id") + "")
    if least.is_empty():
        return Sample([], counts)
    turns = least.group_by("sample_id").agg(pl.col("rank").min()).sort("rank", "sample_id")
    return Sample(turns["sample_id"].head(most).to_list(), counts)


def rows_of(
    table: Table, ids: Collection[str], columns: Sequence[str], size: int = NARROW_ROWS
) -> Iterator[pa.RecordBatch]:
    """These responses' rows, from `size` rows at a time. `columns` may be the user's own."""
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


def _early_enough(rows: pl.DataFrame, least: pl.DataFrame, most: int) -> pl.DataFrame:
    """The rows that may be among the `most` first of their value. This spares sorting the rest."""
    last = least.filter(rank=most - 1).select(*VALUE, last="sample_id")
    rows = rows.join(last, VALUE, how="left", nulls_equal=True)
    return rows.filter((pl.col("sample_id") < pl.col("last")).fill_null(True)).drop("last")
