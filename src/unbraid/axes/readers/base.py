"""What a reader is, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import polars as pl

from unbraid.axes.features import Array, Features, Vocabulary

# From some responses to the model's features of them, as [responses, features].
ModelFeatures = Callable[[pl.DataFrame], Array]


@dataclass(frozen=True)
class Batch:
    """Some responses of one group. All of the group's readers share their features."""

    rows: pl.DataFrame  # with `prompt`, and the model's own text as `response`
    vocabulary: Vocabulary
    model_features: ModelFeatures | None = None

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

    def spans(self, response: str) -> list[tuple[int, int]] | None:
        """The characters that decide the value. With None, the search's markers are shown."""
        return None
