"""How well a taught axis agrees with its labels, from a stratified sample that is held out.

Texts are divided into bands by the classifier's score, and some are drawn at random from each
band. A label then stands for a known part of the table, so the labels give precision, recall and
the true share without bias, however poor the classifier is.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple, TypedDict

import numpy as np

from unbraid.axes.evidence.tokens import Array

LEAST_CORRELATION = 0.4
SIMULATIONS = 2000
# A band whose few labels all agree may still have exceptions. So each end of an interval adds an
# imaginary label to each band, with this weight, and with the answer that moves that end furthest.
UNSEEN_LABEL = 0.5
Interval = Sequence[float]  # an estimate, and the two ends of its 95% interval


class Accuracy(TypedDict):
    labels: int  # the number that it rests on
    is_held_out: bool  # else it is cross-validated, on labels that are no random sample
    # A figure is None where it has no meaning, as recall has none if no label is "yes".
    precision: Interval | None
    recall: Interval | None
    correlation: Interval | None
    share: Interval | None  # what the labels would give on the whole table


class Stratum(NamedTuple):
    """A random sample of one band."""

    weight: float  # the part of the table that it stands for, up to a common factor
    size: int  # the number of texts that it was drawn from
    said: Array  # for each text in the sample: whether the axis says yes
    labels: Array


def is_poor(accuracy: Accuracy | None) -> bool:
    """Whether an axis agrees too little with its labels, or has not been shown to agree."""
    correlation = accuracy and accuracy["correlation"]
    return not correlation or correlation[0] < LEAST_CORRELATION or correlation[1] <= 0


def bands_of(margins: Array) -> Array:
    """Return each text's band, from its score less the threshold.

    Each side of the threshold has a near band and a far one. Most errors are in the near bands. If
    one side is tiny, as for a rare behaviour, the other's near band is kept small too.
    """
    bands = 2 * (margins > 0)
    for side in (np.flatnonzero(margins > 0), np.flatnonzero(margins <= 0)):
        near = min(len(side) // 3, 2 * (len(margins) - len(side)) + len(margins) // 20)
        bands[side[np.abs(margins[side]).argsort(kind="stable")[:near]]] += 1
    return np.asarray(bands)


def order_of_drawing(bands: Array, rng: np.random.Generator) -> Array:
    """Return the texts in an order of which any first part is a random sample of every band.

    A band gets draws by the square root of its size, so that a rare "yes" is measured too.
    """
    turns = np.zeros(len(bands))
    for band in np.unique(bands):
        own = rng.permutation(np.flatnonzero(bands == band))
        turns[own] = np.arange(len(own)) / np.sqrt(len(own))
    return turns.argsort(kind="stable")


def accuracy_from(strata: Sequence[Stratum], is_held_out: bool, distinct: int = 0) -> Accuracy:
    """Estimate the figures, with intervals from the Bayesian bootstrap within each stratum.

    If some labels are in several strata, give the number of `distinct` ones, so that they do not
    narrow the intervals twice.
    """
    rng = np.random.default_rng(0)
    counts = np.array([np.bincount(2 * e.said + e.labels, minlength=4) for e in strata], float)
    weights, sizes = (np.array([getattr(e, name) for e in strata]) for name in ("weight", "size"))
    distinct = distinct or int(counts.sum())
    worth = distinct / counts.sum()
    sizes, counts = worth * sizes, worth * counts
    estimates = _figures(weights @ (counts / counts.sum(1, keepdims=True)))
    mostly_says = np.array([each.said.mean() > 0.5 for each in strata], int)
    # If the axis gave every text the same value, one more text might have had the other.
    for side in {0, 1} - set(mostly_says.tolist()):
        counts, mostly_says = np.vstack([counts, np.zeros(4)]), np.append(mostly_says, side)
        weights, sizes = np.append(weights, weights.sum() / sizes.sum()), np.append(sizes, 1)
    ends = []
    for labels in product([0, 1], repeat=2):  # the unseen label where the axis says no, and yes
        unseen = np.eye(4)[2 * mostly_says + np.array(labels)[mostly_says]]
        drawn = rng.gamma(counts + worth * UNSEEN_LABEL * unseen, size=(SIMULATIONS, *counts.shape))
        # The bands' sizes are those of a sample of the table, too.
        parts = weights * rng.gamma(sizes, size=(SIMULATIONS, len(sizes))) / sizes
        cells = (parts[..., None] * drawn / drawn.sum(2, keepdims=True)).sum(1)
        ends += list(np.quantile(np.nan_to_num(_figures(cells.T)), [0.025, 0.975], axis=1))
    ranges = np.array([*ends, np.nan_to_num(estimates)])
    rows = np.column_stack([estimates, ranges.min(0), ranges.max(0)]).round(4)
    precision, recall, correlation, share = (None if np.isnan(e[0]) else e.tolist() for e in rows)
    return Accuracy(
        labels=distinct,
        is_held_out=is_held_out,
        precision=precision,
        recall=recall,
        correlation=correlation,
        share=share if is_held_out else None,
    )


def _figures(cells: Array) -> Array:
    """Return precision, recall, correlation and share, from the four cells of a confusion table."""
    _, missed, false_alarms, hits = cells / cells.sum(0)
    said, share = hits + false_alarms, hits + missed
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = np.sqrt(said * (1 - said) * share * (1 - share))
        correlation = np.where(spread > 1e-6, (hits - said * share) / spread, np.nan)
        return np.array([hits / said, hits / share, correlation, share])
