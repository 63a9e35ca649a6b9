"""Applies readers to responses, giving the table `axis_values`: values, rates and spans.

Values are stored before any merging, so that new names need no new reading.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa

from unbraid.axes.axes import Axes, Group
from unbraid.axes.evidence.tokens import firsts
from unbraid.axes.features import Array
from unbraid.axes.readers.base import Batch, ModelFeatures
from unbraid.axes.spans import COLUMNS, spans_of, values_in
from unbraid.storage.schemas import SCHEMAS

CHARACTERS_READ_AT_ONCE = 2_000_000  # each takes some tens of bytes while it is read


def values_of(axes: Axes, rows: pl.DataFrame, model_features: ModelFeatures | None) -> pa.Table:
    """Return a row for each response, in order. Its lists are indexed by the axis's number."""
    tables, places = [], []
    pa.default_memory_pool().release_unused()  # what decoding `rows` took, which may be much
    for own in rows.with_row_index("place").partition_by("group"):
        group = axes.groups[axes.name_of_group(own["group"][0])]
        for some in in_slices(own, CHARACTERS_READ_AT_ONCE):
            tables.append(_read(group, Batch(own[some], group.vocabulary, model_features)))
        places.append(own["place"].to_numpy())
    return pa.concat_tables(tables).take(np.concatenate(places).argsort())


def in_slices(rows: pl.DataFrame, characters: int) -> Iterator[slice]:
    """Yield slices of rows whose responses together have about this many characters."""
    sizes = rows["response"].str.len_bytes().fill_null(0).to_numpy().astype(np.int64)
    edges = [*np.flatnonzero(firsts(sizes.cumsum() // characters)).tolist(), len(rows)]
    return (slice(start, end) for start, end in pairwise(edges))


def _read(group: Group, batch: Batch) -> pa.Table:
    shape = len(batch.rows), max((axis.number + 1 for axis in group.axes), default=0)
    values, probabilities, rates = np.zeros(shape, int), np.zeros(shape), np.full(shape, np.nan)
    spans = [pl.DataFrame(schema=COLUMNS | {"axis": pl.Int32})]
    for axis in group.axes:
        assert axis.reader
        (read, is_overruled), number = axis.read_unmerged(batch), axis.number
        values[:, number], probabilities[:, number] = read.argmax(1), read.max(1)
        if (rate := axis.reader.rates(batch)) is not None:
            rates[:, number] = np.where(is_overruled, np.nan, rate)
        own = spans_of(axis.reader, axis.phrases, batch, values_in(read))
        own = own.filter(~is_overruled[own["row"].to_numpy()])
        spans.append(own.with_columns(axis=pl.lit(number, pl.Int32)))
    columns = {
        "sample_id": batch.rows["sample_id"].to_arrow(),
        "values": _as_lists(values, probabilities == 0),
        "probabilities": _as_lists(probabilities, probabilities == 0),
        "rates": _as_lists(rates, np.isnan(rates)),
        "spans": _by_response(pl.concat(spans), len(batch.rows)),
    }
    return pa.table(columns).cast(pa.schema(SCHEMAS["axis_values"]))


def _as_lists(table: Array, is_missing: Array) -> pa.ListArray:
    offsets = np.arange(len(table) + 1, dtype=np.int32) * table.shape[1]
    return pa.ListArray.from_arrays(offsets, pa.array(table.ravel(), mask=is_missing.ravel()))


def _by_response(spans: pl.DataFrame, responses: int) -> pa.ListArray:
    spans = spans.sort("row", maintain_order=True)
    offsets = spans["row"].to_numpy().searchsorted(np.arange(responses + 1)).astype(np.int32)
    names = ["axis", "value", "start", "end"]
    entries = pa.StructArray.from_arrays([spans[name].to_numpy() for name in names], names)
    return pa.ListArray.from_arrays(offsets, entries)
