"""The yardstick: what a classifier of words reaches when it is given half of the labels."""

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from .labelled import Task
from .ngrams import words_and_signs
from .scorer import halves, phi


def supervised(task: Task, labels: dict[str, np.ndarray]) -> dict[str, float]:
    """Return each label's phi for a logistic regression that learnt it on the other half."""
    counter = TfidfVectorizer(analyzer=words_and_signs, binary=True, min_df=10)
    features = counter.fit_transform(task.items["text"])
    splits = halves(task.items["prompt"])
    return {
        name: float(np.mean([_held_out(features, label, *split) for split in splits]))
        for name, label in labels.items()
    }


def _held_out(
    features: csr_matrix, label: np.ndarray, learning: np.ndarray, scoring: np.ndarray
) -> float:
    """Return the held-out phi of a classifier that marks the same share as had the label."""
    share = label[learning].mean()
    if share in (0, 1):
        return 0.0
    classifier = LogisticRegression(C=3, class_weight="balanced", max_iter=300)
    classifier.fit(features[learning], label[learning])
    confidence = classifier.decision_function(features[scoring])
    marks = confidence > np.quantile(confidence, 1 - share)
    return phi(marks.reshape(-1, 1), label[scoring]).item()
