"""One axis, as it is reported and stored."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from unbraid.axes.features import LINE_BREAK, RARE, START, Array, Features
from unbraid.axes.readers.base import Batch, Reader
from unbraid.axes.readers.taught import TaughtReader
from unbraid.axes.spans import Phrases
from unbraid.axes.strategies import NamedAxis
from unbraid.axes.teaching.accuracy import is_poor
from unbraid.settings.axis_names import Naming, new_numbers

# Where an axis comes from: the search of the text or of the model's features, the user, or the
# flat partition from which a warm start begins.
TEXT, MODEL, DEFINED, PARTITION = "text", "model", "defined", "partition"
# What a comparison of levels adds: the length or a layout, a rare formula, or a phrase that tells
# the levels apart.
MEASURE, FORMULA, CONTRAST = "measure", "formula", "contrast"
# What may explain an axis, which is then no strategy.
LAYOUT, WORDING, LENGTH, TOPIC = "layout", "wording", "length", "topic"
ENVIRONMENT = "environment"  # what a tool, a grader or a user said, and not the model
RESPONSE, SENTENCE = "response", "sentence"  # the units to which an axis's reader applies
Part = tuple[str, bool]  # a stretch of a response's text, and whether it is marked
# A response needs this share of a value's markers, since one alone may be a common word.
LEAST_SHARE_OF_MARKERS = 1 / 4


class Check(NamedTuple):
    """A person's verdict on one response. Values count as the reader gives them, before merging."""

    read: int | None
    true: int


@dataclass(frozen=True)
class Value:
    name: str
    share: float
    mean_words: float | None = None
    markers: list[str] = field(default_factory=list)  # its rule's terms, or its typical phrases
    is_absence: bool = False  # it is the lack of what the axis's other values have
    typical: list[Part] = field(default_factory=list)  # a line that meets its rule


@dataclass(frozen=True)
class Axis:
    """One axis. docs/find.md defines its figures, and one that was not measured is None."""

    name: str
    values: list[Value]
    source: str
    stability: float | None = None
    strength: float | None = None
    missed: str | None = None  # of a rejected candidate: the threshold that it missed
    number: int = 0  # in its group; it stays when other axes are dropped
    reader: Reader | None = None
    explained_by: str | None = None  # one of the causes above; up to 0.3, opening too
    prompts_with_several: float | None = None
    opening_accuracy: float | None = None
    length_accuracy: float | None = None
    stand_in_accuracy: float | None = None  # of the classifier that stands in for a column
    consequence: float | None = None
    decided_at: float | None = None
    checks: dict[str, Check] = field(default_factory=dict)  # by sample_id
    unit: str = "response"  # or "sentence", for a kind of step, which a response has at some rate
    parent: int | None = None  # the number of the axis of which this one is a finer kind
    written_name: str | None = None  # written by a language model, from contrasting examples
    name_score: float | None = None  # the written name's balanced accuracy on held-out responses
    phrases: Phrases = ()  # they give the spans, unless the reader has its own
    # Whether an earlier release named it by a typical line. If so: for each of the reader's values,
    # the name of a rule that agrees with it, if there is one.
    is_approximate: bool = False
    agreeing_rules: list[str | None] | None = None
    # After merging and dropping values: what each of the reader's own has become.
    renumbering: list[int | None] | None = None
    unmerged: list[Value] | None = None  # the reader's own values, before merging
    # Once the shares are counted on a whole table: the responses that have a value, and the rest.
    responses: int | None = None
    without_value: int | None = None

    @property
    def is_found(self) -> bool:
        return self.source in (TEXT, MODEL) or self.is_added

    @property
    def is_added(self) -> bool:
        """Whether a comparison of levels added the axis."""
        return self.source in (MEASURE, FORMULA, CONTRAST)

    @property
    def is_deep(self) -> bool:
        """Whether the axis counts as a strategy. The flat partition only repeats other axes."""
        return self.explained_by is None and self.source != PARTITION and not self.is_poor

    @property
    def is_poor(self) -> bool:
        """Whether the axis was taught, and is not known to be accurate enough for a finding."""
        return isinstance(self.reader, TaughtReader) and is_poor(self.reader.accuracy)

    @property
    def new_values(self) -> list[int | None]:
        """For each of the reader's values, the value of this axis, or None if it is dropped."""
        return self.renumbering or list(range(len(self.values)))

    @property
    def corrections(self) -> int:
        """The number of responses whose value a person has changed."""
        return sum(each.read != each.true for each in self.checks.values())

    def renumbered(self, read: Array) -> Array:
        """Turn the reader's values into this axis's. In both, -1 stands for no value."""
        numbers = [-1 if each is None else each for each in [*self.new_values, None]]
        return np.asarray(np.array(numbers, np.int8)[read])

    def read(self, batch: Batch) -> Array:
        """Return the probabilities as [responses, values]. A row of zeros means no value."""
        joins = [[new == value for value in range(len(self.values))] for new in self.new_values]
        return np.asarray(self.read_unmerged(batch)[0] @ np.array(joins))

    def read_unmerged(self, batch: Batch) -> tuple[Array, Array]:
        """Return the probabilities of the reader's own values, and a flag for overruled responses.

        A value that claims something needs evidence in the response. A response without any is
        overruled: it gets the absence if the reader falls back on that, and else no value.
        """
        assert self.reader
        read, values = self.reader.read(batch), self.unmerged or self.values
        given, fallback = read.argmax(1), self.reader.fallback()
        instead = np.array([n == fallback and e.is_absence for n, e in enumerate(values)], float)
        # The flat partition is what a model was trained on, so it must stay as it is.
        holds = None if self.source == PARTITION else self.reader.has_evidence(batch)
        if holds is None and fallback is not None and not instead.any():
            phrases = self.phrases or [[]] * len(values)
            both = zip(phrases, values, strict=True)
            marked = [has_markers(batch, own or phrases_in(e.markers, batch)) for own, e in both]
            holds = np.array(marked)[given, np.arange(len(given))]
        if holds is None:
            return read, np.zeros(len(read), bool)
        is_overruled = ~holds & ~np.array([each.is_absence for each in values])[given]
        return np.where(is_overruled[:, None], instead, read), is_overruled

    def regex(self, value: int) -> str | None:
        """Return a pattern for `re.search` that finds this value's responses, or its sentences."""
        merged = [n for n, new in enumerate(self.new_values) if new == value]
        patterns = [self.reader.regex(n) if self.reader else None for n in merged]
        if len(patterns) == 1 or None in patterns:
            return None if None in patterns else patterns[0]
        return "(?is)" + "|".join(str(each).partition(")")[2] for each in patterns)

    def as_named(self) -> NamedAxis:
        return NamedAxis(number=self.number, name=self.name, values=[e.name for e in self.values])

    def named(self, naming: Naming) -> "Axis":
        """Return the axis with the user's names, and with values merged or dropped by them."""
        values = [replace(e, name=naming.values.get(n, e.name)) for n, e in enumerate(self.values)]
        return replace(self, name=naming.name or self.name, values=values).merged(naming.merges)

    def merged(self, merges: Mapping[Any, int | None]) -> "Axis":
        """Return the axis with each value in `merges` joined to another, or dropped for None."""
        if not merges:
            return self
        values, numbers = self.values, new_numbers(merges, len(self.values))
        parts = [
            [value for value, own in zip(values, numbers, strict=True) if own == number]
            for number in range(len(values) - len(merges))
        ]
        return replace(
            self,
            values=list(map(_merged, parts)),
            renumbering=numbers,
            unmerged=values,
            # These were measured on the values as they were.
            prompts_with_several=None,
            opening_accuracy=None,
            length_accuracy=None,
            consequence=None,
        )


def _merged(values: list[Value]) -> Value:
    share = sum(each.share for each in values)
    words = sum(each.share * (each.mean_words or 0) for each in values)
    markers = [marker for each in values for marker in each.markers]
    is_absence = all(each.is_absence for each in values)
    return Value(
        values[0].name,
        share,
        words / share if words else None,
        markers,
        is_absence,
        values[0].typical,
    )


def has_markers(batch: Batch, phrases: Sequence[Sequence[int]]) -> Array:
    """Flag the responses that have enough of these phrases, or with no phrases, any known word.

    A learnt reader only weighs its values against each other. Without this check, a refusal or an
    empty response would get whichever value the reader falls back on, and with certainty.
    """
    words = batch.features
    if not phrases:
        return _rows_at(words, np.flatnonzero(~np.isin(words.ids, [START, RARE, LINE_BREAK])))
    found = [_rows_at(words, words.places_of(phrase)) for phrase in phrases]
    return np.asarray(np.mean(found, axis=0) >= LEAST_SHARE_OF_MARKERS)


def phrases_in(markers: Sequence[str], batch: Batch) -> list[list[int]]:
    """Return the word ids of markers that were stored only as text, as some were up to 0.3."""
    texts = [re.sub(r"\bN\b", "0", each).replace("↵", "\n") for each in markers]
    if not texts:
        return []
    words = batch.vocabulary.words_only().features(pl.DataFrame({"response": texts}))
    phrases = (words.of_row(words.ids, row).tolist() for row in range(len(texts)))
    return [phrase for phrase in phrases if set(phrase) - {RARE}]


def _rows_at(words: Features, places: Array) -> Array:
    return np.bincount(words.rows[places], minlength=len(words.lengths)) > 0
