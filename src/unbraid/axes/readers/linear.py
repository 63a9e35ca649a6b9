"""A linear classifier as plain numbers: a row for each value, with its bias last."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from unbraid.axes.features import Array

Head = Sequence[Sequence[float]]
NEVER = -1e3  # the bias of a value that no example had


def head_from(weights: Array, biases: Array, classes: Array, count: int) -> Head:
    """Convert scikit-learn's coefficients, which for two classes are only the second's log-odds."""
    head = np.zeros((count, weights.shape[1] + 1))
    head[np.setdiff1d(range(count), classes), -1] = NEVER
    head[classes[-len(weights) :]] = np.column_stack([weights, biases])
    return list(head.tolist())


def probabilities_by(head: Head, features: Any) -> Array:
    table = np.array(head)
    return np.asarray(softmax(features @ table[:, :-1].T + table[:, -1], axis=1))
