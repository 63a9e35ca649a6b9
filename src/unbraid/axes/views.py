"""A view is a choice of features, with a weight for each, by which responses are described."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from unbraid.axes.evidence.observations import Segments, totals
from unbraid.axes.evidence.tokens import Array

RESPONSE, SENTENCE = "response", "sentence"
IN_THE_TEXT = "text"


@dataclass(frozen=True)
class View:
    """It is stored with the axes, once for all the readers that use it."""

    channel: str  # IN_THE_TEXT, or the type of a source that has its own segments
    unit: str  # what a row of its table describes: a RESPONSE or a SENTENCE
    names: Sequence[str]
    scales: Sequence[float]


@dataclass(frozen=True)
class Viewed:
    """Some responses in one view. A unit is a response or a sentence, as the view says."""

    view: View
    responses: int
    segments: Segments
    by_segment: csr_array  # [segments, features]: counts

    @cached_property
    def owners(self) -> Array:
        """Each segment's unit."""
        row = self.segments.row
        return row if self.view.unit == RESPONSE else np.arange(len(row))

    @cached_property
    def counts(self) -> csr_array:
        """[units, features]."""
        if self.view.unit == SENTENCE:
            return self.by_segment
        return totals(self.owners, self.by_segment, self.responses)

    @cached_property
    def present(self) -> csr_array:
        """[units, features]: 1 where the unit has the feature."""
        return _ones_like(self.counts)

    @cached_property
    def in_segments(self) -> csr_array:
        """[segments, features]: 1 where the segment has the feature."""
        return _ones_like(self.by_segment)

    @cached_property
    def scales(self) -> Array:
        return np.array(self.view.scales, np.float32)

    @cached_property
    def norms(self) -> Array:
        """The Euclidean length of each unit's weighted features."""
        return np.asarray(np.sqrt(self.present @ self.scales**2 + 1e-6))


def _ones_like(counts: csr_array) -> csr_array:
    return csr_array((np.ones_like(counts.data), counts.indices, counts.indptr), counts.shape)
