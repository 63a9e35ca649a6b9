"""Fits the rule that agrees best with a group of responses or sentences, a term at a time."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from unbraid.axes.evidence.tokens import Array, flags
from unbraid.axes.rules.rule import Rule
from unbraid.axes.search.terms import Terms

LONGEST_RULE = 6  # terms
EXACT = 0.95  # the agreement at which a rule can stand for a group
LEAST_SIMILARITY = 0.3  # the cosine between the profiles of a rule's first term and of each other


def fit_rules(
    groups: Array, table: csr_array, terms: Terms, profiles: Sequence[Array] = ()
) -> list[tuple[Rule, float]]:
    """Return a rule for each column of `groups`, with its agreement (the phi coefficient).

    `groups` is [rows, groups] and `table` is [rows, terms]. A rule holds phrases or facts, and
    never both. Each of the `profiles` has a unit vector for each term, and a rule's terms must be
    similar in all of them.
    """
    usable, each = terms["is_usable"] & ~terms["is_the_environments"], np.arange(groups.shape[1])
    if not usable.any():
        return []
    wanted, count, by_term = csr_array(groups.T, dtype=np.float32), len(groups), table.T.tocsr()
    sizes = wanted.sum(1)[:, None]
    term_hits, term_sizes = (wanted @ table).toarray(), table.sum(0)
    is_open = np.tile(usable, (len(each), 1))
    places = np.zeros(is_open.shape, np.int8)  # each term's place in each rule, from 1
    best = np.full(len(each), -2.0)

    # Where terms agree about equally, a phrase is preferred, since it says more than one word.
    legibility = np.where(terms.lengths > 1, 1.05, 1) if profiles else 1

    def phi(hits: Array, size: Array) -> Array:
        spread = size * (1 - size / count) * sizes * (1 - sizes / count)
        return np.asarray((hits - size * sizes / count) / np.sqrt(spread.clip(1e-3)))

    for place in range(1, LONGEST_RULE + 2):
        met = flags(flags(csr_array(places)) @ by_term)
        hits, size = (met * wanted).sum(1)[:, None], met.sum(1)[:, None]
        hits_within, size_within = ((met * wanted) @ table).toarray(), (met @ table).toarray()
        fits = phi(hits + term_hits - hits_within, size + term_sizes - size_within)
        fits = np.where(is_open, fits, -2)
        term = (fits * legibility).argmax(1)
        fit = fits[each, term]
        grows = fit > best + 0.03 * np.abs(best).clip(0.1)
        if place > LONGEST_RULE or not grows.any():
            break
        places[grows, term[grows]], best[grows] = place, fit[grows]
        if place == 1:
            is_open &= terms.is_a_fact == terms.is_a_fact[term, None]
            for vectors in profiles:
                is_open &= vectors[term] @ vectors.T >= LEAST_SIMILARITY
    # An excluded term makes a rule harder to read. So it is added only if that makes the rule
    # exact, and only among formulas or for a group that is known and not merely proposed.
    without = np.where(is_open, phi(hits - hits_within, size - size_within), -2)
    helps = (best < EXACT) & (without.max(1) >= EXACT) & (terms.is_formulaic or not profiles)
    rules = []
    for own, less, is_needed in zip(places, without.argmax(1).tolist(), helps, strict=True):
        chosen = terms.names.gather(np.flatnonzero(own)[own[own > 0].argsort()])
        rules.append(Rule(tuple(chosen), terms.names[less] if is_needed else None))
    return list(zip(rules, np.where(helps, without.max(1), best).tolist(), strict=True))
