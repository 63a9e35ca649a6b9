"""The phrases of up to three words that some responses have, and patterns that find them again.

A phrase is its words in lower case with spaces between, and with 0 for any number.
"""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.sparse import csc_array

from unbraid.axes.evidence.tokens import UNSPACED, Array, indices
from unbraid.axes.readers.surface import PatternReader

NUMBER = r"[0-9]+(?:\.[0-9]+)?"
WORD = rf"[{UNSPACED}]\p{{M}}*|[\w--{UNSPACED}]+|\S"
START = "<start>"
MOST_PHRASES, LONGEST_PHRASE = 30_000, 3
# A name takes in a neighbouring word if this share of the phrase's occurrences have it.
FIXED, LONGEST_NAME, OCCURRENCES_READ, CONTEXT = 0.6, 12, 200, 120


def phrase_table(texts: pl.Series, prompts: Array, fewest: int) -> tuple[list[str], csc_array]:
    """The phrases that `fewest` prompts have, and their presence as [responses, phrases]."""
    plain = texts.str.to_lowercase().str.replace_all(NUMBER, "0").str.extract_all(WORD)
    words = plain.to_frame("word").select(word=pl.concat_list(pl.lit(START), "word"))
    words = words.with_row_index("row").with_columns(prompt=prompts).explode("word")
    runs = (
        words.with_columns(
            word=pl.concat_str([pl.col("word").shift(-k) for k in range(n)], separator=" ")
        ).filter(pl.col("row") == pl.col("row").shift(1 - n))
        for n in range(1, LONGEST_PHRASE + 1)
    )
    pairs = pl.concat(each.unique(["row", "word"]) for each in runs)
    spread = pairs.unique(["prompt", "word"])["word"].value_counts()
    spread = spread.filter(pl.col("count") >= fewest, pl.col("word") != START)
    names = spread.sort("count", "word", descending=True)["word"].head(MOST_PHRASES)
    column, row = indices(pairs["word"], names), pairs["row"].to_numpy()
    places = row[column >= 0], column[column >= 0]
    table = csc_array((np.ones(len(places[0]), np.float32), places), (len(texts), len(names)))
    return names.to_list(), table


def reader_of(phrases: Sequence[str]) -> PatternReader:
    """It finds any of the phrases, in any case, with any numbers and any spaces."""
    return PatternReader("(?i)" + "|".join(map(_pattern, phrases)))


def _pattern(phrase: str) -> str:
    words = pl.Series(phrase.split(" "))
    is_spaced = words.str.contains(rf"^[\w--{UNSPACED}]").to_list()
    pattern, boundary, follows_a_word = "", "", False
    for word, is_a_word in zip(words, is_spaced, strict=True):
        # The boundary that knows only ASCII is far quicker.
        boundary = (r"(?-u:\b)" if word.isascii() else r"\b") * is_a_word
        gap = r"\s+" if follows_a_word and is_a_word else r"\s*" if pattern else boundary
        own = r"\A" if word == START else str(pl.escape_regex(word)).replace("0", NUMBER)
        pattern, follows_a_word = pattern + gap + own, is_a_word
    return pattern + boundary


def as_written(phrase: str, texts: pl.Series) -> str:
    """The phrase as these texts mostly write it, with the words that mostly stand beside it."""
    row, start, end = reader_of([phrase]).matches(texts)
    some = np.unique(row, return_index=True)[1][:OCCURRENCES_READ]
    cases = []
    for place in some.tolist():
        text, left, right = texts[int(row[place])], int(start[place]), int(end[place])
        before, after = text[max(0, left - CONTEXT) : left], text[right : right + CONTEXT]
        parts = before.rpartition("\n")[2], text[left:right], after.partition("\n")[0]
        cases.append([re.sub(NUMBER, "N", each) for each in parts])
    if not cases:
        return phrase
    name = Counter(own for _, own, _ in cases).most_common(1)[0][0]
    room = LONGEST_NAME - phrase.count(" ") - 1
    right_words = _fixed([re.findall(r"\s*(?:\w+|\S)", each[2]) for each in cases])[:room]
    left_words = _fixed([re.findall(r"(?:\w+|\S)\s*", each[0])[::-1] for each in cases])
    left_words = left_words[: room - len(right_words)]
    return " ".join("".join([*left_words[::-1], name, *right_words]).split())


def _fixed(runs: Sequence[list[str]]) -> list[str]:
    """The words with which most of the runs begin, up to the end of a sentence."""
    words, enough = list[str](), FIXED * len(runs)
    while counts := Counter(run[len(words)] for run in runs if len(run) > len(words)):
        word, count = counts.most_common(1)[0]
        if count < enough or word.strip() in (".", "!", "?"):
            break
        runs = [run for run in runs if run[len(words) :][:1] == [word]]
        words.append(word)
    return words
