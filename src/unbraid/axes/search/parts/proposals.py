"""Proposes parts: those that recur when the table is factorized many times, coarsely and finely.

No one number of parts suits a table. A refusal shows among three, and a heap among thirty.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array, diags_array

from unbraid.axes.evidence.tokens import firsts
from unbraid.axes.features import Array
from unbraid.axes.search.parts.table import FeatureTable, correlations
from unbraid.axes.views import RESPONSE, SENTENCE

# The numbers of parts in the factorizations, and of kinds in the mixtures of sentences.
SIZES = {
    RESPONSE: (2, 2, 3, 3, 3, 4, 4, 6, 6, 8, 12, 16, *range(24, 65, 4)),
    SENTENCE: (8, 12, 16),
}
SIZES_OF_MIXTURES = (6, 8, 8, 10, 10, 12, 12, 12, 14, 16, 16, 20, 24)
SAME = {RESPONSE: 0.8, SENTENCE: 0.5}  # the correlation at which two runs have found one part
STEPS, STEPS_OF_A_MIXTURE = 15, 25
MOST_COMMON_FEATURES, COINCIDE = 600, 0.9


class Proposals(NamedTuple):
    holds: Array  # [units, parts]: whether the unit has the part
    runs: Array  # how many found each part

    def joined(self, other: "Proposals") -> "Proposals":
        return Proposals(
            np.column_stack([self.holds, other.holds]), np.append(self.runs, other.runs)
        )


def recurring_parts(table: FeatureTable, rng: np.random.Generator) -> Proposals:
    """The parts that at least two runs found, each as the mean of those runs."""
    families = [np.column_stack([_factorized(table, e, rng) for e in SIZES[table.view.unit]])]
    if not table.is_by_response:
        families.append(np.column_stack([_mixture(table, e, rng) for e in SIZES_OF_MIXTURES]))
    found = [part for runs in families for part in _recurring(runs, SAME[table.view.unit])]
    amounts = np.array([amount for amount, _ in found]).reshape(len(found), len(table.prompts)).T
    return Proposals(above_the_gap(amounts), np.array([runs for _, runs in found], dtype=int))


def common_features(table: FeatureTable, least_share: float, most: int, runs: int) -> Proposals:
    """Single features that go with many others, each new given those before it.

    A factorization weighs what is rare, and would miss a choice that most responses make. Each
    counts as if so many `runs` had found it.
    """
    columns = np.flatnonzero((table.shares >= least_share) & (table.shares <= 0.98))
    columns = columns[np.argsort(-table.shares[columns], kind="stable")[:MOST_COMMON_FEATURES]]
    present, chosen = table.present[:, columns].toarray(), []
    covariances = (centred := table.centred(present)).T @ centred
    at_first = covariances.diagonal() + 3
    for _ in range(most):
        left = covariances.diagonal()
        strength = covariances**2 @ (1 / at_first) / np.sqrt(at_first) * (left > 0.4 * at_first)
        if strength.max(initial=0) <= 0:
            break
        chosen.append(best := strength.argmax())
        covariances = covariances - np.outer(covariances[best], covariances[best]) / left[best]
    # Features that all but coincide with a chosen one vote, so that its own accidents do not count.
    companions = correlations(present, present[:, chosen]) >= COINCIDE
    return Proposals(present @ companions > companions.sum(0) / 2, np.full(len(chosen), runs))


def above_the_gap(amounts: Array) -> Array:
    """Cuts each column in two where that explains most of its variance (Otsu's threshold)."""
    ordered, count = np.sort(amounts, axis=0), len(amounts)
    sums, below = ordered.cumsum(0, dtype=np.float64), np.arange(1, count)[:, None]
    gaps = (sums[-1] - sums[:-1]) / (count - below) - sums[:-1] / below
    cut = (below * (count - below) * gaps**2).argmax(0)
    return np.asarray(amounts > ordered[cut, np.arange(amounts.shape[1])])


def _recurring(parts: Array, same: float) -> Iterator[tuple[Array, int]]:
    parts = parts[:, parts.std(0) > 1e-6]
    if parts.shape[1] < 2:
        return
    distances = (1 - correlations(parts, parts))[np.triu_indices(parts.shape[1], 1)].clip(0)
    cluster = fcluster(linkage(distances, "average"), 1 - same, "distance")
    for each in np.flatnonzero(np.bincount(cluster) > 1):
        members = parts[:, cluster == each]
        yield (members / members.std(0)).mean(1), members.shape[1]


def _factorized(table: FeatureTable, size: int, rng: np.random.Generator) -> Array:
    """[units, parts], by non-negative least squares. The prompts are weighted at random."""
    weights = np.sqrt(rng.gamma(4, 0.25, table.prompts.max() + 1)).astype(np.float32)[table.prompts]
    rows = csr_array(diags_array(weights) @ table.unit_rows)
    columns, size = rows.T, min(size, *rows.shape)
    amounts = np.zeros((size, rows.shape[0]), np.float32)
    parts = rng.random((size, rows.shape[0]), np.float32) ** 8 @ rows
    for _ in range(STEPS):
        parts /= np.linalg.norm(parts, axis=1, keepdims=True) + 1e-9
        _improve(amounts, parts, rows)
        _improve(parts, amounts, columns)
    return np.asarray((amounts / weights).T)


def _improve(factor: Array, other: Array, table: csr_array) -> None:
    """Solves for each row of `factor` in turn (hierarchical alternating least squares)."""
    products, targets = other @ other.T, np.ascontiguousarray((table @ other.T).T)
    sizes = products.diagonal().clip(1e-9)[:, None]
    targets, products = targets / sizes, products / sizes
    np.fill_diagonal(products, 0)
    for row, target, others in zip(factor, targets, products, strict=True):
        np.maximum(target - others @ factor, 0, out=row)


def _mixture(table: FeatureTable, size: int, rng: np.random.Generator) -> Array:
    """[sentences, kinds]. A kind has its words, its usual neighbours and its usual place.

    Neighbours and place are what join wordings that share no word.
    """
    # The words of a sentence are far from independent, so each counts for less than one witness.
    is_a_pair = table.names.str.count_matches(" ").to_numpy() > 1
    weights = np.where(is_a_pair, 0.4, 0.8).astype(np.float32) * table.evenness
    present = table.present @ diags_array(weights)
    row, places = table.segments.row, table.places
    follows = ~firsts(row)[1:, None]
    kinds = rng.dirichlet(np.ones(size), len(row)).astype(np.float32)
    for _ in range(STEPS_OF_A_MIXTURE):
        words, before, after = present.T @ kinds + 0.1, kinds[:-1] * follows, kinds[1:] * follows
        moves = before.T @ after + 1
        moves = np.log(moves * moves.sum() / np.outer(moves.sum(1), moves.sum(0)))
        logits = present @ np.log(words / words.sum(0)) + places @ np.log(places.T @ kinds + 1)
        logits[1:] += before @ moves
        logits[:-1] += after @ moves.T
        kinds = np.exp((logits - logits.max(1, keepdims=True)).clip(-30))
        kinds /= kinds.sum(1, keepdims=True)
    return kinds
