"""Splits of the responses in two, each grown from one n-gram: its anchor.

An anchor counts by its *strength*: the sum, over all other words, of its squared correlation with
their counts. That is about how many words change with it. Each square is the product of the
correlations on two halves of the prompts, so chance adds nothing to it on average.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit, logit

from unbraid.axes.features import RARE, Array, words_in
from unbraid.axes.readers.splits import Split
from unbraid.axes.search.corpus import Corpus

# Of a split's variance within prompts. With less left by earlier splits, it is one of them again.
LEAST_NOVELTY = 0.4
MOST_COMPANIONS, LEAST_CORRELATION, EM_STEPS = 12, 0.3, 4
SURE = 1e-3


def holds_in(corpus: Corpus, split: Split) -> Array:
    """Which responses lie on the split's side."""
    return split.log_odds(corpus.ngrams, corpus.keys) > 0


class _Covariances:
    """Within prompts, of n-grams with words' counts, less what some known columns explain."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus, self._known = corpus, np.zeros((len(corpus.prompts), 0))
        self._counts = corpus.surplus()
        self.between = corpus.ngrams.T @ self._counts
        self.of_ngrams, self._of_words = corpus.ngram_variances, (self._counts**2).sum(0)

    def unexplained(self, values: Array) -> Array:
        centred = self._corpus.centred(values)
        return np.asarray(centred - self._known @ (centred @ self._known))

    def explain_by(self, values: Array) -> None:
        new = self.unexplained(values)
        if (size := np.linalg.norm(new)) > 1e-3:
            new = (new / size).astype(np.float32)
            self._known = np.column_stack([self._known, new])
            along = new @ self._corpus.ngrams
            self.between -= np.outer(along, new @ self._counts)
            self.of_ngrams = self.of_ngrams - along**2

    def scales(self) -> tuple[Array, Array]:
        """What turns rows and columns into correlations. Features that barely vary count less."""
        return (self.of_ngrams.clip(0) + 1) ** -0.5, (self._of_words.clip(0) + 1) ** -0.5


def splits_of(corpus: Corpus, least_share: float, rng: np.random.Generator) -> Iterator[Split]:
    """Yields splits, the strongest first. Each tells something that those before it do not."""
    first = corpus.half(rng)
    halves = [(rows, _Covariances(corpus.rows(rows))) for rows in (first, ~first)]
    (_, one), (_, other) = halves
    at_first, apart = one.of_ngrams + other.of_ngrams, ~corpus.overlaps

    shares = corpus.ngrams.mean(0)
    is_open = (shares >= least_share) & (shares <= 1 - least_share)
    is_changed = True
    while is_open.any():
        if is_changed:
            (rows_a, columns_a), (rows_b, columns_b) = one.scales(), other.scales()
            squares = one.between * other.between * apart
            strengths = squares @ (columns_a * columns_b).astype(np.float32) * rows_a * rows_b
            left = (one.of_ngrams + other.of_ngrams).clip(0)
            is_open &= left > LEAST_NOVELTY * at_first
        best = int(np.where(is_open, strengths * np.sqrt(left), -np.inf).argmax())
        if not is_open[best] or strengths[best] <= 0:
            return
        is_open[best] = False
        anchor = corpus.ngrams[:, [best]].toarray()[:, 0]
        new = np.zeros(len(anchor))
        for rows, half in halves:
            new[rows] = half.unexplained(anchor[rows])
        split = _facing_its_marker(_grown(corpus, best, new, float(strengths[best])), corpus)
        holds = holds_in(corpus, split)
        novel = sum((half.unexplained(holds[rows]) ** 2).sum() for rows, half in halves)
        is_changed = least_share <= holds.mean() <= 1 - least_share and bool(
            novel > LEAST_NOVELTY * (corpus.centred(holds) ** 2).sum()
        )
        if is_changed:
            for rows, half in halves:
                half.explain_by(holds[rows])
            yield split
        else:
            is_open &= corpus.correlations(anchor) < 0.9


def _facing_its_marker(split: Split, corpus: Corpus) -> Split:
    """Turns the split so that it holds on the side that has something, not the one without."""
    correlations = corpus.correlations(holds_in(corpus, split))
    if -correlations.min() > correlations.max() + 0.05:
        return split._replace(weights=tuple(-each for each in split.weights), bias=-split.bias)
    return split


def _grown(corpus: Corpus, anchor: int, new: Array, strength: float) -> Split:
    """A latent class model of the anchor and its companions, for a choice that no n-gram pins down.

    They share no word, so that they are separate witnesses. It takes three to outvote the anchor.
    """
    correlations = np.abs(corpus.correlations(new))
    columns, used = [anchor], set(words_in(int(corpus.keys[anchor])))
    for column in np.argsort(-correlations, kind="stable").tolist():
        if correlations[column] < LEAST_CORRELATION or len(columns) > MOST_COMPANIONS:
            break
        words = set(words_in(int(corpus.keys[column])))
        if (words & used) <= {RARE} and column != anchor:
            columns.append(column)
            used |= words
    if len(columns) < 4:
        sure = float(logit(SURE))
        return Split((int(corpus.keys[anchor]),), (-2 * sure,), sure, strength)
    present = corpus.ngrams[:, columns].toarray()
    posterior = present[:, 0]
    for _ in range(EM_STEPS):
        yes, no = (((w @ present + 1) / (w.sum() + 2)) for w in (posterior, 1 - posterior))
        weights = logit(yes) - logit(no)
        bias = logit(posterior.mean().clip(SURE, 1 - SURE)) + np.log((1 - yes) / (1 - no)).sum()
        posterior = expit(present @ weights + bias)
    return Split(
        tuple(corpus.keys[columns].tolist()), tuple(weights.tolist()), float(bias), strength
    )
