"""Finds the places in some responses at which the values of one axis show."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from unbraid.axes.evidence.tokens import Segments
from unbraid.axes.features import Array
from unbraid.axes.readers.base import Batch, Reader

# For each of a reader's values, the phrases that mark it. A phrase is its words' numbers.
Phrases = Sequence[Sequence[Sequence[int]]]
COLUMNS = dict.fromkeys(["row", "value", "start", "end"], pl.Int32)


def spans_of(reader: Reader, phrases: Phrases, batch: Batch, values: Array) -> pl.DataFrame:
    """Return the reader's own spans or, if it has none, those of each value's phrases."""
    own = reader.spans(batch, values)
    frames = [pl.DataFrame(schema=COLUMNS), *(_frame(e, n) for n, e in (own or {}).items())]
    for value, marking in enumerate(phrases if own is None else ()):
        places = batch.features.covered_by(marking)
        places = places[values[batch.features.rows[places]] == value]
        frames.append(_frame(batch.features.stretches(places), value))
    return pl.concat(frames).sort("row", "start", maintain_order=True)


def values_in(probabilities: Array) -> Array:
    """Return the likeliest value of each response, or -1 if it has none."""
    return np.where(probabilities.any(1), probabilities.argmax(1), -1)


def _frame(segments: Segments, value: int) -> pl.DataFrame:
    columns = segments._asdict() | {"value": np.full(len(segments.row), value)}
    return pl.DataFrame({name: columns[name].astype(np.int32) for name in COLUMNS})
