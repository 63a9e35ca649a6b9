"""Whether a response holds evidence for the value that a reader gave it.

A reader only weighs its values against each other. Where each of them claims something, a
refusal or an empty response would get whichever the reader falls back on, and with certainty.
"""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from unbraid.axes.features import LINE_BREAK, RARE, START, Array, Features
from unbraid.axes.readers.base import Batch

# Of a value's markers. One alone may be a common word, such as "of", that any text could have.
LEAST_SHARE_OF_MARKERS = 1 / 4


def has_markers(batch: Batch, phrases: Sequence[Sequence[int]]) -> Array:
    """Which responses have enough of these phrases. With no phrases, any known word will do."""
    words = batch.features
    if not phrases:
        return _rows_at(words, np.flatnonzero(~np.isin(words.ids, [START, RARE, LINE_BREAK])))
    found = [_rows_at(words, words.places_of(phrase)) for phrase in phrases]
    return np.asarray(np.mean(found, axis=0) >= LEAST_SHARE_OF_MARKERS)


def phrases_in(markers: Sequence[str], batch: Batch) -> list[list[int]]:
    """The words' numbers of markers that were stored only as text, as up to 0.3 some were."""
    texts = [re.sub(r"\bN\b", "0", each).replace("↵", "\n") for each in markers]
    if not texts:
        return []
    words = batch.vocabulary.words_only().features(pl.DataFrame({"response": texts}))
    phrases = (words.of_row(words.ids, row).tolist() for row in range(len(texts)))
    return [phrase for phrase in phrases if set(phrase) - {RARE}]


def _rows_at(words: Features, places: Array) -> Array:
    return np.bincount(words.rows[places], minlength=len(words.lengths)) > 0
