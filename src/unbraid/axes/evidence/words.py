"""A response's words, signs and line breaks."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from unbraid.axes.evidence.base import Evidence, Feature, Located
from unbraid.axes.evidence.observations import Observations, Text
from unbraid.axes.evidence.tokens import cut_up, firsts, indices
from unbraid.storage.tables import Row

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
UNSPACED_WITH_MARKS = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# Characters of scripts without spaces, numbers, words, line breaks, and single signs.
WORD = (
    rf"[{UNSPACED}]|\d+(?:\.\d+)?|[{UNSPACED_WITH_MARKS}]\p{{M}}*"
    rf"|[\w--{UNSPACED}{UNSPACED_WITH_MARKS}]+|\n+|\S"
)
SPACES = r"[^\S\n]*"


def split(texts: pl.Series, pattern: str = WORD) -> pl.Series:
    """Each text's words, as they are written."""
    return texts.str.extract_all(pattern)


@dataclass(frozen=True)
class Words(Evidence):
    looks_for = "words and phrases"
    pattern: str = WORD

    def features(self, row: Row) -> list[Feature]:
        found = self.located(pl.DataFrame({"response": [row["response"]]}))
        names = found.names.gather(found.name)
        return list(map(Feature, names, found.start.tolist(), found.end.tolist()))

    def located(self, rows: pl.DataFrame) -> Located:
        pieces = cut_up(rows["response"], f"{SPACES}(?:{self.pattern})")
        bare = pieces.distinct.str.replace(f"^{SPACES}", "")
        names = bare.unique(maintain_order=True)
        start = pieces.end - bare.str.len_chars().cast(pl.Int32).to_numpy()[pieces.which]
        return Located(names, indices(bare, names)[pieces.which], pieces.row, start, pieces.end)

    def observe(self, text: Text) -> Observations:
        """Words and pairs of words: anywhere, at a sentence's start, and early in a response."""
        tokens, found = text.tokens, []
        goes_on, opens = ~np.roll(tokens.opens_sentence, -1), firsts(tokens.row)
        places = {
            "word": np.ones_like(opens),
            "start": tokens.opens_sentence,
            "first": np.isin(text.sentence, text.sentence[opens], kind="table"),
            "opening": opens,
        }
        for kind, where in places.items():
            begins = where & (text.word >= 0)
            found += [text.runs(kind, begins, 1), text.runs(kind, begins & goes_on, 2)]
        # It takes more characters than words to say something.
        joined = tokens["unspaced"] & np.roll(tokens["unspaced"], -1) & goes_on
        found.append(text.runs("word", joined & np.roll(joined, -1), 3))
        return Observations(text.sentences, found)
