"""Phrases as the terms of a rule: how a text is cut into words, and where a phrase matches.

A phrase is stored as its words in lower case, with spaces between them and 0 for any run of
digits, as in `step 0 :`. It may begin with OPENS_RESPONSE or OPENS_SENTENCE. Stored rules are read
with the definitions in this file, so a change to them needs a migration.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl

from unbraid.axes.evidence.tokens import Array, Segments, cut_up

OPENS_RESPONSE, OPENS_SENTENCE = "<response>", "<sentence>"
# Thai, Lao, Myanmar, Khmer, kana and Han. In these scripts each character counts as a word.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
WORD = rf"[{UNSPACED}]|[\w--{UNSPACED}]+|\S"
SENTENCE_END = "[.!?][\"')\u2019\u201d]?[ \\t]|[\\n\u3002\uff01\uff1f]"
OPENINGS = {OPENS_RESPONSE: r"\A\s*", OPENS_SENTENCE: rf"(?:\A|{SENTENCE_END})\s*"}
OPENINGS_IN_WORDS = {OPENS_RESPONSE: " at the start", OPENS_SENTENCE: " opening a sentence"}
# A phrase is stored with the key of each pair, and matches the value too.
SPELLINGS = {"'": "\u2019", "?": "\uff1f"}

BEYOND_ASCII = r"[[\p{L}\p{N}\p{Cn}]--\p{ASCII}]|[\x00\x1c-\x1f]"
# A match of an opening begins with what ended the sentence before.
BEFORE_AN_OPENING = rf"\A(?:{SENTENCE_END})?\s*"


def words_of(texts: pl.Series) -> pl.Series:
    """Cut each text into words and signs, in the form in which phrases hold them."""
    plain = texts.str.to_lowercase().str.replace_all(r"\d+", "0")
    return plain.str.replace_many(list(SPELLINGS.values()), list(SPELLINGS)).str.extract_all(WORD)


def sentences_of(texts: pl.Series) -> tuple[Segments, pl.Series]:
    """Return the place and the text of each sentence. A line of code counts as a sentence."""
    pieces = cut_up(texts, rf"\s+|[^\n]*?(?:{SENTENCE_END}|\z)")
    lengths = pieces.distinct.str.len_chars().cast(pl.Int32).to_numpy()[pieces.which]
    bare = pieces.distinct.str.strip_chars_end().gather(pieces.which)
    start, sizes = pieces.end - lengths, bare.str.len_chars().cast(pl.Int32).to_numpy()
    kept = sizes > 0
    return Segments(pieces.row[kept], start[kept], (start + sizes)[kept]), bare.filter(kept)


def split_opening(phrase: str) -> tuple[str, list[str]]:
    """Return the mark of what the phrase opens, or an empty string, and the phrase's words."""
    first, *rest = phrase.split(" ")
    return (first, rest) if first in OPENINGS else ("", [first, *rest])


def phrase_in_words(phrase: str) -> str:
    """Return the phrase for a reader: in quotes, with N for a number, and with what it opens."""
    opening, words = split_opening(phrase)
    text = words[0]
    for before, word in pairwise(words):
        has_a_gap = _is_spaced(word) and (_is_spaced(before) or before in ",:;.!?")
        text += " " * has_a_gap + word
    return f"“{text.replace('0', 'N')}”{OPENINGS_IN_WORDS.get(opening, '')}"


def pattern_of(phrases: Sequence[str]) -> str:
    """Return a regular expression for any of the phrases, to be used without regard to case."""
    # The longest comes first, so that a match covers as much as it can.
    return "|".join(map(_pattern, sorted(phrases, key=len, reverse=True)))


def _pattern(phrase: str) -> str:
    opening, words = split_opening(phrase)
    # In a script without spaces, a number touches the words beside it.
    is_bounded = not re.search(f"[{UNSPACED}]", phrase)
    pattern = OPENINGS[opening] if opening else r"\b" * (is_bounded and _is_spaced(words[0][0]))
    for place, word in enumerate(words):
        if place:
            pattern += r"[ \t]+" if _is_spaced(word) and _is_spaced(words[place - 1]) else r"[ \t]*"
        escaped = re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", word).replace("0", r"\d+")
        pattern += f"[{word}{SPELLINGS[word]}]" if word in SPELLINGS else escaped
    return pattern + r"\b" * (is_bounded and _is_spaced(words[-1][-1]))


def _is_spaced(word: str) -> bool:
    return bool(re.match(rf"[^\W{UNSPACED}]", word))


@dataclass(frozen=True)
class Texts:
    """Texts in which phrases are found, with exactly the result that Python's `re` would give.

    The engine of polars is many times as fast, and agrees with `re` wherever all letters and digits
    are ASCII. The other texts are left to `re`.
    """

    strings: pl.Series

    @cached_property
    def _beyond_ascii(self) -> Array:
        return self.strings.str.contains(BEYOND_ASCII).to_numpy()

    def have(self, phrases: Sequence[str]) -> Array:
        """Whether each text has any of the phrases."""
        quick, exact = _patterns(phrases)
        found = self.strings.str.contains(quick).to_numpy() & ~self._beyond_ascii
        # A loose search spares `re` most texts. Only `re` matches a Turkish i to i, so those pass.
        bare = pattern_of([" ".join(split_opening(each)[1]) for each in phrases])
        loose = "(?i)[\u0130\u0131]|" + _with_boundaries(bare, "")
        rows = np.flatnonzero(self._beyond_ascii)
        rows = rows[self.strings.gather(rows).str.contains(loose).to_numpy()]
        found[rows] = [bool(exact.search(text)) for text in self.strings.gather(rows)]
        return np.asarray(found)

    def matches(self, phrases: Sequence[str], among: Array) -> Segments:
        """Return the places of the phrases, in the texts that are flagged in `among`."""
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
    """Return the `row`, `start`, `end` and `text` of each match, in texts without a NUL.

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
    """Return the pattern for polars, with its faster ASCII word boundary, and the one for `re`."""
    pattern = f"(?i){pattern_of(phrases)}"
    return _with_boundaries(pattern, r"(?-u:\b)"), re.compile(pattern)


def _with_boundaries(pattern: str, boundary: str) -> str:
    return re.sub(r"\\.", lambda escape: boundary if escape[0] == r"\b" else escape[0], pattern)
