"""Which named features the segments of some responses have. A segment is a sentence, line or call.

A feature's name is its kind and then its words, with spaces between, such as `call sort`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from unbraid.axes.evidence.tokens import Array, Tokens, indices

NO_WORD = "<none>"


class Segments(NamedTuple):
    """In order, response after response. Places are characters of a response."""

    row: Array
    start: Array
    end: Array


class Occurrences(NamedTuple):
    names: pl.Series
    name: Array  # of each occurrence, as an index among `names`
    segment: Array


class Observations(NamedTuple):
    segments: Segments
    occurrences: Sequence[Occurrences]

    def names(self) -> pl.Series:
        lists = [pl.Series(dtype=pl.String), *(each.names for each in self.occurrences)]
        return pl.concat(lists).unique().sort()

    def counts(self, names: pl.Series) -> csr_array:
        """[segments, names]: how often each occurs."""
        places, known = [np.zeros((2, 0), np.int32)], pl.Enum(names)
        for each in self.occurrences:
            column = indices(each.names, known)[each.name]
            places.append(np.stack([each.segment[column >= 0], column[column >= 0]]))
        rows, columns = np.concatenate(places, axis=1, dtype=np.int32)
        shape = len(self.segments.row), len(names)
        return csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)


@dataclass(frozen=True)
class Text:
    """Some responses, cut into tokens and sentences once for all sources of evidence."""

    rows: pl.DataFrame
    tokens: Tokens
    common_words: Sequence[str]

    @cached_property
    def vocabulary(self) -> pl.Series:
        return pl.Series([NO_WORD, *self.common_words], dtype=pl.String)

    @cached_property
    def word(self) -> Array:
        """Each token's index in the vocabulary, or -1 if it is not a common word."""
        return self.tokens.numbered(self.vocabulary)

    @cached_property
    def sentence(self) -> Array:
        """Each token's index among `sentences`."""
        return np.asarray(self.tokens.opens_sentence.cumsum(dtype=np.int32) - 1)

    @cached_property
    def sentences(self) -> Segments:
        tokens = self.tokens
        first = np.flatnonzero(tokens.opens_sentence)
        last = np.append(first[1:], len(tokens.row))[: len(first)] - 1
        start = tokens.end[first] - tokens["length"][first]
        return Segments(tokens.row[first], start, tokens.end[last])

    def runs(self, kind: str, begins: Array, length: int) -> Occurrences:
        """A feature for each run of so many tokens whose first is marked in `begins`."""
        at = np.flatnonzero(begins[: max(0, len(begins) + 1 - length)])
        return self.named(kind, [self.word[at + n] for n in range(length)], at)

    def named(self, kind: str, words: Sequence[Array], at: Array) -> Occurrences:
        """A feature at each of these tokens, named by up to four words, if all are common."""
        base, key, is_common = len(self.vocabulary), np.zeros(len(at), np.int64), at >= 0
        for each in words:
            key, is_common = key * base + each, is_common & (each >= 0)
        keys = pl.Series(key[is_common])
        distinct = keys.unique()
        name = keys.replace_strict(distinct, np.arange(len(distinct), dtype=np.int32))
        names = pl.repeat(kind, len(distinct), dtype=pl.String, eager=True)
        for n in reversed(range(len(words))):
            names = names + " " + self.vocabulary.gather(distinct // base**n % base)
        return Occurrences(names, name.to_numpy().astype(np.int32), self.sentence[at[is_common]])


def totals(owners: Array, table: Any, count: int | None = None) -> Any:
    """The sum of each owner's rows of a table, which may be sparse."""
    places = owners.astype(np.int32), np.arange(len(owners), dtype=np.int32)
    shape = owners.max(initial=-1) + 1 if count is None else count, len(owners)
    return csr_array((np.ones(len(owners), np.float32), places), shape=shape) @ table
