"""The rules that are offered to the selection. How a rule was proposed counts for nothing there."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from sklearn.preprocessing import normalize

from unbraid.axes.evidence.tokens import Array
from unbraid.axes.rules.phrases import OPENS_RESPONSE, OPENS_SENTENCE
from unbraid.axes.rules.rule import Rule
from unbraid.axes.search.context import SearchContext
from unbraid.axes.search.correlations import Correlations, Units
from unbraid.axes.search.proposals import kinds_of_sentence, parts
from unbraid.axes.search.rule_fitting import fit_rules
from unbraid.axes.search.terms import Terms

MOST_SENTENCES = 20_000  # that the proposers read, of each half of the prompts
MOST_ALONE = 100  # phrases that are offered by themselves


def offered_rules(context: SearchContext, least_share: float) -> list[Rule]:
    """The rules on offer: every fact, common openings of sentences, and rules fitted to groups."""
    terms = context.terms
    usable = terms["is_usable"]
    if context.is_by_sentence:
        # One word is seldom a step, unless it opens the sentence.
        opens_response = terms.names.str.starts_with(OPENS_RESPONSE).to_numpy()
        usable = usable & (terms.lengths > 1) & ~opens_response
        terms = replace(terms, about=terms.about.with_columns(is_usable=usable))
    alone = usable & (terms.names.str.starts_with(OPENS_SENTENCE).to_numpy() | terms.has_signs)
    alone[np.argsort(-terms.in_sentences.sum(0) * alone, kind="stable")[MOST_ALONE:]] = False
    rules = [Rule((each,)) for each in terms.names.filter(alone | usable & terms.is_a_fact)]
    sentences = np.bincount(terms.row, minlength=terms.responses)
    both = (context.half, ~context.half)
    rows = [e & ((sentences * e).cumsum() - sentences < MOST_SENTENCES) for e in both]
    if usable.any() and all(sentences[each].sum() > 1 < each.sum() for each in rows):
        halves = [terms.of_responses(each) for each in rows]
        meanings = [
            _meanings(e, context.units(e, own)) for e, own in zip(halves, rows, strict=True)
        ]
        rules += [rule for half in halves for rule in _fitted(context, half, meanings)]
    rules = list({(frozenset(each.terms), each.less): each for each in rules}.values())
    shares = terms.meeting(rules, terms.in_responses).mean(0)
    varies = (shares >= least_share) & ((shares <= 1 - least_share) | context.is_by_sentence)
    return [rules[n] for n in np.flatnonzero(varies)]


def _fitted(context: SearchContext, terms: Terms, meanings: list[Array]) -> Iterator[Rule]:
    proposed = []
    if not context.is_by_sentence:
        proposed.append((parts(terms, context.rng), terms.in_responses))
    if context.is_prose and not context.is_formulaic:
        proposed.append((kinds_of_sentence(terms, context.rng), terms.in_sentences))
    for groups, table in proposed:
        for rule, _ in fit_rules(groups, table, terms, meanings):
            yield from (rule, Rule(rule.terms[:1]))


def _meanings(terms: Terms, units: list[Units]) -> Array:
    """A unit vector for each term, of what it tells about the commonest other words.

    Terms that tell the same are interchangeable, even if no response has both.
    """
    words, vectors = terms.targets[:400], []
    is_other = terms.parts[:, words].toarray() == 0
    for each in units:
        found = Correlations(each.table[:, words], each.table, each.prompts, each.known)
        vectors.append(
            normalize(found.partial().T.clip(-0.2 * (not each.are_sentences), 0.2) * is_other)
        )
    return np.asarray(normalize(np.hstack(vectors)))
