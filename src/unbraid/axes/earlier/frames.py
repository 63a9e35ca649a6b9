"""The frames of sentences: their commonest words, with a blank for each other word.

"The liver is an organ" and "A prime is a number" share no topic, but both state a fact, and both
have the frame `<none> is`.
"""

from dataclasses import dataclass

import numpy as np

from unbraid.axes.evidence.base import Source
from unbraid.axes.evidence.observations import Observations, Text


@dataclass(frozen=True)
class Frames(Source):
    kept_words: int = 200  # those that most prompts share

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
