"""The interface of a reader, and the batch of responses that it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import polars as pl

from unbraid.axes.evidence.base import Located
from unbraid.axes.evidence.registry import name_of_evidence
from unbraid.axes.evidence.tokens import Segments
from unbraid.axes.evidence.words import Words
from unbraid.axes.features import SPECIAL, Array, Features, Vocabulary
from unbraid.axes.rules.phrases import Texts, sentences_of
from unbraid.axes.rules.rule import Rule

# From some responses to the model's features of them, as [responses, features].
ModelFeatures = Callable[[pl.DataFrame], Array]


@dataclass
class Batch:
    """Some responses of one group, with what has been extracted from them for its readers."""

    rows: pl.DataFrame  # with `prompt`, and the model's own text as `response`
    vocabulary: Vocabulary
    model_features: ModelFeatures | None = None
    cache: dict[Hashable, Any] = field(default_factory=dict)  # for a reader's own use
    _facts: dict[str, Located] = field(default_factory=dict)

    @classmethod
    def plain(cls, rows: pl.DataFrame) -> "Batch":
        """Return a batch for readers that need no fitted vocabulary."""
        return cls(rows, Vocabulary([Words()], SPECIAL))

    @cached_property
    def texts(self) -> Texts:
        return Texts(self.rows["response"].fill_null(""))

    @cached_property
    def sentences(self) -> tuple[Segments, Texts]:
        places, strings = sentences_of(self.rows["response"])
        return places, Texts(strings)

    def all_facts(self) -> dict[str, Located]:
        """Return what each source of facts finds, by the name under which the source is stored."""
        names = map(name_of_evidence, self.vocabulary.facts)
        return {name: self._found_by(name) for name in names}

    def _found_by(self, name: str) -> Located:
        if name not in self._facts:
            source = next(e for e in self.vocabulary.facts if name_of_evidence(e) == name)
            self._facts[name] = source.located(self.rows)
        return self._facts[name]

    def facts(self, source: str, name: str) -> Segments:
        """Return the places at which one fact shows."""
        found = self._found_by(source)
        is_it = (found.names == name).to_numpy()[found.name]
        return Segments(found.row[is_it], found.start[is_it], found.end[is_it])

    @cached_property
    def features(self) -> Features:
        return self.vocabulary.features(self.rows)


@dataclass(frozen=True, eq=False)
class Reader(ABC):
    """Gives each response its value on one axis. In the method's terms, it is h(z|x,y).

    To define an axis with a reader of your own, implement `read`, name the values in
    `value_names`, and pass an object under `define`. Unlike a function, a reader gets many
    responses at once, and may return probabilities.

    Example:
        >>> class Long(unbraid.Reader):
        ...     value_names = ("short", "long")
        ...     def read(self, batch):
        ...         is_long = batch.rows["response"].str.len_chars() > 200
        ...         return numpy.eye(2)[is_long.cast(int)]
        >>> found = unbraid.discover(unbraid.example(), define={"length": Long()})
        >>> found.axes.filter(axis_name="length")["value_name"].to_list()
        ['short', 'long']
    """

    needs_model: ClassVar[bool] = False
    value_names: ClassVar[Sequence[str]] = ("no", "yes")  # used only for a user's own reader

    @abstractmethod
    def read(self, batch: Batch) -> Array:
        """Return the probabilities as [responses, values]. A row of zeros means no value."""

    def fallback(self) -> int | None:
        """For a linear reader, return the value that its bias alone gives a response."""
        return None

    def has_evidence(self, batch: Batch) -> Array | None:
        """Flag the responses that hold evidence for some value. None leaves the question open."""
        return None

    def spans(self, batch: Batch, values: Array) -> dict[int, Segments] | None:
        """Return the characters that show each value, given each response's value or -1.

        If the result is None, any phrases that are stored with the axis are marked.
        """
        return None

    def rule_of(self, value: int) -> Rule | None:
        """Return the rule that defines this value, if one does."""
        return None

    def regex(self, value: int) -> str | None:
        """Return a pattern for `re.search` that finds this value's responses, or its sentences."""
        return None

    def rates(self, batch: Batch) -> Array | None:
        """For a kind of step, return its share of each response's sentences."""
        return None
