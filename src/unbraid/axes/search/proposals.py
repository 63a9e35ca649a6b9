"""Proposes groups of responses or sentences that may share a strategy. A rule is fitted to each.

No one number of groups suits a table. A refusal shows among three, and a heap among thirty.
"""

import warnings

import numpy as np
from scipy.sparse import diags_array
from sklearn.decomposition import non_negative_factorization
from sklearn.preprocessing import normalize

from unbraid.axes.evidence.tokens import Array, firsts
from unbraid.axes.search.terms import Terms

PARTS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48)
KINDS_OF_SENTENCE = (6, 8, 10, 12, 16, 24)
STEPS = 20  # of each fit, which need not converge


def parts(terms: Terms, rng: np.random.Generator) -> Array:
    """[responses, parts]: which have each part of several non-negative factorizations."""
    table, weights = terms.in_responses, terms["freedom"] * terms["is_usable"]
    rarity = np.log((1 + table.shape[0]) / (1 + table.sum(0))) + 1
    rows = normalize(table @ diags_array((rarity * weights).astype(np.float32)))
    found = [np.zeros((rows.shape[0], 0))]
    with warnings.catch_warnings(action="ignore"):
        for size in (each for each in PARTS if each <= min(rows.shape)):
            amounts, _, _ = non_negative_factorization(
                rows,
                None,
                None,
                size,
                init="nndsvda",
                max_iter=STEPS,
                random_state=rng.integers(2**31),
            )
            found.append(amounts)
    return above_the_gap(np.column_stack(found))


def kinds_of_sentence(terms: Terms, rng: np.random.Generator) -> Array:
    """[sentences, kinds]: which are of each kind, in several mixtures.

    A kind has its words, its usual neighbours and its usual place in a response. Neighbours and
    place are what join wordings that share no word.
    """
    row, usable = terms.row, terms["is_usable"] & ~terms.is_a_fact
    # The words of a sentence are far from independent, so each counts for less than one witness.
    weights = (0.8 / terms.lengths * terms["freedom"] * usable).astype(np.float32)
    present = terms.in_sentences @ diags_array(weights)
    fifth = (np.arange(len(row)) - row.searchsorted(row)) * 5 // np.bincount(row)[row]
    places = np.eye(6, dtype=np.float32)[np.where(firsts(row), 5, fifth)]
    follows, found = ~firsts(row)[1:, None], []
    for size in KINDS_OF_SENTENCE:
        kinds = rng.dirichlet(np.ones(size), len(places)).astype(np.float32)
        for _ in range(STEPS):
            words, before, after = (
                present.T @ kinds + 0.1,
                kinds[:-1] * follows,
                kinds[1:] * follows,
            )
            moves = before.T @ after + 1
            moves = np.log(moves * moves.sum() / np.outer(moves.sum(1), moves.sum(0)))
            logits = present @ np.log(words / words.sum(0)) + places @ np.log(places.T @ kinds + 1)
            logits[1:] += before @ moves
            logits[:-1] += after @ moves.T
            kinds = np.exp((logits - logits.max(1, keepdims=True)).clip(-30))
            kinds /= kinds.sum(1, keepdims=True)
        found.append(kinds > 0.5)
    return np.column_stack(found)


def above_the_gap(amounts: Array) -> Array:
    """Cuts each column in two where that explains most of its variance (Otsu's threshold)."""
    ordered, count = np.sort(amounts, axis=0), len(amounts)
    sums, below = ordered.cumsum(0, dtype=np.float64), np.arange(1, count)[:, None]
    gaps = (sums[-1] - sums[:-1]) / (count - below) - sums[:-1] / below
    cut = (below * (count - below) * gaps**2).argmax(0)
    return np.asarray(amounts > ordered[cut, np.arange(amounts.shape[1])])
