"""Responses as sequences of numbered features, and the 1- to 3-grams that those hold.

A response's words come first. The features of each further source of evidence follow, after a
line break, and count as words do.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from unbraid.axes.evidence.base import Evidence, Feature
from unbraid.axes.evidence.registry import EVIDENCE
from unbraid.axes.stored_types import type_name
from unbraid.storage.tables import Row

Array = NDArray[Any]
# Every vocabulary starts with these. A word that few prompts share is their topic, and is RARE.
NOTHING, START, RARE, NUMBER, LINE_BREAK = range(5)
SPECIAL = ["", "<start>", "<rare>", "0", "\n"]
# An n-gram is one integer, with a digit in this base for each word.
BASE = 2**20
MOST_NAMES, LEAST_SHARE_OF_PROMPTS = 20_000, 0.02


@dataclass(frozen=True)
class Vocabulary:
    """The sources of evidence, and the names of the features that have a number of their own."""

    evidence: Sequence[Evidence]
    names: Sequence[str]

    @classmethod
    def fit(cls, rows: pl.DataFrame, prompts: Array) -> "Vocabulary":
        """Keeps the features that enough of the prompts share, from every registered source."""
        evidence = [resolve_name(path)() for path in EVIDENCE.values()]
        pairs = pl.DataFrame({"name": _names(evidence, rows)[0], "prompt": prompts})
        pairs = pairs.explode("name").drop_nulls().unique()
        pairs = pairs.with_columns(pl.col("name").map_batches(_normalised)).unique()
        fewest = max(3, LEAST_SHARE_OF_PROMPTS * len(set(prompts)))
        counts = pairs["name"].value_counts().filter(pl.col("count") >= fewest)
        ranked = counts.sort("count", "name", descending=True).head(MOST_NAMES)["name"]
        return cls(evidence, list(dict.fromkeys([*SPECIAL, *ranked])))

    def features(self, rows: pl.DataFrame) -> "Features":
        lists, word_counts = _names(self.evidence, rows)
        lengths = lists.list.len().to_numpy().astype(np.int64)
        written = lists.explode().drop_nulls()
        distinct = written.unique(maintain_order=True)
        known = _normalised(distinct).replace_strict(
            list(self.names), range(len(self.names)), default=RARE, return_dtype=pl.Int64
        )
        exact = written.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)
        starts = lengths.cumsum() - lengths
        ids = np.insert(known.to_numpy()[exact], starts, START)
        return Features(ids, np.insert(exact + 1, starts, 0), lengths, word_counts, self.names)

    def located(self, row: Row) -> list[Feature]:
        """One response's features with their spans, in the order in which `features` has them."""
        words, *others = (source.features(row) for source in self.evidence)
        located = list(words)
        for features in filter(None, others):
            located += [Feature("\n", 0, 0), *features]
        return located


def _names(evidence: Sequence[Evidence], rows: pl.DataFrame) -> tuple[pl.Series, Array]:
    """For each response, the names of all its features, and how many of those are words."""
    names = evidence[0].names(rows)
    word_counts = names.list.len().to_numpy().astype(np.int64)
    for source in evidence[1:]:
        prefix = f"{type_name(EVIDENCE, source)}:"  # so that no name is taken for a word
        lists = source.names(rows).to_list()
        more = [["\n", *(prefix + name for name in own)] if own else [] for own in lists]
        names = names.list.concat(pl.Series(more, dtype=pl.List(pl.String)))
    return names, word_counts


def _normalised(names: pl.Series) -> pl.Series:
    """In lower case, with all numbers alike and all runs of line breaks alike."""
    return names.str.to_lowercase().str.replace(r"^\d[\d.]*$", "0").str.replace(r"^\n+", "\n")


@dataclass(frozen=True)
class Features:
    """The features of some responses, one response after another, each led by START."""

    ids: Array  # places in the vocabulary
    exact: Array  # like `ids`, but each name as it is written has a number of its own
    lengths: Array  # of each response, in features
    word_counts: Array  # of each response
    vocabulary: Sequence[str]

    @cached_property
    def rows(self) -> Array:
        """The response to which each place belongs."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths + 1)

    @cached_property
    def starts(self) -> Array:
        return np.flatnonzero(self.ids == START)

    @cached_property
    def positions(self) -> Array:
        """Each place's position in its response. START is at 0, and the first word at 1."""
        return np.asarray(np.arange(len(self.ids)) - np.repeat(self.starts, self.lengths + 1))

    def of_row(self, values: Array, row: int) -> Array:
        """One response's part of `ids` or `exact`, less its START."""
        return np.asarray(values[self.starts[row] + 1 :][: self.lengths[row]])

    def ngrams(self) -> list[tuple[Array, Array]]:
        """For each n, the n-grams and the places of their last words."""
        found, keys = [], np.zeros_like(self.ids)
        for n in range(3):
            keys = keys + np.roll(self.ids, n) * BASE**n
            (places,) = np.nonzero(self.positions >= max(1, n))
            found.append((keys[places], places))
        return found

    def occurrences(self, keys: Array) -> tuple[Array, Array]:
        """Wherever one of these sorted n-grams ends: that place, and its index among them."""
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
        """Every place at which the phrase starts."""
        places = np.flatnonzero(self.ids[: len(self.ids) + 1 - len(phrase)] == phrase[0])
        for offset, word in enumerate(phrase):
            places = places[self.ids[places + offset] == word]
        return places

    def presence(self, keys: Array) -> csr_array:
        """[responses, keys]: 1 where the response has the n-gram."""
        places, indices = self.occurrences(keys)
        return self._table(self.rows[places], indices, len(keys)).minimum(1)

    def counts(self) -> csr_array:
        """[responses, vocabulary]: how often each response has each feature."""
        return self._table(self.rows, self.ids, len(self.vocabulary))

    def shuffled(self, prompts: Array, rng: np.random.Generator) -> "Features":
        """Each prompt's words dealt out afresh to its responses, which keep their lengths."""
        (places,) = np.nonzero(self.positions)
        owners, ids = prompts[self.rows[places]], self.ids.copy()
        dealt = np.lexsort([rng.random(len(places)), owners])
        ids[places[owners.argsort(kind="stable")]] = self.ids[places[dealt]]
        return replace(self, ids=ids)

    def text(self, ids: Sequence[int]) -> str:
        return " ".join(self.vocabulary[each] for each in ids if each >= len(SPECIAL))

    def _table(self, rows: Array, columns: Array, width: int) -> csr_array:
        ones = np.ones(len(rows), dtype=np.float32)
        return csr_array((ones, (rows, columns)), shape=(len(self.lengths), width))


def words_in(key: int) -> list[int]:
    """The vocabulary numbers in an n-gram, in order."""
    return [word for n in (2, 1, 0) if (word := key // BASE**n % BASE) != NOTHING]
