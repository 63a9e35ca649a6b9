"""The classifier of a taught axis: the mean of two ridge regressions, and a threshold.

One regression scores a whole text, and so sees its tone and its mix of words. The other scores
each sentence and takes the highest, and so finds one telling sentence in a long transcript. Scores
are on the scale of the labels: about 0 for no, and about 1 for yes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from unbraid.axes.evidence.tokens import Array, firsts
from unbraid.axes.teaching.features import TERM_BITS, Features, Rows

PENALTY = 0.5
# A term's prior variance grows by this much for each unit of its chi-square with the labels, up to
# a limit. A few keywords then outweigh the many words that only happen to be there.
PER_CHI_SQUARE, MOST_RELEVANCE = 0.3, 20
PASSES = 2  # in which each "no" text adds its highest sentence to the sentences that are learnt
MOST_TERMS = 8000  # with a weight, in each regression
FOLDS, FEWEST_OF_A_KIND = 5, 3


class Linear(NamedTuple):
    terms: Sequence[int]
    weights: Sequence[float]
    dense: Sequence[float]

    def scores(self, rows: Rows) -> Array:
        weights = np.zeros(2**TERM_BITS, np.float32)
        weights[np.array(self.terms, int)] = self.weights
        return np.asarray(
            rows.terms @ weights + rows.dense @ np.array(self.dense, np.float32) + 0.5
        )


class Classifier(NamedTuple):
    of_texts: Linear
    of_sentences: Linear

    def scores(self, features: Features) -> Array:
        return self.scores_and_sentences(features)[0]

    def scores_and_sentences(self, features: Features) -> tuple[Array, Array]:
        """Return each text's score, and the index of each highest sentence. A blank has none."""
        scores = self.of_texts.scores(features.texts)
        each = self.of_sentences.scores(features.sentences)
        best = highest(each, features.owner)
        scores[features.owner[best]] = (scores[features.owner[best]] + each[best]) / 2
        return scores, best


def highest(scores: Array, owner: Array) -> Array:
    """Return the index of each owner's first highest score. `owner` is sorted."""
    starts = np.flatnonzero(firsts(owner))
    if not len(starts):
        return starts
    peaks = np.repeat(np.maximum.reduceat(scores, starts), np.diff(starts, append=len(owner)))
    places = np.flatnonzero(scores == peaks)
    return np.asarray(places[firsts(owner[places])])


def term_priors(in_texts: csr_array) -> Array:
    """Return each term's prior variance: higher for a rare term, and 0 if one text has it alone."""
    counts = np.bincount(in_texts.indices, minlength=in_texts.shape[1])
    used = np.flatnonzero(counts > 1)
    priors = np.zeros(len(counts), np.float32)
    priors[used] = np.log(in_texts.shape[0] / counts[used]) + 1
    mean = float(priors @ counts) / max(1, int(counts[used].sum()))
    return priors / np.float32(mean or 1)


def fit_classifier(features: Features, labels: Array, priors: Array) -> Classifier:
    """Fit both regressions to labels of whole texts."""
    whole, sentences, owner = _Ridge(features.texts, labels, priors), *features[1:]
    # Nobody has said which sentence made a text "yes". The first guess is the one that the other
    # texts' labels speak for most.
    learnt = highest(whole.scores_without_own_text(sentences, owner), owner)
    for _ in range(PASSES + 1):
        single = _Ridge(sentences.take(learnt), labels[owner[learnt]], priors).linear()
        best = highest(single.scores(sentences), owner)
        learnt = np.union1d(learnt, best[~labels[owner[best]]])
    return Classifier(whole.linear(), single)


class _Ridge:
    """Ridge regression in its dual form, which suits few rows and many features."""

    def __init__(self, rows: Rows, labels: Array, priors: Array) -> None:
        self._terms, columns = np.unique(rows.terms.indices, return_inverse=True)
        shape = len(labels), len(self._terms)
        terms = csr_array((rows.terms.data, columns, rows.terms.indptr), shape)
        variances = priors[self._terms] * _relevance(terms, labels)
        self._weighted, self._dense = csr_array(terms * variances), rows.dense
        kernel = (self._weighted @ terms.T).toarray() + rows.dense @ rows.dense.T
        self._inverse = np.linalg.inv(kernel + PENALTY * np.eye(len(labels)))
        self._dual = self._inverse @ (labels - 0.5)

    def linear(self) -> Linear:
        weights = self._dual @ self._weighted
        kept = np.argsort(-np.abs(weights), kind="stable")[:MOST_TERMS]
        dense = (self._dual @ self._dense).round(5).tolist()
        return Linear(self._terms[kept].tolist(), weights[kept].round(5).tolist(), dense)

    def scores_without_own_text(self, sentences: Rows, owner: Array) -> Array:
        """Score each sentence by the regression that leaves out the row of its own text."""
        duals = self._dual - (self._inverse * (self._dual / np.diag(self._inverse))).T
        terms = sentences.terms
        columns, row = self._terms.searchsorted(terms.indices), terms.tocoo().row
        scores = np.zeros(len(owner))
        # A few texts at a time, since each has a weight for every term.
        for first in range(0, len(duals), at_once := 64):
            weights = duals[first : first + at_once] @ self._weighted
            own = slice(*terms.indptr[owner.searchsorted([first, first + at_once])])
            products = terms.data[own] * weights[owner[row[own]] - first, columns[own]]
            scores += np.bincount(row[own], products, len(owner))
        # A text's dense features are a constant and its length, and then those of a sentence.
        of_vectors = (duals @ self._dense)[owner, 2:] * sentences.dense[:, 1:]
        return np.asarray(scores + of_vectors.sum(1))


def _relevance(terms: csr_array, labels: Array) -> Array:
    size = max(1, len(labels))
    share, has = labels.sum() / size, (terms > 0).astype(np.float32)
    counts = has.sum(0)
    variances = max(share * (1 - share), 1e-3) * (counts * (1 - counts / size) + 2)
    chi_square = ((labels - share) @ has) ** 2 / variances
    return np.asarray(
        ((1 + PER_CHI_SQUARE * chi_square) / (1 + PER_CHI_SQUARE)).clip(max=MOST_RELEVANCE)
    )


def cross_validated(features: Features, labels: Array, priors: Array) -> Array:
    """Return each text's score from a classifier that did not see its label."""
    scores, fold = np.zeros(len(labels)), np.empty(len(labels), int)
    fold[labels.argsort(kind="stable")] = np.arange(len(labels)) % FOLDS
    for each in np.unique(fold):
        seen, unseen = np.flatnonzero(fold != each), np.flatnonzero(fold == each)
        classifier = fit_classifier(features.take(seen), labels[seen], priors)
        scores[unseen] = classifier.scores(features.take(unseen))
    return scores


def best_threshold(unseen: Array, labels: Array, in_table: Array) -> float:
    """Return the threshold with the highest expected correlation with the truth, in the table.

    `unseen` are the cross-validated scores of the labelled texts. Those texts are not typical of
    the table, but the chance of "yes" at a given score is, since they were chosen by their scores.
    """
    if min(labels.sum(), (~labels).sum()) < FEWEST_OF_A_KIND or len(in_table) < 2:
        return 0.5
    slope, bias = _logistic_curve(unseen, labels)
    ranked = np.sort(in_table)[::-1].astype(float)
    hits = expit(max(slope, 1) * ranked + bias).cumsum()
    said, size, total = np.arange(1, len(ranked)), len(ranked), hits[-1]
    correlations = (hits[:-1] * size - said * total) / np.sqrt(said * (size - said))
    cut = int(correlations.argmax())
    # The labels lie near 0.5, and far from there the fitted curve is only a guess.
    return float(np.clip(ranked[cut : cut + 2].mean(), 0.25, 0.75))


def _logistic_curve(scores: Array, labels: Array) -> Array:
    """Fit the chance of "yes" by Newton's method, with a weak prior that 0.5 means even odds."""
    inputs = np.column_stack([scores, np.ones(len(scores))])
    curve, prior, strength = np.zeros(2), np.array([5, -2.5]), 0.1
    for _ in range(12):
        chances = expit(inputs @ curve)
        gradient = inputs.T @ (chances - labels) + strength * (curve - prior)
        hessian = (inputs.T * chances * (1 - chances)) @ inputs + strength * np.eye(2)
        curve -= np.linalg.solve(hessian, gradient)
    return curve
