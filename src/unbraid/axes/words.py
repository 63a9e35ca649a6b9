"""Responses as words, and as the 1- to 3-grams that they hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

Array = NDArray[Any]
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
UNSPACED_WITH_MARKS = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# Characters of scripts without spaces, numbers, words, line breaks, and single signs.
WORD = (
    rf"[{UNSPACED}]|\d+(?:\.\d+)?|[{UNSPACED_WITH_MARKS}]\p{{M}}*"
    rf"|[\w--{UNSPACED}{UNSPACED_WITH_MARKS}]+|\n+|\S"
)
# What readers that were stored without their pattern were fitted with.
FIRST_STORED_WORD = rf"[{UNSPACED}]|\d+(?:\.\d+)?|[\w--{UNSPACED}]+|\n+|\S"
# Every vocabulary starts with these. A word that few prompts share is their topic, and is RARE.
NOTHING, START, RARE, NUMBER, LINE_BREAK = range(5)
SPECIAL = ["", "<start>", "<rare>", "0", "\n"]
# An n-gram is one integer, with a digit in this base for each word.
BASE = 2**20
MOST_WORDS, LEAST_SHARE_OF_PROMPTS = 20_000, 0.02


def split(texts: pl.Series, pattern: str = WORD) -> pl.Series:
    """Each text's words, as they are written."""
    return texts.str.extract_all(pattern)


def as_written(text: str) -> list[tuple[str, str]]:
    """Each word with the space before it, and last the space after them all."""
    pairs, done = [], 0
    for word in split(pl.Series([text]))[0]:
        start = text.index(word, done)
        pairs.append((text[done:start], word))
        done = start + len(word)
    return [*pairs, (text[done:], "")]


def _normalised(words: pl.Series) -> pl.Series:
    return words.str.to_lowercase().str.replace(r"^\d[\d.]*$", "0").str.replace(r"^\n+", "\n")


def vocabulary_of(texts: pl.Series, prompts: Array) -> list[str]:
    pairs = pl.DataFrame({"word": split(texts), "prompt": prompts}).explode("word").drop_nulls()
    pairs = pairs.unique().with_columns(pl.col("word").map_batches(_normalised)).unique()
    fewest = max(3, LEAST_SHARE_OF_PROMPTS * len(set(prompts)))
    counts = pairs["word"].value_counts().filter(pl.col("count") >= fewest)
    ranked = counts.sort("count", "word", descending=True).head(MOST_WORDS)["word"]
    return list(dict.fromkeys([*SPECIAL, *ranked]))


@dataclass(frozen=True)
class Words:
    """Responses one after another, each led by START."""

    ids: Array
    exact: Array  # like `ids`, but each word as it is written has a number of its own
    lengths: Array  # of each response, in words
    vocabulary: Sequence[str]

    @classmethod
    def of(cls, texts: pl.Series, vocabulary: Sequence[str], pattern: str = WORD) -> "Words":
        lists = split(texts, pattern)
        lengths = lists.list.len().to_numpy().astype(np.int64)
        written = lists.explode().drop_nulls()
        distinct = written.unique(maintain_order=True)
        known = _normalised(distinct).replace_strict(
            list(vocabulary), range(len(vocabulary)), default=RARE, return_dtype=pl.Int64
        )
        exact = written.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)
        starts = lengths.cumsum() - lengths
        ids = np.insert(known.to_numpy()[exact], starts, START)
        return cls(ids, np.insert(exact + 1, starts, 0), lengths, vocabulary)

    @cached_property
    def rows(self) -> Array:
        return np.repeat(np.arange(len(self.lengths)), self.lengths + 1)

    @cached_property
    def starts(self) -> Array:
        return np.flatnonzero(self.ids == START)

    @cached_property
    def positions(self) -> Array:
        """The first word's is 1."""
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
        """Wherever it starts."""
        places = np.flatnonzero(self.ids[: len(self.ids) + 1 - len(phrase)] == phrase[0])
        for offset, word in enumerate(phrase):
            places = places[self.ids[places + offset] == word]
        return places

    def presence(self, keys: Array) -> csr_array:
        """[responses, keys]: 1 where the response has the n-gram."""
        places, indices = self.occurrences(keys)
        return self._table(self.rows[places], indices, len(keys)).minimum(1)

    def counts(self) -> csr_array:
        """[responses, vocabulary]."""
        return self._table(self.rows, self.ids, len(self.vocabulary))

    def shuffled(self, prompts: Array, rng: np.random.Generator) -> "Words":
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
    return [word for n in (2, 1, 0) if (word := key // BASE**n % BASE) != NOTHING]
