"""Responses as sequences of numbered features, and the 1- to 3-grams in those sequences.

A response's words come first. The features of each further source of evidence follow after a line
break, and are treated as words.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from unbraid.axes.evidence.base import Evidence, Located, Source
from unbraid.axes.evidence.registry import (
    built_in_fact_sources,
    name_of_evidence,
)
from unbraid.axes.evidence.tokens import Array, Segments, indices
from unbraid.axes.evidence.words import Words
from unbraid.storage.tables import Row

# Every vocabulary starts with these. A word that few prompts share is their topic, and is RARE.
NOTHING, START, RARE, NUMBER, LINE_BREAK = range(5)
SPECIAL = ["", "<start>", "<rare>", "0", "\n"]
# An n-gram is one integer, with a digit in this base for each word.
BASE = 2**20
MOST_NAMES, LEAST_SHARE_OF_PROMPTS = 20_000, 0.02


@dataclass(frozen=True)
class Vocabulary:
    """The words and sources of evidence that a group's readers share."""

    evidence: Sequence[Source]
    names: Sequence[str]  # of the features that have a number of their own
    common_words: Sequence[str] = ()  # of which the views' features are made
    views: Mapping[str, Row] = field(default_factory=dict)  # as JSON, for `earlier/readers.py`
    facts: Sequence[Evidence] = ()  # the sources of the facts that rules may hold

    @classmethod
    def fit(
        cls, rows: pl.DataFrame, prompts: Array, own_evidence: Sequence[Evidence] = ()
    ) -> "Vocabulary":
        """Keep the words that enough prompts share, and the suitable sources of facts."""
        sources = [*built_in_fact_sources(), *own_evidence]
        found = Words().located(rows)
        distinct = (normalised := _normalised(found.names)).unique()
        name = indices(normalised, distinct)[found.name]
        pairs = pl.DataFrame({"name": name, "prompt": prompts[found.row]}).unique()
        counts = distinct.gather(pairs["name"]).alias("name").value_counts()
        counts = counts.filter(
            pl.col("count") >= max(3, LEAST_SHARE_OF_PROMPTS * len(set(prompts)))
        )
        ranked = counts.sort("count", "name", descending=True).head(MOST_NAMES)["name"]
        facts = [source for source in sources if source.suits(rows)]
        return cls([Words()], list(dict.fromkeys([*SPECIAL, *ranked])), facts=facts)

    def words_only(self) -> "Vocabulary":
        """Return this vocabulary with only its words, which keep their ids."""
        return Vocabulary(self.evidence[:1], self.names)

    def features(self, rows: pl.DataFrame) -> "Features":
        found, word_counts = _in_sequence(self.evidence, rows)
        lengths = np.bincount(found.row, minlength=len(rows))
        known = indices(_normalised(found.names), pl.Series(self.names, dtype=pl.String))
        ids = np.where(known < 0, RARE, known).astype(np.int64)[found.name]
        starts = lengths.cumsum() - lengths
        return Features(
            np.insert(ids, starts, START),
            np.insert(found.name.astype(np.int64) + 1, starts, 0),
            np.insert(found.start, starts, 0),
            np.insert(found.end, starts, 0),
            lengths,
            word_counts,
            self.names,
        )


def _in_sequence(sources: Sequence[Source], rows: pl.DataFrame) -> tuple[Located, Array]:
    """Return all sources' features in order, and the number of words in each response."""
    words, *others = (each for each in sources if isinstance(each, Evidence))
    found = words.located(rows)
    word_counts = np.bincount(found.row, minlength=len(rows))
    for source in others:
        own = source.located(rows)
        row = np.unique(own.row)
        found = _joined(found, Located(pl.Series(["\n"]), 0 * row, row, 0 * row, 0 * row))
        # With a prefix, so that no name is taken for a word.
        found = _joined(found, own._replace(names=f"{name_of_evidence(source)}:" + own.names))
    return found, word_counts


def _joined(first: Located, second: Located) -> Located:
    """Concatenate two sources' features, response by response."""
    second = second._replace(name=second.name + len(first.names))
    order = np.append(first.row, second.row).argsort(kind="stable")
    columns = (np.append(a, b)[order] for a, b in zip(first[1:], second[1:], strict=True))
    return Located(pl.concat([first.names, second.names]), *columns)


def _normalised(names: pl.Series) -> pl.Series:
    """Lower the case, and map all numbers to one name and all runs of line breaks to another."""
    return names.str.to_lowercase().str.replace(r"^\d[\d.]*$", "0").str.replace(r"^\n+", "\n")


@dataclass(frozen=True)
class Features:
    """The features of some responses in one flat array, with START before each response."""

    ids: Array  # places in the vocabulary
    exact: Array  # like `ids`, but each name as it is written has a number of its own
    first_characters: Array  # of each feature, in its response,
    end_characters: Array  # and the one after its last
    lengths: Array  # of each response, in features
    word_counts: Array  # of each response
    vocabulary: Sequence[str]

    @cached_property
    def rows(self) -> Array:
        """The index of the response to which each entry belongs."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths + 1)

    @cached_property
    def starts(self) -> Array:
        return np.flatnonzero(self.ids == START)

    @cached_property
    def positions(self) -> Array:
        """The position of each entry in its response. START is at 0, and the first word at 1."""
        return np.asarray(np.arange(len(self.ids)) - np.repeat(self.starts, self.lengths + 1))

    def of_row(self, values: Array, row: int) -> Array:
        """Return one response's part of `ids` or `exact`, without its START."""
        return np.asarray(values[self.starts[row] + 1 :][: self.lengths[row]])

    def ngrams(self) -> list[tuple[Array, Array]]:
        """Return, for n from 1 to 3, the n-grams and the indices of their last words."""
        found, keys = [], np.zeros_like(self.ids)
        for n in range(3):
            keys = keys + np.roll(self.ids, n) * BASE**n
            (places,) = np.nonzero(self.positions >= max(1, n))
            found.append((keys[places], places))
        return found

    def occurrences(self, keys: Array) -> tuple[Array, Array]:
        """Return the indices at which one of these sorted n-grams ends, and which n-gram it is."""
        ends_in = np.zeros(len(self.vocabulary), dtype=bool)
        ends_in[keys % BASE] = True
        (places,) = np.nonzero(ends_in[self.ids])
        found, ngrams = [], np.zeros_like(places)
        for n in range(3):
            ngrams = ngrams + self.ids[places - n] * BASE**n
            indices = keys.searchsorted(ngrams).clip(max=len(keys) - 1)
            hits = (keys[indices] == ngrams) & (self.positions[places] >= n)
            found.append(np.stack([places[hits], indices[hits]]))
        places, indices = np.concatenate(found, axis=1)
        return places, indices

    def places_of(self, phrase: Sequence[int]) -> Array:
        """Return every index at which the phrase starts."""
        places = np.flatnonzero(self.ids[: max(0, len(self.ids) + 1 - len(phrase))] == phrase[0])
        for offset, word in enumerate(phrase):
            places = places[self.ids[places + offset] == word]
        return places

    def presence(self, keys: Array) -> csr_array:
        """Return [responses, keys], with 1 where the response has the n-gram."""
        places, indices = self.occurrences(keys)
        return self._table(self.rows[places], indices, len(keys)).minimum(1)

    def counts(self) -> csr_array:
        """Return [responses, vocabulary], with how often each response has each feature."""
        return self._table(self.rows, self.ids, len(self.vocabulary))

    def stretches(self, places: Array) -> Segments:
        """Return the character ranges of these entries. Neighbouring words make one range."""
        places = np.unique(places[~np.isin(self.ids[places], [START, LINE_BREAK])])
        row = self.rows[places]
        is_a_word = self.positions[places] <= self.word_counts[row]
        opens = (np.diff(places, prepend=-2) > 1) | ~is_a_word
        first, last = places[opens], places[np.roll(opens, -1)]
        return Segments(row[opens], self.first_characters[first], self.end_characters[last])

    def covered_by(self, phrases: Sequence[Sequence[int]]) -> Array:
        """Return every index that lies within an occurrence of one of the phrases."""
        runs = [self.places_of(each)[:, None] + np.arange(len(each)) for each in phrases]
        return np.concatenate([np.zeros(0, int), *(each.ravel() for each in runs)])

    def _table(self, rows: Array, columns: Array, width: int) -> csr_array:
        ones = np.ones(len(rows), dtype=np.float32)
        return csr_array((ones, (rows, columns)), shape=(len(self.lengths), width))
