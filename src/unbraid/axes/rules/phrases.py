"""Phrases as the terms of a rule: how a text is cut into words, and the pattern of a phrase.

A phrase is stored as its words in lower case, with spaces between them and 0 for any run of
digits, as in `step 0 :`. It may begin with OPENS_RESPONSE or OPENS_SENTENCE. Stored rules are read
with the definitions in this file, so a change to them needs a migration.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

import polars as pl

from unbraid.axes.evidence.observations import Segments
from unbraid.axes.evidence.tokens import cut_up

OPENS_RESPONSE, OPENS_SENTENCE = "<response>", "<sentence>"
# Thai, Lao, Myanmar, Khmer, kana and Han. In these scripts each character counts as a word.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
WORD = rf"[{UNSPACED}]|[\w--{UNSPACED}]+|\S"
SENTENCE_END = "[.!?][\"')\u2019\u201d]?[ \\t]|[\\n\u3002\uff01\uff1f]"
OPENINGS = {OPENS_RESPONSE: r"\A\s*", OPENS_SENTENCE: rf"(?:\A|{SENTENCE_END})\s*"}
OPENINGS_IN_WORDS = {OPENS_RESPONSE: " at the start", OPENS_SENTENCE: " opening a sentence"}
# A phrase holds the first of each pair, and matches both.
SPELLINGS = {"'": "\u2019", "?": "\uff1f"}


def words_of(texts: pl.Series) -> pl.Series:
    """Cuts each text into words and signs, in the form in which phrases hold them."""
    plain = texts.str.to_lowercase().str.replace_all(r"\d+", "0")
    return plain.str.replace_many(list(SPELLINGS.values()), list(SPELLINGS)).str.extract_all(WORD)


def sentences_of(texts: pl.Series) -> tuple[Segments, pl.Series]:
    """The place and the text of each sentence. A line of code counts as a sentence."""
    pieces = cut_up(texts, rf"\s+|[^\n]*?(?:{SENTENCE_END}|\z)")
    lengths = pieces.distinct.str.len_chars().cast(pl.Int32).to_numpy()[pieces.which]
    bare = pieces.distinct.str.strip_chars_end().gather(pieces.which)
    start, sizes = pieces.end - lengths, bare.str.len_chars().cast(pl.Int32).to_numpy()
    kept = sizes > 0
    return Segments(pieces.row[kept], start[kept], (start + sizes)[kept]), bare.filter(kept)


def split_opening(phrase: str) -> tuple[str, list[str]]:
    """The mark of what the phrase opens, or an empty string, and the phrase's words."""
    first, *rest = phrase.split(" ")
    return (first, rest) if first in OPENINGS else ("", [first, *rest])


def phrase_in_words(phrase: str) -> str:
    """The phrase in quotes, with N for a number, and with what it opens."""
    opening, words = split_opening(phrase)
    text = words[0]
    for before, word in pairwise(words):
        has_a_gap = _is_spaced(word) and (_is_spaced(before) or before in ",:;.!?")
        text += " " * has_a_gap + word
    return f"“{text.replace('0', 'N')}”{OPENINGS_IN_WORDS.get(opening, '')}"


def pattern_of(phrases: Sequence[str]) -> str:
    """A regular expression for any of the phrases. It should be used without regard to case."""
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
