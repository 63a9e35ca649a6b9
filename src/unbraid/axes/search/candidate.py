"""A candidate for an axis: a reader, with what can be measured of it on the searched responses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from unbraid.axes.axis import ENVIRONMENT, LENGTH, WORDING
from unbraid.axes.features import NUMBER, RARE, START, Array
from unbraid.axes.readers.base import Reader
from unbraid.axes.search import depth
from unbraid.axes.search.context import SearchContext
from unbraid.axes.search.selection import Scored
from unbraid.axes.spans import spans_of, values_in

# The opening or the length tells an axis if it gets this far from chance to certainty.
EXPLAINED_ABOVE = 0.85
LONGEST_WORDING = 6  # words. A longer fixed phrase says something, unless it is a greeting.


@dataclass(eq=False)
class Candidate:
    context: SearchContext
    reader: Reader
    source: str  # as in `Axis`
    taken: Sequence[Scored] = ()  # the selected rules from which it was made
    stability: float | None = None
    missed: str | None = None  # why it is rejected, if it is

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
    def spans(self) -> pl.DataFrame:
        return spans_of(self.reader, (), self.context.batch, values_in(self.probabilities))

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

    def words_gained(self, least: float) -> list[set[int]]:
        """For each value, the ids of the words of which its responses have so many more."""
        centred = self.context.by_prompt.centred(np.eye(self.count)[self.values])
        gains = (self.context.word_counts.T @ centred) / (centred**2).sum(0).clip(1e-6)
        return [set(np.flatnonzero(e >= least).tolist()) - {START, RARE, NUMBER} for e in gains.T]

    def tells_more_than(self, words: Sequence[set[int]]) -> bool:
        """Whether its rules would beat chance without what they tell about these words."""
        terms, vocabulary = self.context.terms, self.context.features.vocabulary
        is_own = terms.names.is_in([vocabulary[n] for each in words for n in each]).to_numpy()
        return any(each.told @ ~is_own[terms.targets] > each.needed / 2 for each in self.taken)

    @cached_property
    def marking_words(self) -> set[int]:
        """The ids of the words that come with its values, if those are few or are a greeting."""
        gained, is_opening = self.words_gained(least=0.45), self._is_told(self.opening_accuracy)
        return {n for each in gained if is_opening or len(each) <= LONGEST_WORDING for n in each}

    @cached_property
    def consequence(self) -> float:
        """NaN in free text, where two responses differ in too many 3-grams for a few to show."""
        context = self.context
        if not context.is_formulaic:
            return np.nan
        return depth.consequence(self.values, context.features, context.prompts, self.marking_words)

    @property
    def is_inconsequential(self) -> bool:
        """Whether little changes with it but the words that mark it."""
        if not np.isnan(self.consequence):
            return bool(self.marking_words) and self.consequence < 2
        is_of_prose = self.context.is_prose and all(e.rule.is_of_phrases for e in self.taken)
        return bool(self.taken and is_of_prose) and not self.tells_more_than([self.marking_words])

    @cached_property
    def explained_by(self) -> str | None:
        if self.taken and self.context.terms.is_the_environments(self.taken[0].rule):
            return ENVIRONMENT
        # A rule was chosen for telling more than the length. What the first words settle is a
        # cause of the length, and not its effect.
        is_the_length = not self.taken and self._is_told(self.length_accuracy)
        if is_the_length and not self._is_told(self.opening_accuracy):
            return LENGTH
        return WORDING if self.is_inconsequential else None

    def _is_told(self, accuracy: float) -> bool:
        chance = 1 / self.count
        return accuracy - chance >= EXPLAINED_ABOVE * (1 - chance)
