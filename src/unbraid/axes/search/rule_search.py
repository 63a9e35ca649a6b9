"""The search of the text: rules are offered, selected, and made into axes."""

from collections.abc import Iterator

import numpy as np

from unbraid.axes.axis import TEXT, WORDING
from unbraid.axes.readers.rule import RuleReader, StepRuleReader
from unbraid.axes.rules.rule import Rule
from unbraid.axes.search.candidate import Candidate
from unbraid.axes.search.context import SearchContext
from unbraid.axes.search.joining import joined
from unbraid.axes.search.offers import offered_rules
from unbraid.axes.search.proposals import above_the_gap
from unbraid.axes.search.rule_fitting import LONGEST_RULE
from unbraid.axes.search.selection import Scored, Selection


def rule_axes(
    context: SearchContext, most_rules: int, least_share: float
) -> tuple[list[Candidate], list[Candidate]]:
    """The axes, best first, and a few rules that did not beat chance."""
    terms = context.terms
    if not (context.can_be_searched and (rules := offered_rules(context, least_share))):
        return [], []
    taken, rest = Selection(terms, context.units(terms), rules, context.rng).run(most_rules)
    if context.is_by_sentence:
        axes = [Candidate(context, _step_reader(context, e.rule), TEXT, [e]) for e in taken]
    else:
        whole = (Candidate(context, e.reader, TEXT, e.taken) for e in joined(context, taken))
        axes = [axis for each in whole for axis in _with_wordings_joined(each)]
    return [each for each in axes if np.ptp(each.values)], [_rejected(context, e) for e in rest[:5]]


def _step_reader(context: SearchContext, rule: Rule) -> StepRuleReader:
    """The cut is the whole percent that best parts the responses, or 0 if it seldom recurs."""
    terms, reader = context.terms, StepRuleReader(rule, 0)
    rates = reader.rates(context.batch)
    if (rates * np.bincount(terms.row, minlength=len(rates))).sum() < 2 * (rates > 0).sum():
        return reader
    highest_below = rates[~above_the_gap(rates[:, None])[:, 0]].max()
    return StepRuleReader(rule, int(100 * highest_below))


def _with_wordings_joined(axis: Candidate) -> Iterator[Candidate]:
    """Fixed sentences that exclude each other, and that may all be lacking, are one optional step.

    They make one rule, and the choice between them is set aside as wording.
    """
    reader, context = axis.reader, axis.context
    assert isinstance(reader, RuleReader)
    terms = [term for rule in reader.rules for term in rule.terms]
    is_optional = reader.has_an_absence and len(reader.rules) > 1 and len(terms) <= LONGEST_RULE
    is_plain = all(rule.is_of_phrases and not rule.less for rule in reader.rules)
    may_join = is_optional and is_plain and context.is_prose and not context.is_formulaic
    if may_join and not axis.explained_by and not axis.tells_more_than(axis.words_gained(0.8)):
        yield Candidate(context, RuleReader([Rule(tuple(terms))]), TEXT, axis.taken)
        axis.explained_by = WORDING
    yield axis


def _rejected(context: SearchContext, scored: Scored) -> Candidate:
    missed = f"a score of {scored.needed:.2g} is needed, and it has {scored.score:.2g}"
    return Candidate(context, RuleReader([scored.rule]), TEXT, [scored], missed=missed)
