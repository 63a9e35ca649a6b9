"""Proposes rules to the selection, which scores them all alike.

Most rules are fitted to groups of responses or sentences that may share a strategy. No one number
of groups suits a table: a refusal shows among three groups, and the use of a heap among thirty.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import diags_array
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from unbraid.axes.evidence.tokens import Array, firsts
from unbraid.axes.rules.phrases import OPENS_RESPONSE, OPENS_SENTENCE
from unbraid.axes.rules.rule import Rule
from unbraid.axes.search.context import SearchContext
from unbraid.axes.search.correlations import Correlations
from unbraid.axes.search.rule_fitting import fit_rules
from unbraid.axes.search.terms import Terms, Units

MOST_SENTENCES = 20_000  # that are read from each half of the prompts
MOST_ALONE = 100  # phrases that are each proposed as a rule

NMF_SIZES = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48)
MIXTURE_SIZES = (6, 8, 10, 12, 16, 24)
STEPS = 20  # iterations of each fit, which need not converge


def proposed_rules(context: SearchContext, least_share: float) -> list[Rule]:
    """Return rules for every fact, for common openings of sentences, and fitted to groups."""
    terms = context.terms
    usable = terms["is_usable"]
    if context.is_by_sentence:
        # One word is seldom a step, unless it opens the sentence.
        opens_response = terms.names.str.starts_with(OPENS_RESPONSE).to_numpy()
        usable = usable & (terms.lengths > 1) & ~opens_response
        terms = replace(terms, about=terms.about.with_columns(is_usable=usable))
    alone = usable & (terms.names.str.starts_with(OPENS_SENTENCE).to_numpy() | terms.is_formulaic)
    alone[np.argsort(-terms.in_sentences.sum(0) * alone, kind="stable")[MOST_ALONE:]] = False
    rules = [Rule((each,)) for each in terms.names.filter(alone | usable & terms.is_a_fact)]
    sentences = np.bincount(terms.row, minlength=terms.responses)
    both = (context.half, ~context.half)
    rows = [e & ((sentences * e).cumsum() - sentences < MOST_SENTENCES) for e in both]
    if usable.any() and all(sentences[each].sum() > 1 < each.sum() for each in rows):
        halves = [terms.of_responses(each) for each in rows]
        profiles = [
            _profiles(e, context.units(e, own)) for e, own in zip(halves, rows, strict=True)
        ]
        rules += [rule for half in halves for rule in _fitted(context, half, profiles)]
    rules = list({(frozenset(each.terms), each.less): each for each in rules}.values())
    shares = terms.meeting(rules, terms.in_responses).mean(0)
    varies = (shares >= least_share) & ((shares <= 1 - least_share) | context.is_by_sentence)
    return [rules[n] for n in np.flatnonzero(varies)]


def _fitted(context: SearchContext, terms: Terms, profiles: list[Array]) -> Iterator[Rule]:
    proposed = []
    if not context.is_by_sentence:
        proposed.append((_nmf_groups(terms, context.rng), terms.in_responses))
    if context.is_prose and not context.is_formulaic:
        proposed.append((_sentence_clusters(terms, context.rng), terms.in_sentences))
    for groups, table in proposed:
        for rule, _ in fit_rules(groups, table, terms, profiles):
            yield from (rule, Rule(rule.terms[:1]))


def _profiles(terms: Terms, units: list[Units]) -> Array:
    """Return [terms, any]: each term's correlations with the commonest words, as a unit vector.

    Terms with the same profile are interchangeable, even if no response has both.
    """
    words, vectors = terms.targets[:400], []
    is_other = terms.constituents[:, words].toarray() == 0
    for each in units:
        found = Correlations(each.table[:, words], each.table, each.prompts, each.covariates)
        clipped = found.partial().T.clip(0 if each.are_sentences else -0.2, 0.2)
        vectors.append(normalize(clipped * is_other))
    return np.asarray(normalize(np.hstack(vectors)))


def _nmf_groups(terms: Terms, rng: np.random.Generator) -> Array:
    """Return [responses, groups]: which responses have each component of several NMFs."""
    table, weights = terms.in_responses, terms["freedom"] * terms["is_usable"]
    # `fit_transform` would round differently, which is enough to change the rules on some tables.
    idf = TfidfTransformer().fit(table).idf_
    rows = normalize(table @ diags_array((idf * weights).astype(np.float32)))
    found = [np.zeros((rows.shape[0], 0))]
    with warnings.catch_warnings(action="ignore"):
        for size in (each for each in NMF_SIZES if each <= min(rows.shape)):
            model = NMF(size, init="nndsvda", max_iter=STEPS, random_state=rng.integers(2**31))
            found.append(model.fit_transform(rows))
    return above_otsu_threshold(np.column_stack(found))


def _sentence_clusters(terms: Terms, rng: np.random.Generator) -> Array:
    """Return [sentences, clusters]: which sentences are in each cluster of several mixtures.

    A cluster has its words, its usual neighbours and its usual place in a response. Neighbours and
    place join wordings that share no word, and no mixture in scikit-learn models them.
    """
    row, usable = terms.row, terms["is_usable"] & ~terms.is_a_fact
    # The words of a sentence are far from independent, so each has a weight below 1.
    weights = (0.8 / terms.lengths * terms["freedom"] * usable).astype(np.float32)
    present = terms.in_sentences @ diags_array(weights)
    fifth = (np.arange(len(row)) - row.searchsorted(row)) * 5 // np.bincount(row)[row]
    places = np.eye(6, dtype=np.float32)[np.where(firsts(row), 5, fifth)]
    follows, found = ~firsts(row)[1:, None], []
    for size in MIXTURE_SIZES:
        kinds = rng.dirichlet(np.ones(size), len(places)).astype(np.float32)
        for _ in range(STEPS):
            words = present.T @ kinds + 0.1
            before, after = kinds[:-1] * follows, kinds[1:] * follows
            moves = before.T @ after + 1
            moves = np.log(moves * moves.sum() / np.outer(moves.sum(1), moves.sum(0)))
            logits = present @ np.log(words / words.sum(0)) + places @ np.log(places.T @ kinds + 1)
            logits[1:] += before @ moves
            logits[:-1] += after @ moves.T
            kinds = np.exp((logits - logits.max(1, keepdims=True)).clip(-30))
            kinds /= kinds.sum(1, keepdims=True)
        found.append(kinds > 0.5)
    return np.column_stack(found)


def above_otsu_threshold(amounts: Array) -> Array:
    """Return which values lie above the cut that explains most of their column's variance.

    KMeans would find only a local optimum, and neither scikit-learn nor scipy has the exact cut.
    """
    ordered, count = np.sort(amounts, axis=0), len(amounts)
    sums, below = ordered.cumsum(0, dtype=np.float64), np.arange(1, count)[:, None]
    gaps = (sums[-1] - sums[:-1]) / (count - below) - sums[:-1] / below
    cut = (below * (count - below) * gaps**2).argmax(0)
    return np.asarray(amounts > ordered[cut, np.arange(amounts.shape[1])])
