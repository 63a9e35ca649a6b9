"""The searched responses in one view, and the statistics that compare them within prompts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from unbraid.axes.evidence.observations import Observations, totals
from unbraid.axes.evidence.tokens import firsts
from unbraid.axes.features import Array
from unbraid.axes.views import RESPONSE, SENTENCE, View, Viewed

MOST_FEATURES = 4000
CLOSE = 0.9  # a marker with this share of the best one's correlation is as good
STRETCHES = 6  # into which a response is divided, to say where a sentence stands
# What each kind of feature counts for, by the unit. A kind that is not listed counts 1.
WEIGHTS = {
    RESPONSE: {"start": 0.0, "frame": 0.0, "call": 1.5, "stem": 1.5, "first": 0.7},
    SENTENCE: {"first": 0.0, "opening": 0.0, "start": 1.5},
}


@dataclass(frozen=True)
class FeatureTable(Viewed):
    prompts_of_responses: Array

    @classmethod
    def of(
        cls, channel: str, unit: str, observed: Observations, prompts: Array, fewest_prompts: int
    ) -> "FeatureTable":
        """Keeps the features that most prompts share, and weighs each by its rarity.

        By response, a feature also counts by how much of it varies within prompts, so that a
        topic counts for nothing.
        """
        names = observed.names()
        whole = View(channel, unit, (), ())
        every = cls(whole, len(prompts), observed.segments, observed.counts(names), prompts)
        kinds = names.str.extract(r"^(\S+)")
        scales = kinds.replace_strict(WEIGHTS[unit], default=1, return_dtype=pl.Float32).to_numpy()
        scales = scales * -np.log(every.shares.clip(1e-9, 1))
        if unit == RESPONSE:
            scales = scales * every.shares_within
        spread = (totals(every.prompts, every.present) > 0).sum(0) * (scales > 1e-3)
        kept = np.argsort(-spread, kind="stable")[:MOST_FEATURES]
        kept = np.sort(kept[spread[kept] >= fewest_prompts])
        rounded = scales[kept].astype(float).round(3).tolist()
        view = View(channel, unit, names.gather(kept).to_list(), rounded)
        return cls(view, len(prompts), observed.segments, every.by_segment[:, kept], prompts)

    @property
    def is_by_response(self) -> bool:
        return self.view.unit == RESPONSE

    @cached_property
    def prompts(self) -> Array:
        """Each unit's."""
        prompts = self.prompts_of_responses
        return prompts if self.is_by_response else np.asarray(prompts[self.segments.row])

    @cached_property
    def places(self) -> Array:
        """[segments, places]: 1 for its stretch of the response, or for the opening."""
        row = self.segments.row
        stretch = (np.arange(len(row)) - row.searchsorted(row)) * STRETCHES // np.bincount(row)[row]
        return np.eye(STRETCHES + 1, dtype=np.float32)[np.where(firsts(row), STRETCHES, stretch)]

    @cached_property
    def shares(self) -> Array:
        """The share of the units that have each feature."""
        return np.asarray(self.present.sum(0) / max(1, self.present.shape[0]))

    @cached_property
    def shares_within(self) -> Array:
        """The share of each feature's variance that lies within prompts."""
        return share_within(self.present, self.prompts)

    @cached_property
    def evenness(self) -> Array:
        """For each feature, 1 if all prompts use it at one rate, and near 0 if it is a topic's."""
        sizes = np.bincount(self.prompts).clip(1)
        # The rates' squares, less what the counts' own noise adds to them.
        counts = totals(self.prompts, self.present)
        squares = (1 / sizes) @ (counts.power(2) - counts) / sizes.sum()
        return np.asarray((self.shares**2 / squares.clip(1e-12)).clip(0, 1), np.float32)

    def marks(self, holds: Array) -> Array:
        """[parts, features]: their correlations, where `holds` is [units, parts]."""
        centred = (holds - holds.mean(0)).astype(np.float32)
        spreads = np.outer(holds.std(0), np.sqrt((self.shares * (1 - self.shares)).clip(0)))
        return np.asarray(centred.T @ self.present / (spreads * len(holds) + 1e-6))

    def best_markers(self, marks: Array) -> list[str]:
        """The features that correlate with one part about as well as its best does."""
        return self.names.filter(marks >= CLOSE * marks.max()).to_list()

    def centred(self, values: Array) -> Array:
        """[units, columns], less each prompt's mean."""
        values = values.astype(np.float32)
        means = totals(self.prompts, values) / np.bincount(self.prompts).clip(1)[:, None]
        return np.asarray(values - means.astype(np.float32)[self.prompts])


def variances_within(present: csr_array, prompts: Array) -> Array:
    """Each column's sum of squares about its prompts' means."""
    sizes = np.bincount(prompts).clip(1)
    return np.asarray(present.sum(0) - (1 / sizes) @ totals(prompts, present).power(2))


def share_within(present: csr_array, prompts: Array) -> Array:
    """The share of each column's variance that lies within prompts. It is 0 for a topic."""
    share, freedom = present.sum(0) / len(prompts), len(prompts) - len(np.unique(prompts))
    variances = variances_within(present, prompts) / max(freedom, 1)
    return np.asarray((variances / (share * (1 - share)).clip(1e-9)).clip(0, 1))


def correlations(a: Array, b: Array) -> Array:
    """[columns of a, columns of b]."""
    a, b = (each - each.mean(0, dtype=np.float32) for each in (a, b))
    return np.asarray(a.T @ b / np.outer(*(np.linalg.norm(e, axis=0) + 1e-9 for e in (a, b))))
