"""A candidate for an axis, and the responses on which it is found and measured."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from unbraid.axes.axis import LAYOUT, LENGTH, MODEL, TEXT, TOPIC, WORDING
from unbraid.axes.evidence.base import in_one_order
from unbraid.axes.evidence.code import is_prose
from unbraid.axes.evidence.words import split
from unbraid.axes.features import Array, Vocabulary, words_in
from unbraid.axes.readers.base import Batch, ModelFeatures, Reader
from unbraid.axes.search import depth
from unbraid.axes.search.corpus import Corpus
from unbraid.axes.search.markers import PLACEHOLDERS, Marker, marker_of, together
from unbraid.axes.search.parts.merit import is_a_topic
from unbraid.axes.search.pools import pools_of
from unbraid.axes.spans import Phrases, spans_of
from unbraid.reading.response_frames import lacks_siblings
from unbraid.settings.schema import Discover

# For judging the opening: how many of a prompt's last words, and of a response's first, are used.
MOST_WORDS_COPIED, FIRST_WORDS = 40, 8
# The opening or the length tells an axis if it gets this far from chance to certainty.
EXPLAINED_ABOVE = 0.85
# An axis is mere wording if fewer 3-grams than this change, beyond phrases of up to so many words.
LEAST_CONSEQUENCE, LONGEST_WORDING = 2, 6
# A table is formulaic if, numbers and rare words aside, this share of its responses recur whole
# under other prompts.
FORMULAIC = 0.5
# A value is clear-cut if so many n-grams, which share no word, each correlate with it so well.
FEWEST_WITNESSES, CLEAR = 3, 0.8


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
        self.pools_prompts: bool = rows.select(lacks_siblings()).item()
        if self.pools_prompts:
            self.prompts = pools_of(rows["prompt"], self.prompts)
        self.batch = Batch(rows, Vocabulary.fit(rows, self.prompts), model_features)
        self.features = self.batch.features
        self.corpus = Corpus.of(self.features, self.prompts)
        self.half = self.corpus.half(self.rng)
        self.looked_for: list[str] = []  # beyond what the sources of evidence give

    @cached_property
    def is_prose(self) -> bool:
        return is_prose(self.rows["response"])

    @cached_property
    def is_formulaic(self) -> bool:
        """Whether the responses are a few formulas filled in, as short traces of arithmetic are."""
        if len(self.batch.vocabulary.channels) > 1:  # calls repeat, but not in their order
            return False
        words = self.features
        forms = [words.of_row(words.ids, row).tobytes() for row in range(len(self.rows))]
        table = pl.DataFrame({"form": forms, "prompt": self.prompts})
        recurs = pl.col("prompt").n_unique().over("form") > 1
        return bool(table.select(recurs.mean()).item() >= FORMULAIC)

    @cached_property
    def word_ends(self) -> Array:
        """Where every word ends, as `in_one_order` numbers it."""
        words = self.features
        is_a_word = (words.positions > 0) & (words.positions <= words.word_counts[words.rows])
        return in_one_order(words.rows[is_a_word], words.end_characters[is_a_word])

    @cached_property
    def openings(self) -> Any:
        """A sparse table of how each response begins."""
        first = split(self.rows["response"].str.head(1000)).list.head(FIRST_WORDS).to_list()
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
    finer: "Candidate | None" = None  # the same, before its wordings were joined
    is_a_choice_of_wording: bool = False  # it is the `finer` of another
    wider: list["Candidate"] = field(default_factory=list)  # it is a kind of these, narrowest first

    @property
    def is_found(self) -> bool:
        return self.source in (TEXT, MODEL)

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

    @property
    def absent_value(self) -> int | None:
        """The value that only lacks what each of the others has, if there is one."""
        unmarked = [value for value, marker in enumerate(self.markers) if not marker.telling]
        return unmarked[0] if len(unmarked) == 1 and self.count > 1 else None

    @cached_property
    def phrases(self) -> Phrases:
        return [[*marker.phrases, *map(words_in, marker.telling)] for marker in self.markers]

    @cached_property
    def spans(self) -> pl.DataFrame:
        return spans_of(self.reader, self.phrases, self.context.batch, self.values)

    @cached_property
    def is_clear_cut(self) -> bool:
        """Whether several separate words all but always come with each value, save at most one."""
        axis, corpus, unclear = self.finer or self, self.context.corpus, []
        for value, marker in enumerate(axis.markers):
            alike = corpus.correlations(axis.values == value)
            keys = [key for key in marker.telling if self._has_letters(key)]
            if (alike[corpus.keys.searchsorted(keys)] >= CLEAR).sum() < FEWEST_WITNESSES:
                unclear.append(value)
        return len(unclear) < min(2, axis.count)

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
        # A greeting may be long, and is mere wording all the same.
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
        changed = self.consequence
        if np.isnan(changed):  # as it is with under four responses to a prompt
            # The strength counts a greeting's own words too.
            own = len(self.marking_words) * self._is_explained(self.opening_accuracy)
            changed = self.strength - own if self.strength else LEAST_CONSEQUENCE
        return bool(self.marking_words) and changed < LEAST_CONSEQUENCE

    @cached_property
    def explained_by(self) -> str | None:
        # What the first words settle is a cause of the length, and not its effect.
        is_early = self._is_explained(self.opening_accuracy)
        if self._is_explained(self.length_accuracy) and not is_early:
            return LENGTH
        if self.is_a_choice_of_wording or self.is_inconsequential:
            return WORDING
        if self.context.is_formulaic or self.reader.needs_model:
            return None
        if all(is_a_topic(self.values == n, self.context.prompts) for n in range(self.count)):
            return TOPIC
        best = [key for marker in self.markers for key in marker.telling[:2]]
        return LAYOUT if best and not any(map(self._has_letters, best)) else None

    def _has_letters(self, key: int) -> bool:
        names = self.context.features.vocabulary
        return any(names[word][0].isalpha() for word in words_in(key))

    def _is_explained(self, accuracy: float) -> bool:
        chance = 1 / self.count
        return accuracy - chance >= EXPLAINED_ABOVE * (1 - chance)
