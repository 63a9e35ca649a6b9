"""Responses as flat arrays of words and signs, with their places, lines and sentences."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

Array = NDArray[Any]
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# With the space before it: a character of a script without spaces, a number, a word, an
# operator, or a sign. Stored axes were fitted on these, so a change needs a migration.
TOKEN = (
    rf"\s*(?:[{UNSPACED}]\p{{M}}*|\d+(?:\.\d+)?|[\w--{UNSPACED}]+(?:['\u2019][a-z]{{1,2}}\b)?"
    r"|[-+*/=<>!&|^%]{1,3}|\S)"
)
# More than this is no indentation, but the blanks that stand for another's turn.
DEEPEST_INDENT = 64


class Pieces(NamedTuple):
    """Texts cut up without gaps. Each array has an entry for each piece, text after text."""

    distinct: pl.Series
    which: Array  # among `distinct`
    row: Array
    end: Array  # in characters of its text


def cut_up(texts: pl.Series, pattern: str) -> Pieces:
    """Each match must begin where the last ended, since places are found by adding up lengths."""
    lists = texts.fill_null("").str.extract_all(pattern)
    counts = lists.list.len().to_numpy().astype(np.int64)
    written = lists.explode().drop_nulls()
    distinct = written.unique(maintain_order=True)
    index = indices(written, distinct)
    row = np.repeat(np.arange(len(texts), dtype=np.int32), counts)
    ends = np.append(0, distinct.str.len_chars().to_numpy()[index].cumsum(dtype=np.int64))
    end = ends[1:] - np.repeat(ends[counts.cumsum() - counts], counts)
    return Pieces(distinct, index, row, end.astype(np.int32))


@dataclass(frozen=True)
class Tokens:
    """Each array has an entry for each token. `tokens["length"]` gives a column of `kinds` so."""

    kinds: pl.DataFrame  # a row for each distinct token as it is written
    kind: Array
    row: Array
    end: Array

    @classmethod
    def of(cls, texts: pl.Series) -> "Tokens":
        pieces = cut_up(texts, TOKEN)
        return cls(_described(pieces.distinct), pieces.which, pieces.row, pieces.end)

    def __getitem__(self, column: str) -> Array:
        return np.asarray(self.kinds[column].to_numpy()[self.kind])

    def numbered(self, words: pl.Series) -> Array:
        """Each token's index among `words`, or -1."""
        return np.asarray(indices(self.kinds["word"], words)[self.kind])

    def is_one_of(self, *words: str) -> Array:
        return np.asarray(self.kinds["word"].is_in(words).to_numpy()[self.kind])

    @cached_property
    def opens_line(self) -> Array:
        return np.asarray(firsts(self.row) | self["breaks"])

    @cached_property
    def opens_sentence(self) -> Array:
        """A line of code counts as a sentence."""
        stops = self["stops"].copy()
        stops |= np.roll(stops, 1) & self["closes"]
        stops[np.roll(self.opens_line & self.is_one_of("0"), 1)] = False  # as in "1. First"
        spaced, unspaced = self["spaced"], self["unspaced"]
        after_a_stop = np.roll(stops, 1) & spaced & ~self["lower"]
        # Thai ends a sentence with a space.
        after_a_pause = np.roll(self["ends"], 1) | (np.roll(unspaced, 1) & unspaced & spaced)
        return np.asarray(self.opens_line | after_a_stop | after_a_pause)

    @cached_property
    def pieces(self) -> pl.Series:
        """For each kind, the words that it is joined from: `minHeap` and `min_heap` hold `heap`."""
        pieces = pl.col("bare").str.extract_all(r"[A-Z]?[a-z]+|[A-Z]+\b")
        lowered = pl.when("compound").then(pieces.list.eval(pl.element().str.to_lowercase()))
        return self.kinds.select(lowered.fill_null([])).to_series()


def firsts(values: Array) -> Array:
    """Where a run of equal values begins."""
    return np.asarray(np.diff(values, prepend=-1) != 0)


def indices(names: pl.Series, among: pl.Series | pl.Enum) -> Array:
    """Each name's index among some distinct ones, or -1."""
    found = names.cast(
        among if isinstance(among, pl.Enum) else pl.Enum(among), strict=False
    ).to_physical()
    return np.asarray(found.cast(pl.Int32).fill_null(-1).to_numpy())


def _described(written: pl.Series) -> pl.DataFrame:
    whole, bare = pl.col("written"), pl.col("written").str.strip_chars_start()
    spaces = whole.str.extract(r"([ \t]*)\S").fill_null("").str.replace_all("\t", "    ")
    indent = spaces.str.len_chars().cast(pl.Int32)
    return pl.DataFrame({"written": written}).select(
        bare=bare,
        word=bare.str.to_lowercase().str.replace(r"^\d[\d.]*$", "0").str.replace("\u2019", "'"),
        length=bare.str.len_chars().cast(pl.Int32),
        indent=indent * (indent <= DEEPEST_INDENT),
        spaced=whole != bare,
        breaks=whole.str.contains("\n"),
        letters=bare.str.contains(r"\p{L}"),
        lower=bare.str.contains(r"^\p{Ll}"),
        compound=bare.str.contains(r"[a-z][A-Z]|[a-zA-Z]_[a-zA-Z]"),
        unspaced=bare.str.contains(f"^[{UNSPACED}]"),
        stops=bare.is_in(list(".!?…।؟")),  # a sentence, if a space follows
        ends=bare.is_in(list("。\uff01\uff1f")),  # a sentence, whatever follows
        closes=whole.is_in(list("\"'”\u2019)")),
    )
