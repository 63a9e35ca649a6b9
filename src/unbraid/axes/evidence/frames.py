"""The frames of sentences: their commonest words, with a blank for each other word.

"The liver is an organ" and "A prime is a number" share no topic, but both state a fact, and both
have the frame `<none> is`.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from unbraid.axes.evidence.base import Source
from unbraid.axes.evidence.code import is_prose
from unbraid.axes.evidence.observations import Observations, Text
from unbraid.axes.evidence.tokens import Tokens

LONG = 20  # sentences in the median response
SAMPLE, ENOUGH_CHARACTERS = 500, 6000  # the responses that decide it, and how much of each


@dataclass(frozen=True)
class Frames(Source):
    looks_for = "the frames of sentences"
    kept_words: int = 200  # those that most prompts share

    def suits(self, rows: pl.DataFrame) -> bool:
        return is_long_prose(rows["response"])

    def observe(self, text: Text) -> Observations:
        """Each pair of neighbours with a blank in it, anywhere and at a sentence's start."""
        first = np.where((text.word < 0) | (text.word > self.kept_words), 0, text.word)
        second, opens = np.roll(first, -1), text.tokens.opens_sentence
        has_a_blank = ((first == 0) | (second == 0)) & ~np.roll(opens, -1)
        places = {
            "frame": np.flatnonzero(has_a_blank),
            "start": np.flatnonzero(has_a_blank & opens),
        }
        found = [text.named(kind, [first[at], second[at]], at) for kind, at in places.items()]
        return Observations(text.sentences, found)


def is_long_prose(responses: pl.Series) -> bool:
    """Whether the responses have so many sentences that a rate of each kind says something."""
    some = responses.gather_every(1 + len(responses) // SAMPLE).str.head(ENOUGH_CHARACTERS)
    tokens = Tokens.of(some)
    sentences = np.bincount(tokens.row, tokens.opens_sentence, len(some))
    return bool(np.median(sentences) >= LONG) and is_prose(some)
