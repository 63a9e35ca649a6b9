"""From which of the searched units have each part, to a reader of new ones."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import logit

from unbraid.axes.features import Array
from unbraid.axes.readers.part import PartReader
from unbraid.axes.search.parts.table import FeatureTable

RIDGE, MOST_WEIGHTS = 1.5, 1000
EXACT = 0.93  # a feature that correlates so well with a part stands for it alone
SURE = float(logit(0.999))


class ReaderFitter:
    """Fits a ridge regression to each part, cut so that as many units have it as before."""

    def __init__(self, table: FeatureTable, view: str) -> None:
        self._table, self._view, rows = table, view, table.unit_rows
        self._mean, self._by_column = rows.mean(0), rows.tocsc()
        products = (rows.T @ rows).toarray()
        products -= np.outer(rows.shape[0] * self._mean, self._mean)
        products[np.diag_indices_from(products)] += RIDGE
        self._factor = cho_factor(products, overwrite_a=True, check_finite=False)

    def readers(self, holds: Array) -> list[PartReader]:
        """`holds` is [units, parts]."""
        targets = self._table.unit_rows.T @ (holds - holds.mean(0)).astype(np.float32)
        solved = cho_solve(self._factor, targets, check_finite=False)
        return list(map(self._reader, holds.T, solved.T, self._table.marks(holds)))

    def _reader(self, has: Array, weights: Array, marks: Array) -> PartReader:
        if marks.max() >= EXACT:
            return PartReader(self._view, [int(marks.argmax())], [2 * SURE], -SURE, False)
        kept = np.sort(np.argsort(-np.abs(weights) * np.sqrt(self._mean))[:MOST_WEIGHTS])
        slope, cut = _slope_and_cut(self._by_column[:, kept] @ weights[kept], has)
        rounded = (slope * weights[kept] * self._table.scales[kept]).astype(float).round(4)
        return PartReader(self._view, kept.tolist(), rounded.tolist(), -slope * cut, True)


def _slope_and_cut(scores: Array, has: Array) -> tuple[float, float]:
    """The slope is a linear discriminant's. The cut lies between two units, never on one."""
    ordered = np.sort(scores)
    below = ordered[-has.sum() - 1]
    above = ordered[ordered > below].min(initial=below + 1e-2)
    gap = scores[has].mean() - scores[~has].mean()
    slope = gap / (scores[has].var() / 2 + scores[~has].var() / 2 + 1e-3)
    return float(slope), float(below + above) / 2
