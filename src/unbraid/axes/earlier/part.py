"""The readers of parts: strategies that a response has or lacks, and kinds of step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from unbraid.axes.evidence.observations import Segments
from unbraid.axes.features import Array
from unbraid.axes.readers.base import Batch, Reader
from unbraid.axes.views import Viewed

# A step that is twice as frequent as usual has the odds 2 ** this of counting as frequent.
STEEPNESS = 4
# Together, the features that speak for a part must say this share of what its best one would.
LEAST_EVIDENCE = 0.75


@dataclass(frozen=True, eq=False)
class PartReader(Reader):
    """A logistic function of the features that a response has. The value 1 is to have the part."""

    view: str  # its name in the vocabulary
    columns: Sequence[int]  # among the view's features
    weights: Sequence[float]
    bias: float
    is_scaled: bool  # the sum is divided by the norm of all the unit's features

    def read(self, batch: Batch) -> Array:
        has = expit(self.log_odds(batch.viewed(self.view)))
        return np.column_stack([1 - has, has])

    def fallback(self) -> int:
        return int(self.bias > 0)

    def has_evidence(self, batch: Batch) -> Array:
        """A sum that is divided by the norm is large in any short text with one faint feature."""
        viewed = batch.viewed(self.view)
        weights = self._all_weights(viewed).clip(0)
        said = np.bincount(viewed.segments.row, viewed.in_segments @ weights, viewed.responses)
        return np.asarray(said > LEAST_EVIDENCE * weights.max(initial=0))

    def spans(self, batch: Batch, values: Array) -> dict[int, Segments]:
        """The segments that say at least half as much as their response's most telling one."""
        viewed = batch.viewed(self.view)
        row, says = viewed.segments.row, viewed.in_segments @ self._all_weights(viewed)
        most = np.zeros(viewed.responses, np.float32)
        np.maximum.at(most, row, says)
        shows = (self.log_odds(viewed) > 0)[row] & (says > 0) & (says >= most[row] / 2)
        return {1: Segments(*(each[shows] for each in viewed.segments))}

    def log_odds(self, viewed: Viewed) -> Array:
        """For each unit of the view."""
        sums = viewed.present @ self._all_weights(viewed)
        return np.asarray(sums / (viewed.norms if self.is_scaled else 1) + self.bias, dtype=float)

    def _all_weights(self, viewed: Viewed) -> Array:
        weights = np.zeros(len(viewed.scales), np.float32)
        weights[list(self.columns)] = self.weights
        return weights


@dataclass(frozen=True, eq=False)
class StepReader(PartReader):
    """The same function, of each sentence. The value 1 is to take that step often."""

    usual_rate: float  # the share of a response's sentences above which that is so

    def read(self, batch: Batch) -> Array:
        more, usual = self.rates(batch) ** STEEPNESS, self.usual_rate**STEEPNESS
        return np.column_stack([usual / (more + usual), more / (more + usual)])

    def spans(self, batch: Batch, values: Array) -> dict[int, Segments]:
        """Every sentence of this kind, also in responses that have few."""
        viewed = batch.viewed(self.view)
        shows = self.log_odds(viewed) > 0
        return {1: Segments(*(each[shows] for each in viewed.segments))}

    def rates(self, batch: Batch) -> Array:
        viewed = batch.viewed(self.view)
        return rates_of(self.log_odds(viewed) > 0, viewed)


def rates_of(holds: Array, viewed: Viewed) -> Array:
    """The share of each response's sentences for which `holds` is true."""
    row, count = viewed.segments.row, viewed.responses
    return np.asarray(np.bincount(row, holds, count) / np.bincount(row, None, count).clip(1))
