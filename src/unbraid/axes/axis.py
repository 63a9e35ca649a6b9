"""An axis, and the responses on which it is found and measured."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import polars as pl

from unbraid.axes import depth
from unbraid.axes.corpus import Corpus
from unbraid.axes.markers import PLACEHOLDERS, Marker, marker_of, together
from unbraid.axes.words import Array, Words, split, vocabulary_of
from unbraid.settings.schema import Discover

# Of a prompt's words, and of a response's with its line breaks, for judging the opening.
MOST_WORDS_COPIED, FIRST_WORDS = 40, 8


class Reader(Protocol):
    def read(self, words: Words, sample_ids: Sequence[str]) -> Array:
        """h(z|x,y), as [responses, values]."""

    def stored(self) -> dict[str, Any]:
        """As `readers.py` reads it."""


class Searched:
    """One group's responses, with `sample_id`, `prompt_id`, `prompt` and `response`."""

    def __init__(self, rows: pl.DataFrame, settings: Discover, seed: int) -> None:
        self.rows, self.settings, self.seed = rows, settings, seed
        self.rng = np.random.default_rng(seed)
        self.prompts: Array = rows["prompt_id"].rank("dense").to_numpy().astype(np.int64) - 1
        self.words = Words.of(rows["response"], vocabulary_of(rows["response"], self.prompts))
        self.corpus = Corpus.of(self.words, self.prompts)
        self.half = self.corpus.half(self.rng)

    @cached_property
    def openings(self) -> Any:
        first = split(self.rows["response"]).list.head(FIRST_WORDS).to_list()
        prompts = split(self.rows["prompt"].str.tail(1000)).list.tail(MOST_WORDS_COPIED).to_list()
        return depth.opening_features(self.words, first, prompts)


@dataclass(eq=False)
class Axis:
    searched: Searched
    reader: Reader
    source: str  # text or model
    stability: float
    strength: float | None = None
    missed: str | None = None  # why it is rejected, if it is
    finer: Axis | None = None  # the same, before paraphrases were joined

    @cached_property
    def probabilities(self) -> Array:
        return self.reader.read(self.searched.words, self.searched.rows["sample_id"].to_list())

    @cached_property
    def values(self) -> Array:
        return np.asarray(self.probabilities.argmax(1))

    @property
    def count(self) -> int:
        return int(self.probabilities.shape[1])

    @cached_property
    def markers(self) -> list[Marker]:
        if self.finer:
            parts = [np.unique(self.finer.values[self.values == n]) for n in range(self.count)]
            return [together([self.finer.markers[part] for part in each]) for each in parts]
        words, corpus = self.searched.words, self.searched.corpus
        return [marker_of(self.values == value, words, corpus) for value in range(self.count)]

    @cached_property
    def opening_accuracy(self) -> float:
        searched = self.searched
        across = depth.accuracy_from_opening(searched.openings, self.values, searched.half)
        if self.source == "text":
            return across
        # An opening may settle it in a way that only the model can read, prompt by prompt.
        return max(
            across, depth.accuracy_from_same_opening(searched.words, searched.prompts, self.values)
        )

    @cached_property
    def length_accuracy(self) -> float:
        lengths = self.searched.words.lengths
        return depth.accuracy_from_length(lengths, self.values, self.searched.half)

    @cached_property
    def marking_words(self) -> set[int]:
        """Those of its phrases. One too long to be a turn of phrase counts as a consequence."""
        longest = self.searched.settings["longest_wording"]
        is_opening = self._is_explained(self.opening_accuracy)
        phrases = (phrase for marker in self.markers for phrase in marker.phrases)
        kept = (phrase for phrase in phrases if is_opening or len(phrase) <= longest)
        return {word for phrase in kept for word in phrase} - PLACEHOLDERS

    @cached_property
    def consequence(self) -> float:
        searched = self.searched
        return depth.consequence(self.values, searched.words, searched.prompts, self.marking_words)

    @property
    def is_inconsequential(self) -> bool:
        least = self.searched.settings["least_consequence"]
        # With under four responses to a prompt, it cannot be measured.
        changed = (self.strength or least) if np.isnan(self.consequence) else self.consequence
        return bool(self.marking_words) and changed < least

    @property
    def explained_by(self) -> str | None:
        if self._is_explained(self.opening_accuracy):
            return "opening"
        if self._is_explained(self.length_accuracy):
            return "length"
        return "wording" if self.is_inconsequential else None

    def _is_explained(self, accuracy: float) -> bool:
        chance = 1 / self.count
        return accuracy - chance >= self.searched.settings["explained_above"] * (1 - chance)
