"""The readers that releases up to 0.5 stored: linear models of features or of n-grams."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.special import expit, softmax

from unbraid.axes.axis import SENTENCE
from unbraid.axes.earlier.evidence import observe
from unbraid.axes.evidence.tokens import Segments, flags, indices, ones_at, totals
from unbraid.axes.features import Array
from unbraid.axes.readers.base import Batch, Reader

# A step that is twice as frequent as usual counts as frequent with the odds 2 ** STEEPNESS.
STEEPNESS = 4
# A response's positive weights must add up to this share of the reader's largest weight.
LEAST_EVIDENCE = 0.75


class View(NamedTuple):
    """The features of a stored list that some responses have."""

    segments: Segments
    in_segments: csr_array  # [segments, features], of zeros and ones
    in_units: csr_array  # [units, features]; a unit is a response or a sentence, as is stored
    norms: Array  # [units]: the Euclidean length of the scaled features


def _view(batch: Batch, name: str) -> View:
    """Return the batch in the vocabulary's view of this name, which several readers share."""
    if (View, name) not in batch.cache:
        stored = batch.vocabulary.views[name]
        if (key := (observe, stored["channel"])) not in batch.cache:
            batch.cache[key] = observe(stored["channel"], batch.rows, batch.vocabulary)
        (segments, found), names = batch.cache[key], pl.Series(stored["names"], dtype=pl.String)
        segment = np.concatenate([each.segment for each in found])
        column = np.concatenate([indices(each.names, names)[each.name] for each in found])
        table = ones_at(segment[column >= 0], column[column >= 0], (len(segments.row), len(names)))
        is_by_sentence = stored["unit"] == SENTENCE
        units = table if is_by_sentence else flags(totals(segments.row, table, len(batch.rows)))
        norms = np.sqrt(units @ np.array(stored["scales"], np.float32) ** 2 + 1e-6)
        batch.cache[View, name] = View(segments, table, units, norms)
    return cast(View, batch.cache[View, name])


@dataclass(frozen=True, eq=False)
class PartReader(Reader):
    """A logistic regression on a response's features. The value 1 is to have the strategy."""

    view: str  # a key of the vocabulary's views
    columns: Sequence[int]  # indices into the view's features
    weights: Sequence[float]
    bias: float
    is_scaled: bool  # whether the sum is divided by the norm of all the unit's features

    def read(self, batch: Batch) -> Array:
        has = expit(self._log_odds(_view(batch, self.view)))
        return np.column_stack([1 - has, has])

    def fallback(self) -> int:
        return int(self.bias > 0)

    def has_evidence(self, batch: Batch) -> Array:
        """Require enough weight, since a scaled sum is large in any short text with one feature."""
        view = _view(batch, self.view)
        weights = self._all_weights(view).clip(0)
        sums = np.bincount(view.segments.row, view.in_segments @ weights, len(batch.rows))
        return np.asarray(sums > LEAST_EVIDENCE * weights.max(initial=0))

    def spans(self, batch: Batch, values: Array) -> dict[int, Segments]:
        """Return the segments with at least half the weight of their response's heaviest."""
        view = _view(batch, self.view)
        row, weights = view.segments.row, view.in_segments @ self._all_weights(view)
        most = np.zeros(len(batch.rows), np.float32)
        np.maximum.at(most, row, weights)
        shows = (self._log_odds(view) > 0)[row] & (weights > 0) & (weights >= most[row] / 2)
        return {1: Segments(*(each[shows] for each in view.segments))}

    def _log_odds(self, view: View) -> Array:
        sums = view.in_units @ self._all_weights(view)
        return np.asarray(sums / (view.norms if self.is_scaled else 1) + self.bias, dtype=float)

    def _all_weights(self, view: View) -> Array:
        weights = np.zeros(view.in_units.shape[1], np.float32)
        weights[list(self.columns)] = self.weights
        return weights


@dataclass(frozen=True, eq=False)
class StepReader(PartReader):
    """A logistic regression on each sentence's features. The value 1 is to take the step often."""

    usual_rate: float  # the share of a response's sentences above which the step is frequent

    def read(self, batch: Batch) -> Array:
        more, usual = self.rates(batch) ** STEEPNESS, self.usual_rate**STEEPNESS
        return np.column_stack([usual / (more + usual), more / (more + usual)])

    def spans(self, batch: Batch, values: Array) -> dict[int, Segments]:
        """Return every sentence of this kind, also in responses that have few."""
        view = _view(batch, self.view)
        shows = self._log_odds(view) > 0
        return {1: Segments(*(each[shows] for each in view.segments))}

    def rates(self, batch: Batch) -> Array:
        view, count = _view(batch, self.view), len(batch.rows)
        steps = np.bincount(view.segments.row, self._log_odds(view) > 0, count)
        return np.asarray(steps / np.bincount(view.segments.row, None, count).clip(1))


@dataclass(frozen=True, eq=False)
class SplitReader(Reader):
    """A softmax over some splits and "none of them", each of which belongs to a value."""

    # A split's log-odds are linear in some n-grams. It holds their keys, their weights, a bias,
    # and a strength that is not used.
    splits: Sequence[tuple[Sequence[int], Sequence[float], float, float]]
    value_of: Sequence[int]  # for each split and then, if that is a value too, for "none of them"

    @cached_property
    def keys(self) -> Array:
        return np.unique(np.concatenate([keys for keys, *_ in self.splits]))

    def read(self, batch: Batch) -> Array:
        return self._probabilities(batch.features.presence(self.keys))

    def fallback(self) -> int:
        return int(self._probabilities(np.zeros((1, len(self.keys)))).argmax())

    def _probabilities(self, ngrams: Array) -> Array:
        """Return [responses, values], from the presence of n-grams as [responses, keys]."""
        logits = [
            ngrams[:, self.keys.searchsorted(keys)] @ np.array(weights) + bias
            for keys, weights, bias, _ in self.splits
        ]
        logits = [*logits, np.zeros_like(logits[0])][: len(self.value_of)]
        shares = softmax(np.column_stack(logits), axis=1)
        return np.asarray(shares @ np.eye(max(self.value_of) + 1)[list(self.value_of)])
