"""Finds phrases in many texts, with exactly the result that Python's `re` would give.

The engine of polars is many times as fast, and agrees with `re` wherever all letters and digits
are ASCII. The other texts are left to `re`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from unbraid.axes.evidence.observations import Segments
from unbraid.axes.evidence.tokens import Array
from unbraid.axes.rules.phrases import SENTENCE_END, pattern_of, split_opening

BEYOND_ASCII = r"[[\p{L}\p{N}\p{Cn}]--\p{ASCII}]|[\x00\x1c-\x1f]"
# A match of an opening begins with what ended the sentence before.
BEFORE_AN_OPENING = rf"\A(?:{SENTENCE_END})?\s*"


@dataclass(frozen=True)
class Texts:
    strings: pl.Series

    @cached_property
    def _beyond_ascii(self) -> Array:
        return self.strings.str.contains(BEYOND_ASCII).to_numpy()

    def have(self, phrases: Sequence[str]) -> Array:
        """Whether each text has any of the phrases."""
        quick, exact = _patterns(phrases)
        found = self.strings.str.contains(quick).to_numpy() & ~self._beyond_ascii
        # `re` is spared texts that lack even the letters. Only it takes a Turkish i for i.
        bare = pattern_of([" ".join(split_opening(each)[1]) for each in phrases])
        loose = "(?i)[\u0130\u0131]|" + _with_boundaries(bare, "")
        rows = np.flatnonzero(self._beyond_ascii)
        rows = rows[self.strings.gather(rows).str.contains(loose).to_numpy()]
        found[rows] = [bool(exact.search(text)) for text in self.strings.gather(rows)]
        return np.asarray(found)

    def matches(self, phrases: Sequence[str], among: Array) -> Segments:
        """The places of the phrases, in the texts that are flagged in `among`."""
        quick, exact = _patterns(phrases)
        slow, rows = (np.flatnonzero(among & e) for e in (self._beyond_ascii, ~self._beyond_ascii))
        texts = zip(slow.tolist(), self.strings.gather(slow), strict=True)
        by_re = [(row, *e.span(), e[0]) for row, text in texts for e in exact.finditer(text)]
        found = pieces_matching(self.strings.gather(rows), quick)
        found = found.with_columns(row=rows[found["row"].to_numpy()])
        found = pl.concat([found, pl.DataFrame(by_re, found.schema, orient="row")])
        if any(split_opening(each)[0] for each in phrases):
            before = pl.col("text").str.extract(BEFORE_AN_OPENING, 0).str.len_chars()
            found = found.with_columns(start=(pl.col("start") + before).clip(0, pl.col("end") - 1))
        found = found.sort("row", maintain_order=True)
        return Segments(*(found[name].to_numpy() for name in Segments._fields))


def pieces_matching(texts: pl.Series, pattern: str) -> pl.DataFrame:
    """The `row`, `start`, `end` and `text` of each match, in texts that have no null character.

    polars gives no places, so each text is cut around its matches, and the pieces are measured.
    """
    pieces = texts.str.replace_all(pattern, "\0${0}\0").str.split("\0")
    counts, text = pieces.list.len().to_numpy().astype(np.int64), pieces.explode().drop_nulls()
    sizes = text.str.len_chars().to_numpy().astype(np.int64)
    first, starts = np.repeat(counts.cumsum() - counts, counts), sizes.cumsum() - sizes
    row, starts = np.repeat(np.arange(len(texts)), counts), starts - starts[first]
    found = pl.DataFrame({"row": row, "start": starts, "end": starts + sizes, "text": text})
    return found.filter((np.arange(len(sizes)) - first) % 2 == 1)


def _patterns(phrases: Sequence[str]) -> tuple[str, re.Pattern[str]]:
    """For polars, whose word boundary is far quicker if it knows only ASCII, and for `re`."""
    pattern = f"(?i){pattern_of(phrases)}"
    return _with_boundaries(pattern, r"(?-u:\b)"), re.compile(pattern)


def _with_boundaries(pattern: str, boundary: str) -> str:
    return re.sub(r"\\.", lambda escape: boundary if escape[0] == r"\b" else escape[0], pattern)
