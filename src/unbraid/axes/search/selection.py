"""The one objective by which rules are chosen: how much a rule tells about the rest of a response.

A rule's partial correlation with each other word or fact is measured on two halves of the prompts,
and the two are multiplied. The rule was proposed on one half, so chance adds nothing on average.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import hstack
from scipy.stats import median_abs_deviation
from sklearn.preprocessing import normalize

from unbraid.axes.evidence.tokens import Array
from unbraid.axes.rules.rule import Rule
from unbraid.axes.search.by_prompt import ByPrompt
from unbraid.axes.search.correlations import Correlations, Units
from unbraid.axes.search.rule_fitting import LONGEST_RULE
from unbraid.axes.search.terms import Terms

# Beyond this, a product counts for ever less, so that telling many words a little beats telling a
# few perfectly. Within a sentence the cap is a third as high, and among formulas there is none.
CAP = 0.01
# In median deviations above the median score on shuffled words. By chance, the best of some
# hundred rules has reached 8.
FIRST_MARGIN, MARGIN = 12, 5
LEAST_NOVELTY = 0.3  # the share of a rule's variance that the rules before it must leave
FACT_PRIOR = 3  # an exact fact goes before a phrase, unless the phrase tells this many times more
NEARLY = 0.8  # of a rule's responses, for it to lie within another
SAME_STEP = 0.45  # two kinds of step are one if what they tell has this cosine


class Scored(NamedTuple):
    rule: Rule
    score: float
    needed: float  # the score that beats chance
    told: Array  # how much it tells about each target, in the units that rules apply to


class Objective:
    """What some rules tell about the targets in the same responses, or in the same sentences."""

    def __init__(self, terms: Terms, units: Units, rules: list[Rule], rng: np.random.Generator):
        self.meeting, real = terms.meeting(rules, units.table), units.table[:, terms.targets]
        shuffled = ByPrompt(units.prompts).shuffled(real, units.lengths, rng)
        fields = self.meeting, hstack([real, shuffled], format="csr"), units.prompts, units.known
        halves = np.flatnonzero(units.half), np.flatnonzero(~units.half)
        self.halves = [Correlations(*(field[rows] for field in fields)) for rows in halves]
        own = (terms.columns(rules) + terms.columns(rules, less=True)).T @ terms.parts
        self._is_other = np.tile((own[:, terms.targets].toarray() == 0) | terms.has_signs, 2)
        self._are_sentences = units.are_sentences
        # Chance alone gives products near 2 / n, and the cap must stand well above those.
        cap = (CAP + 10 / len(units.prompts)) / (3 if units.are_sentences else 1)
        self._cap = 1 if terms.has_signs else cap

    def told(self) -> Array:
        """[rules, targets and then shuffled targets]."""
        first, second = (half.partial() for half in self.halves)
        # A sentence has room for few words, so that any term keeps most others out.
        counts = self._is_other & ((first + second > 0) | (not self._are_sentences))
        products = first * second * counts
        return np.asarray(np.copysign(self._cap * np.log1p(np.abs(products) / self._cap), products))

    def uncapped(self) -> Array:
        products = self.halves[0].partial() * self.halves[1].partial() * self._is_other
        return np.asarray(np.hsplit(products, 2)[0].sum(1))

    def likeness(self) -> Array:
        """[rules, rules]: the cosine between their correlations with the targets."""
        both = (self.halves[0].partial() + self.halves[1].partial()) * self._is_other
        meanings = normalize(np.hsplit(both, 2)[0].clip(-0.2, 0.2))
        return np.asarray(meanings @ meanings.T)

    def variances(self) -> Array:
        return np.asarray(sum(half.among_rules.diagonal() for half in self.halves))


class Selection:
    """Takes rules one by one, each beyond those before it. Rules apply to the first of `units`."""

    def __init__(
        self, terms: Terms, units: Sequence[Units], rules: list[Rule], rng: np.random.Generator
    ) -> None:
        self._rules, self._is_formulaic, columns = rules, terms.has_signs, terms.columns(rules)
        self._objectives = [Objective(terms, each, rules, rng) for each in units]
        self._first = first = self._objectives[0]
        self._is_of_facts = terms.is_a_fact @ columns > 0
        self._is_the_environments = terms["is_the_environments"] @ columns > 0
        self._together = (first.meeting.T @ first.meeting).toarray()
        is_a_step = np.array([units[0].are_sentences and not each.less for each in rules])
        self._likeness = first.likeness() * np.outer(is_a_step, is_a_step)
        # [taken, other]: the other shares a term with it, or is a longer form of its phrases.
        words, is_within = columns.T @ terms.parts, self._together >= NEARLY * self._sizes
        is_longer = is_within & ((words @ words.T).toarray() > 0) & (not terms.has_signs)
        self._shares_a_term = (columns.T @ columns).toarray() > 0
        self._repeats = is_longer | self._shares_a_term

    def run(self, most: int, bonus: Array | float = 0) -> tuple[list[Scored], list[Scored]]:
        """The rules that are taken and, if it stops since no other beats chance, the others.

        `bonus` is added to each rule's score.
        """
        taken, found = list[int](), dict[int, Scored]()
        is_open, at_first = np.ones(len(self._rules), bool), self._first.variances()
        while len(found) < most:
            told, shuffled = np.split(np.array([each.told() for each in self._objectives]), 2, 2)
            scores = told.sum((0, 2)) + bonus
            needed = _needed(shuffled.sum((0, 2)), is_first=not taken)
            scored = [
                Scored(e, float(scores[n]), needed, told[0, n]) for n, e in enumerate(self._rules)
            ]
            is_open &= self._first.variances() > LEAST_NOVELTY * at_first + 1
            # Sentences differ in kind within any response, which says nothing of responses.
            passes = is_open & (scores > needed) & (told[0].sum(1) + bonus > needed / 2)
            if not passes.any():
                rest = np.argsort(-scores)
                return [*found.values()], [
                    scored[n] for n in rest if is_open[n] and 0 < scores[n] <= needed
                ]
            taken.append(best := self._best(scores * passes))
            self._add(found, best, scored[best]._replace(told=told[0, best].copy()))
            is_open &= ~self._repeats[best] & ~self._only_combines(taken)
            # What the model was told is worth knowing, but is no strategy, so it gets few places.
            if self._is_the_environments[taken].sum() >= most // 4:
                is_open &= ~self._is_the_environments
            for half in (half for each in self._objectives for half in each.halves):
                half.sweep(best)
        return [*found.values()], []

    @property
    def _sizes(self) -> Array:
        return np.asarray(self._together.diagonal())

    def _best(self, scores: Array) -> int:
        """The cap also rewards a blend of two choices, so it does not pick a rule's form."""
        # Of a call and the reply that tells just as much, the call is the model's own doing.
        prior = np.where(self._is_of_facts, FACT_PRIOR, 1) - 0.25 * self._is_the_environments
        best = int((scores * prior).argmax())
        if self._is_of_facts[best] or self._is_formulaic:
            return best
        is_a_form = self._shares_a_term[best] & (scores >= scores[best] / 2)
        return int(
            np.where(is_a_form, self._first.uncapped() * self._sizes**0.25, -np.inf).argmax()
        )

    def _add(self, found: dict[int, Scored], place: int, new: Scored) -> None:
        """A step that tells what an earlier one does is another wording of it, and joins it."""
        room = LONGEST_RULE - len(new.rule.terms)
        alike = {n: self._likeness[place, n] for n, e in found.items() if len(e.rule.terms) <= room}
        if max(alike.values(), default=0) >= SAME_STEP:
            old = found[place := max(alike, key=alike.__getitem__)]
            rule = Rule((*old.rule.terms, *new.rule.terms))
            new = Scored(rule, old.score + new.score, old.needed, old.told + new.told)
        found[place] = new

    def _only_combines(self, taken: list[int]) -> Array:
        """Among formulas, the rules that follow from the taken ones, as "A and B" would."""
        if not self._is_formulaic:
            return np.zeros(len(self._rules), bool)
        meeting = self._first.meeting
        cells = meeting[:, taken] @ np.random.default_rng(0).random(len(taken))
        left, overall = (ByPrompt(each).squares(meeting) for each in (cells, 0 * cells))
        return np.asarray(left < LEAST_NOVELTY * overall)


def _needed(by_chance: Array, is_first: bool) -> float:
    """The score that beats chance, from the rules' scores on shuffled words.

    The first rule says that there is anything to find, so it must do better than the others.
    """
    spread, margin = median_abs_deviation(by_chance), FIRST_MARGIN if is_first else MARGIN
    return float(max(np.median(by_chance) + margin * spread, margin * spread / 2))
