"""Cuts texts into flat arrays of tokens, and has the array helpers that the search shares."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

Array = NDArray[Any]
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# A token, with the space before it: a character of a script without spaces, a number, a word, an
# operator, or a sign. Stored axes were fitted on these, so a change needs a migration.
TOKEN = (
    rf"\s*(?:[{UNSPACED}]\p{{M}}*|\d+(?:\.\d+)?|[\w--{UNSPACED}]+(?:['\u2019][a-z]{{1,2}}\b)?"
    r"|[-+*/=<>!&|^%]{1,3}|\S)"
)
# Longer runs of spaces are the blanks over another speaker's turn, and not indentation.
DEEPEST_INDENT = 64


class Segments(NamedTuple):
    """Stretches of some responses, in order. `start` and `end` count characters of a response."""

    row: Array
    start: Array
    end: Array


class Pieces(NamedTuple):
    """Texts cut up without gaps. Each array has an entry for each piece, text after text."""

    distinct: pl.Series
    which: Array  # an index into `distinct`
    row: Array
    end: Array  # the piece's end, in characters of its text


def cut_up(texts: pl.Series, pattern: str) -> Pieces:
    """Cut texts into matches. These must leave no gaps, since places are sums of their lengths."""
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
    """The tokens of some texts. `tokens["length"]` gives a column of `kinds` for each token."""

    kinds: pl.DataFrame  # a row for each distinct token as it is written
    kind: Array  # [tokens]: an index into `kinds`
    row: Array
    end: Array

    @classmethod
    def of(cls, texts: pl.Series) -> "Tokens":
        pieces = cut_up(texts, TOKEN)
        return cls(_described(pieces.distinct), pieces.which, pieces.row, pieces.end)

    def __getitem__(self, column: str) -> Array:
        return np.asarray(self.kinds[column].to_numpy()[self.kind])

    def is_one_of(self, *words: str) -> Array:
        return np.asarray(self.kinds["word"].is_in(words).to_numpy()[self.kind])

    @cached_property
    def opens_line(self) -> Array:
        return np.asarray(firsts(self.row) | self["breaks"])


def firsts(values: Array) -> Array:
    """Return the mask of the places at which a run of equal values begins."""
    return np.asarray(np.diff(values, prepend=-1) != 0)


def indices(names: pl.Series, among: pl.Series) -> Array:
    """Return each name's index in `among`, whose names are distinct, or -1 if it is absent."""
    found = names.cast(pl.Enum(among), strict=False).to_physical()
    return np.asarray(found.cast(pl.Int32).fill_null(-1).to_numpy())


def totals(owners: Array, table: Any, count: int | None = None) -> Any:
    """Sum the rows of a table, which may be sparse, by their `owners`, numbered from 0."""
    shape = owners.max(initial=-1) + 1 if count is None else count, len(owners)
    return ones_at(owners, np.arange(len(owners)), shape) @ table


def flags(table: Any) -> csr_array:
    """Return a table with 1 wherever a sparse table is not 0."""
    return csr_array(table != 0, dtype=np.float32)


def ones_at(rows: Array, columns: Array, shape: tuple[int, int]) -> csr_array:
    """Return a sparse table with 1 at each of these places."""
    places = rows.astype(np.int32), columns.astype(np.int32)
    return csr_array((np.ones(len(rows), np.float32), places), shape).minimum(1)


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
    )
