"""From which of the searched units have each part, to a reader of new ones."""

import numpy as np
from scipy.linalg import solve
from scipy.special import logit

from unbraid.axes.features import Array
from unbraid.axes.readers.part import PartReader
from unbraid.axes.search.parts.table import FeatureTable

RIDGE, MOST_WEIGHTS = 1.5, 1000
EXACT = 0.93  # a feature that correlates so well with a part stands for it alone
SURE = float(logit(0.999))


def readers_of(table: FeatureTable, view: str, holds: Array) -> list[PartReader]:
    """A ridge regression on each part, cut so that as many units have it as before."""
    rows = table.unit_rows
    mean, by_column = rows.mean(0), rows.tocsc()
    products = (rows.T @ rows).toarray() - len(holds) * np.outer(mean, mean)
    products[np.diag_indices_from(products)] += RIDGE
    targets = rows.T @ (holds - holds.mean(0)).astype(np.float32)
    solved = solve(products, targets, assume_a="pos", overwrite_a=True, check_finite=False)
    readers = []
    for has, weights, marks in zip(holds.T, solved.T, table.marks(holds), strict=True):
        if marks.max() >= EXACT:
            readers.append(PartReader(view, [int(marks.argmax())], [2 * SURE], -SURE, False))
            continue
        kept = np.sort(np.argsort(-np.abs(weights) * np.sqrt(mean))[:MOST_WEIGHTS])
        slope, cut = _slope_and_cut(by_column[:, kept] @ weights[kept], has)
        rounded = (slope * weights[kept] * table.scales[kept]).astype(float).round(4)
        readers.append(PartReader(view, kept.tolist(), rounded.tolist(), -slope * cut, True))
    return readers


def _slope_and_cut(scores: Array, has: Array) -> tuple[float, float]:
    """The slope is a linear discriminant's. The cut lies between two units, never on one."""
    ordered = np.sort(scores)
    below = ordered[-has.sum() - 1]
    above = ordered[ordered > below].min(initial=below + 1e-2)
    gap = scores[has].mean() - scores[~has].mean()
    slope = gap / (scores[has].var() / 2 + scores[~has].var() / 2 + 1e-3)
    return float(slope), float(below + above) / 2
