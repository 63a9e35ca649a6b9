"""Rules that exclude each other are the values of one axis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unbraid.axes.evidence.tokens import Array
from unbraid.axes.readers.rule import RuleReader, meets
from unbraid.axes.rules.rule import Rule
from unbraid.axes.search.context import SearchContext
from unbraid.axes.search.rule_fitting import EXACT, fit_rules
from unbraid.axes.search.selection import Scored

FEWEST_EXPECTED = 8  # responses that chance would give two rules, for their having none to count


class Joined(NamedTuple):
    reader: RuleReader
    taken: list[Scored]  # the rules from which it was made


def joined(context: SearchContext, taken: Sequence[Scored]) -> list[Joined]:
    """Makes axes of the rules. A rule joins the first axis that it makes finer, or begins one."""
    axes: list[Joined] = []
    for each in taken:
        for place, axis in enumerate(axes):
            if finer := _made_finer(context, axis.reader, each.rule):
                axes[place] = Joined(finer, [*axis.taken, each])
                break
        else:
            axes.append(Joined(RuleReader([each.rule]), [each]))
    return [each._replace(reader=_completed(context, each.reader)) for each in axes]


def _made_finer(context: SearchContext, axis: RuleReader, rule: Rule) -> RuleReader | None:
    """The axis with one more value, if the rule divides just one of its values."""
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
    # The rule holds several values, or lies within one. Then every value needs a rule of its own.
    finer = np.where((values == divided) & has, len(sizes), values)
    rules = _exact_rules(context, np.eye(len(sizes) + 1, dtype=bool)[finer])
    return RuleReader(list(filter(None, rules))[:-1]) if all(rules) else None


def _completed(context: SearchContext, axis: RuleReader) -> RuleReader:
    """If the responses that meet none of the rules all meet one more, that replaces the absence."""
    lacks = axis.read(context.batch)[:, 0] > 0
    (rule,) = _exact_rules(context, lacks[:, None])
    if (
        not rule
        or rule.less
        or not rule.is_of_phrases
        or len(rule.terms) > 1 + context.is_formulaic
    ):
        return axis
    has = meets(rule, context.batch)
    is_exclusive = (has & ~lacks).sum() <= 0.02 * has.sum() * context.is_formulaic
    return RuleReader([*axis.rules, rule], has_an_absence=False) if is_exclusive else axis


def _exact_rules(context: SearchContext, groups: Array) -> list[Rule | None]:
    fitted = fit_rules(groups, context.terms.in_responses, context.terms)
    return [rule if agreement >= EXACT else None for rule, agreement in fitted]
