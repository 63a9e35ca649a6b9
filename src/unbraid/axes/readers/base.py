"""What a reader is, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import polars as pl

from unbraid.axes.evidence.base import Located
from unbraid.axes.evidence.registry import EVIDENCE
from unbraid.axes.evidence.tokens import Segments
from unbraid.axes.features import Array, Features, Vocabulary
from unbraid.axes.rules.phrases import Texts, sentences_of
from unbraid.axes.rules.rule import Rule
from unbraid.axes.stored_types import type_name

# From some responses to the model's features of them, as [responses, features].
ModelFeatures = Callable[[pl.DataFrame], Array]


@dataclass
class Batch:
    """Some responses of one group. What one of the group's readers extracts, the others reuse."""

    rows: pl.DataFrame  # with `prompt`, and the model's own text as `response`
    vocabulary: Vocabulary
    model_features: ModelFeatures | None = None
    cache: dict[Hashable, Any] = field(default_factory=dict)  # for a reader's own use
    _facts: dict[str, Located] = field(default_factory=dict)

    @cached_property
    def texts(self) -> Texts:
        return Texts(self.rows["response"].fill_null(""))

    @cached_property
    def sentences(self) -> tuple[Segments, Texts]:
        places, strings = sentences_of(self.rows["response"])
        return places, Texts(strings)

    def all_facts(self) -> dict[str, Located]:
        """What each source of facts finds, by the type under which the source is stored."""
        for source in self.vocabulary.facts:
            if (name := type_name(EVIDENCE, source)) not in self._facts:
                self._facts[name] = source.located(self.rows)
        return self._facts

    def facts(self, source: str, name: str) -> Segments:
        """The places that show one fact."""
        found = self.all_facts()[source]
        is_it = (found.names == name).to_numpy()[found.name]
        return Segments(found.row[is_it], found.start[is_it], found.end[is_it])

    @cached_property
    def features(self) -> Features:
        return self.vocabulary.features(self.rows)


@dataclass(frozen=True, eq=False)
class Reader(ABC):
    """h(z|x,y): gives a response its value on one axis. A subclass's fields are stored as JSON."""

    needs_model: ClassVar[bool] = False

    @abstractmethod
    def read(self, batch: Batch) -> Array:
        """The probabilities, as [responses, values]. A row of zeros means that it has no value."""

    def fallback(self) -> int | None:
        """If it weighs words against a bias: the value that the bias alone gives a response."""
        return None

    def has_evidence(self, batch: Batch) -> Array | None:
        """Which responses hold enough to have any value but an absence. None leaves it open."""
        return None

    def spans(self, batch: Batch, values: Array) -> dict[int, Segments] | None:
        """For each value, the characters that show it. `values` has each response's, or -1.

        With None, any phrases that are stored with the axis are shown.
        """
        return None

    def rule_of(self, value: int) -> Rule | None:
        """The rule that defines this value, if one does."""
        return None

    def regex(self, value: int) -> str | None:
        """For Python's `re.search`: the responses with this value, or a step's sentences."""
        return None

    def rates(self, batch: Batch) -> Array | None:
        """If it reads a kind of step: the share of each response's sentences of that kind."""
        return None
