"""The reader of a common choice, which weighs some n-grams."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from unbraid.axes.features import Array
from unbraid.axes.readers.base import Batch, Reader


class Split(NamedTuple):
    """A cut of the responses in two, whose log-odds are linear in the presence of some n-grams."""

    keys: tuple[int, ...]  # the n-grams; the first is the anchor
    weights: tuple[float, ...]
    bias: float
    strength: float

    def log_odds(self, ngrams: Array, keys: Array) -> Array:
        """`ngrams` has a column for each of the sorted `keys`."""
        columns = ngrams[:, keys.searchsorted(self.keys)]
        return np.asarray(columns @ np.array(self.weights) + self.bias)


@dataclass(frozen=True, eq=False)
class SplitReader(Reader):
    """A softmax over some splits and "none of them", each of which belongs to a value."""

    splits: Sequence[Split]
    value_of: Sequence[int]  # for each split and then, if it is a value, for none

    def __post_init__(self) -> None:
        object.__setattr__(self, "splits", [Split(*each) for each in self.splits])  # JSON has lists

    @cached_property
    def keys(self) -> Array:
        return np.unique(np.concatenate([split.keys for split in self.splits]))

    def read(self, batch: Batch) -> Array:
        return self.probabilities(batch.features.presence(self.keys), self.keys)

    def fallback(self) -> int:
        return int(self.probabilities(np.zeros((1, len(self.keys))), self.keys).argmax())

    def probabilities(self, ngrams: Array, keys: Array) -> Array:
        logits = [split.log_odds(ngrams, keys) for split in self.splits]
        logits = [*logits, np.zeros_like(logits[0])][: len(self.value_of)]
        shares = softmax(np.column_stack(logits), axis=1)
        return np.asarray(shares @ np.eye(max(self.value_of) + 1)[list(self.value_of)])
