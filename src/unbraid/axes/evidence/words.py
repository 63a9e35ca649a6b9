"""Cuts a response into its words, signs and line breaks."""

from dataclasses import dataclass

import polars as pl

from unbraid.axes.evidence.base import Evidence, Feature, Located
from unbraid.axes.evidence.tokens import cut_up, indices
from unbraid.storage.tables import Row

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
UNSPACED_WITH_MARKS = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# Characters of scripts without spaces, numbers, words, line breaks, and single signs.
WORD = (
    rf"[{UNSPACED}]|\d+(?:\.\d+)?|[{UNSPACED_WITH_MARKS}]\p{{M}}*"
    rf"|[\w--{UNSPACED}{UNSPACED_WITH_MARKS}]+|\n+|\S"
)
SPACES = r"[^\S\n]*"


def split(texts: pl.Series) -> pl.Series:
    """Return the list of each text's words, as they are written."""
    return texts.str.extract_all(WORD)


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
