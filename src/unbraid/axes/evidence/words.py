"""A response's words, signs and line breaks."""

from dataclasses import dataclass

import polars as pl

from unbraid.axes.evidence.base import Evidence, Feature
from unbraid.storage.tables import Row

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
UNSPACED_WITH_MARKS = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# Characters of scripts without spaces, numbers, words, line breaks, and single signs.
WORD = (
    rf"[{UNSPACED}]|\d+(?:\.\d+)?|[{UNSPACED_WITH_MARKS}]\p{{M}}*"
    rf"|[\w--{UNSPACED}{UNSPACED_WITH_MARKS}]+|\n+|\S"
)


def split(texts: pl.Series, pattern: str = WORD) -> pl.Series:
    """Each text's words, as they are written."""
    return texts.str.extract_all(pattern)


@dataclass(frozen=True)
class Words(Evidence):
    pattern: str = WORD

    def features(self, row: Row) -> list[Feature]:
        text, words, end = row["response"], [], 0
        for word in split(pl.Series([text]), self.pattern)[0]:
            start = text.index(word, end)
            words.append(Feature(word, start, end := start + len(word)))
        return words

    def names(self, rows: pl.DataFrame) -> pl.Series:
        return split(rows["response"], self.pattern)
