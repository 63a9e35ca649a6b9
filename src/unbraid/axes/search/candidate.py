"""A candidate for an axis, and the responses on which it is found and measured."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from unbraid.axes.evidence.words import split
from unbraid.axes.features import Array, Vocabulary
from unbraid.axes.readers.base import Batch, ModelFeatures, Reader
from unbraid.axes.search import depth
from unbraid.axes.search.corpus import Corpus
from unbraid.axes.search.markers import PLACEHOLDERS, Marker, marker_of, together
from unbraid.settings.schema import Discover

# For judging the opening: how many of a prompt's last words, and of a response's first, are used.
MOST_WORDS_COPIED, FIRST_WORDS = 40, 8
# The opening or the length explains an axis if it gets this far from chance to certainty.
EXPLAINED_ABOVE = 0.85
# An axis is mere wording if fewer 3-grams than this change, beyond phrases of up to so many words.
LEAST_CONSEQUENCE, LONGEST_WORDING = 2, 6


class SearchContext:
    """One group's responses, with `sample_id`, `prompt_id`, `prompt` and `response`."""

    def __init__(
        self,
        rows: pl.DataFrame,
        settings: Discover,
        seed: int,
        model_features: ModelFeatures | None = None,
    ) -> None:
        self.rows, self.settings, self.seed = rows, settings, seed
        self.rng = np.random.default_rng(seed)
        self.prompts: Array = rows["prompt_id"].rank("dense").to_numpy().astype(np.int64) - 1
        self.batch = Batch(rows, Vocabulary.fit(rows, self.prompts), model_features)
        self.features = self.batch.features
        self.corpus = Corpus.of(self.features, self.prompts)
        self.half = self.corpus.half(self.rng)

    @cached_property
    def openings(self) -> Any:
        """A sparse table of how each response begins."""
        first = split(self.rows["response"]).list.head(FIRST_WORDS).to_list()
        prompts = split(self.rows["prompt"].str.tail(1000)).list.tail(MOST_WORDS_COPIED).to_list()
        return depth.opening_features(self.features, first, prompts)


@dataclass(eq=False)
class Candidate:
    """A reader, with what can be measured of it on the searched responses."""

    context: SearchContext
    reader: Reader
    source: str  # as in `Axis`
    stability: float | None = None
    strength: float | None = None
    missed: str | None = None  # why it is rejected, if it is
    finer: "Candidate | None" = None  # the same, before paraphrases were joined

    @cached_property
    def probabilities(self) -> Array:
        return self.reader.read(self.context.batch)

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
        words, corpus = self.context.features, self.context.corpus
        return [marker_of(self.values == value, words, corpus) for value in range(self.count)]

    @cached_property
    def opening_accuracy(self) -> float:
        context = self.context
        across = depth.accuracy_from_opening(context.openings, self.values, context.half)
        if not self.reader.needs_model:
            return across
        # An opening may settle it in a way that only the model can read, prompt by prompt.
        return max(
            across, depth.accuracy_from_same_opening(context.features, context.prompts, self.values)
        )

    @cached_property
    def length_accuracy(self) -> float:
        lengths = self.context.features.word_counts
        return depth.accuracy_from_length(lengths, self.values, self.context.half)

    @cached_property
    def marking_words(self) -> set[int]:
        """Word ids in its marker phrases, but for phrases too long to be a turn of phrase."""
        is_opening = self._is_explained(self.opening_accuracy)
        phrases = (phrase for marker in self.markers for phrase in marker.phrases)
        kept = (phrase for phrase in phrases if is_opening or len(phrase) <= LONGEST_WORDING)
        return {word for phrase in kept for word in phrase} - PLACEHOLDERS

    @cached_property
    def consequence(self) -> float:
        context = self.context
        return depth.consequence(self.values, context.features, context.prompts, self.marking_words)

    @property
    def is_inconsequential(self) -> bool:
        """Whether little changes with it but the words that mark it."""
        least = LEAST_CONSEQUENCE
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
        return accuracy - chance >= EXPLAINED_ABOVE * (1 - chance)
