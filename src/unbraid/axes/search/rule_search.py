"""Searches the text: proposes rules, selects among them, and makes axes of the selected ones.

Rules that exclude each other become the values of one axis.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from unbraid.axes.axis import TEXT, WORDING
from unbraid.axes.evidence.tokens import Array
from unbraid.axes.readers.rule import RuleReader, StepRuleReader, meets
from unbraid.axes.rules.rule import Rule
from unbraid.axes.search.candidate import Candidate
from unbraid.axes.search.context import SearchContext
from unbraid.axes.search.proposals import above_otsu_threshold, proposed_rules
from unbraid.axes.search.rule_fitting import EXACT, LONGEST_RULE, fit_rules
from unbraid.axes.search.selection import ScoredRule, Selection

FEWEST_EXPECTED = 8  # responses that two rules would share by chance, for exclusion to count


def rule_axes(
    context: SearchContext, most_rules: int, least_share: float
) -> tuple[list[Candidate], list[Candidate]]:
    """Return the axes, best first, and a few rules that did not beat chance."""
    terms = context.terms
    if not (context.can_be_searched and (rules := proposed_rules(context, least_share))):
        return [], []
    taken, rest = Selection(terms, context.units(terms), rules, context.rng).run(most_rules)
    if context.is_by_sentence:
        axes = [Candidate(context, _step_reader(context, e.rule), TEXT, [e]) for e in taken]
    else:
        axes = [axis for each in _joined(context, taken) for axis in _with_wordings_joined(each)]
    return [each for each in axes if np.ptp(each.values)], [_rejected(context, e) for e in rest[:5]]


def _step_reader(context: SearchContext, rule: Rule) -> StepRuleReader:
    """Return a step's reader, cut at Otsu's threshold of its rates, or at 0 if it seldom recurs."""
    terms, reader = context.terms, StepRuleReader(rule, 0)
    rates = reader.rates(context.batch)
    if (rates * np.bincount(terms.row, minlength=len(rates))).sum() < 2 * (rates > 0).sum():
        return reader
    highest_below = rates[~above_otsu_threshold(rates[:, None])[:, 0]].max()
    return StepRuleReader(rule, int(100 * highest_below))


def _with_wordings_joined(axis: Candidate) -> Iterator[Candidate]:
    """Yield the axis, after one rule for all its values if these are only wordings of one step.

    Fixed sentences that exclude each other, and that may all be lacking, are one optional step. The
    choice between them is then marked as wording.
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


def _rejected(context: SearchContext, scored: ScoredRule) -> Candidate:
    missed = f"a score of {scored.threshold:.2g} is needed, and it has {scored.score:.2g}"
    return Candidate(context, RuleReader([scored.rule]), TEXT, [scored], missed=missed)


def _joined(context: SearchContext, taken: Sequence[ScoredRule]) -> list[Candidate]:
    """Make axes of the rules. A rule joins the first axis that it makes finer, or begins one."""
    axes: list[tuple[RuleReader, list[ScoredRule]]] = []
    for each in taken:
        for place, (reader, rules) in enumerate(axes):
            if finer := _made_finer(context, reader, each.rule):
                axes[place] = finer, [*rules, each]
                break
        else:
            axes.append((RuleReader([each.rule]), [each]))
    return [Candidate(context, _completed(context, reader), TEXT, rules) for reader, rules in axes]


def _made_finer(context: SearchContext, axis: RuleReader, rule: Rule) -> RuleReader | None:
    """Return the axis with one more value if the rule divides just one value, and else None."""
    values, has = axis.read(context.batch).argmax(1), meets(rule, context.batch)
    if any(context.terms.is_the_environments(each) for each in (axis.rules[0], rule)):
        return None
    sizes, inside = np.bincount(values), np.bincount(values, has)
    # In formulas, a model's slips may leave a few exceptions.
    by_chance = sizes * min(has.mean(), 1 - has.mean())
    is_whole = np.minimum(inside, sizes - inside) <= 0.02 * by_chance * context.is_formulaic
    # In free text, two rare rules often exclude each other without being alternatives.
    expected = max(FEWEST_EXPECTED, 0.03 * len(has) * (not context.is_formulaic))
    if (~is_whole).sum() != 1 or by_chance[is_whole].sum() < expected:
        return None
    divided = int(is_whole.argmin())
    if divided == 0 and (inside < sizes / 2)[1:].all():
        return RuleReader([*axis.rules, rule])
    if not context.is_formulaic:
        return None
    # The rule covers several values, or lies within one, so every value needs a rule of its own.
    finer = np.where((values == divided) & has, len(sizes), values)
    rules = _exact_rules(context, np.eye(len(sizes) + 1, dtype=bool)[finer])
    return RuleReader(list(filter(None, rules))[:-1]) if all(rules) else None


def _completed(context: SearchContext, axis: RuleReader) -> RuleReader:
    """Replace the axis's absence by a rule, if one fits the responses that meet no other."""
    lacks = axis.read(context.batch)[:, 0] > 0
    (rule,) = _exact_rules(context, lacks[:, None])
    most_terms = 2 if context.is_formulaic else 1
    if not rule or rule.less or not rule.is_of_phrases or len(rule.terms) > most_terms:
        return axis
    has = meets(rule, context.batch)
    is_exclusive = (has & ~lacks).sum() <= 0.02 * has.sum() * context.is_formulaic
    return RuleReader([*axis.rules, rule], has_an_absence=False) if is_exclusive else axis


def _exact_rules(context: SearchContext, groups: Array) -> list[Rule | None]:
    fitted = fit_rules(groups, context.terms.in_responses, context.terms)
    return [rule if agreement >= EXACT else None for rule, agreement in fitted]
