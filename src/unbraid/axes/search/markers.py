"""What marks a value in the text: its telling n-grams, and the phrase around the best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unbraid.axes.features import LINE_BREAK, NUMBER, RARE, START, Array, Features, words_in
from unbraid.axes.search.corpus import Corpus

# Correlations within prompts: of the best n-gram with the value, and of others as a share of that.
LEAST_TO_MARK, LEAST_TO_TELL = 0.55, 0.75
MOST_TELLING = 6
# A neighbour belongs to the phrase if this share of the occurrences have it.
FIXED, LONGEST_PHRASE, LONGEST_GAP = 0.8, 24, 2
LEAST_SURPLUS = 0.5  # of a word's count, in the responses with the value
PLACEHOLDERS = {START, RARE, NUMBER}


@dataclass(frozen=True)
class Marker:
    """Empty where the value is the absence of something, or does not show in n-grams."""

    telling: list[int]  # n-grams that share no word, the best first
    phrases: list[list[int]]  # one, or one for each wording


def together(markers: Sequence[Marker]) -> Marker:
    if len(markers) == 1:
        return markers[0]
    telling = [key for each in markers for key in each.telling[:1]]
    return Marker(telling, [phrase for each in markers for phrase in each.phrases])


def marker_of(holds: Array, words: Features, corpus: Corpus) -> Marker:
    correlations = corpus.correlations(holds)
    if not len(correlations) or (best := correlations.max()) < LEAST_TO_MARK:
        return Marker([], [])
    near = np.flatnonzero(correlations >= LEAST_TO_TELL * best)
    centred = corpus.centred(holds)
    surplus = centred @ corpus.counts / (centred @ centred)
    # What the other values' responses have as often is no part of a marker.
    own = set(corpus.word_ids[surplus >= LEAST_SURPLUS].tolist()) - PLACEHOLDERS - {LINE_BREAK}

    def legibility(column: int) -> float:
        """Of n-grams that tell about as well, one with real words makes the better name."""
        parts = words_in(int(corpus.keys[column]))
        has_letters = any(words.vocabulary[part][0].isalpha() for part in own.intersection(parts))
        return float(correlations[column]) + 0.1 * has_letters - 0.015 * len(set(parts) - own)

    telling: list[int] = []
    used: set[int] = set()
    for key in corpus.keys[sorted(near.tolist(), key=legibility, reverse=True)].tolist():
        if len(telling) < MOST_TELLING and used.isdisjoint(words_in(key)):
            telling.append(key)
            used |= set(words_in(key)) - PLACEHOLDERS
    return Marker(telling, [_phrase(telling[0], holds, words, own)])


def _phrase(key: int, holds: Array, words: Features, own: set[int]) -> list[int]:
    places, _ = words.occurrences(np.array([key]))
    ends = places[holds[words.rows[places]]]
    padded = np.append(words.ids, START)

    def neighbours(places: Array, step: int) -> list[int]:
        found: list[int] = []
        enough, kept = FIXED * len(places), 0
        while len(found) < min(LONGEST_PHRASE, kept + LONGEST_GAP + 1):
            places = (places + step).clip(0, len(words.ids))
            word = int(np.bincount(padded[places]).argmax())
            places = places[padded[places] == word]
            ends_a_sentence = step < 0 and words.vocabulary[word] in ".!?"
            if len(places) < enough or word in (START, LINE_BREAK) or ends_a_sentence:
                break
            found.append(word)
            kept = len(found) if word in own else kept
        return found[:kept]

    core = words_in(key)
    before = [] if core[0] in (START, LINE_BREAK) else neighbours(ends + 1 - len(core), -1)
    return [*before[::-1], *core, *([] if core[-1] == LINE_BREAK else neighbours(ends, 1))]
