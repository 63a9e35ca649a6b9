"""Chooses rules by one objective: how well a rule predicts the rest of a response.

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
from unbraid.axes.search.correlations import ByPrompt, Correlations
from unbraid.axes.search.rule_fitting import LONGEST_RULE
from unbraid.axes.search.terms import Terms, Units

# Above this soft cap a product grows only as its logarithm, so predicting many words a little beats
# predicting a few perfectly. Within sentences the cap is a third as high, and formulas have none.
CAP = 0.01
# How far a score must exceed the median score on shuffled words, in median absolute deviations.
# By chance, the best of some hundred rules has reached 8.
FIRST_MARGIN, MARGIN = 12, 5
LEAST_NOVELTY = 0.3  # the share of a rule's variance that the rules before it must not explain
FACT_PRIOR = 3  # an exact fact goes before a phrase, unless the phrase scores this many times more
NESTED_SHARE = 0.8  # a rule lies within another if this share of its responses meet the other
SAME_STEP_COSINE = 0.45  # two kinds of step are one if their correlations are this similar


class ScoredRule(NamedTuple):
    rule: Rule
    score: float
    threshold: float  # the score that beats chance
    by_target: Array  # [targets]: each target's part of the score, in the first kind of unit


class Objective:
    """The scores of some rules on one kind of unit: responses, or sentences."""

    def __init__(self, terms: Terms, units: Units, rules: list[Rule], rng: np.random.Generator):
        self.meeting, real = terms.meeting(rules, units.table), units.table[:, terms.targets]
        shuffled = ByPrompt(units.prompts).shuffled(real, units.lengths, rng)
        targets = hstack([real, shuffled], format="csr")
        fields = self.meeting, targets, units.prompts, units.covariates
        halves = np.flatnonzero(units.half), np.flatnonzero(~units.half)
        self.halves = [Correlations(*(field[rows] for field in fields)) for rows in halves]
        own = (terms.columns(rules) + terms.columns(rules, less=True)).T @ terms.constituents
        self._is_other = np.tile((own[:, terms.targets].toarray() == 0) | terms.is_formulaic, 2)
        self._are_sentences = units.are_sentences
        # Chance alone gives products near 2 / n, and the cap must stand well above those.
        cap = (CAP + 10 / len(units.prompts)) / (3 if units.are_sentences else 1)
        self._cap = 1 if terms.is_formulaic else cap

    def by_target(self) -> Array:
        """Return the capped products, as [rules, targets and then shuffled targets]."""
        first, second = (half.partial() for half in self.halves)
        # A sentence is short, so any term excludes most others: only positive correlations count.
        counts = self._is_other & ((first + second > 0) | (not self._are_sentences))
        products = first * second * counts
        return np.asarray(np.copysign(self._cap * np.log1p(np.abs(products) / self._cap), products))

    def uncapped(self) -> Array:
        products = self.halves[0].partial() * self.halves[1].partial() * self._is_other
        return np.asarray(np.hsplit(products, 2)[0].sum(1))

    def similarity(self) -> Array:
        """Return [rules, rules]: the cosine between two rules' correlations with the targets."""
        both = (self.halves[0].partial() + self.halves[1].partial()) * self._is_other
        profiles = normalize(np.hsplit(both, 2)[0].clip(-0.2, 0.2))
        return np.asarray(profiles @ profiles.T)

    def variances(self) -> Array:
        return np.asarray(sum(half.among_rules.diagonal() for half in self.halves))


class Selection:
    """Greedy forward selection of rules. The rules apply to the first of the `units`."""

    def __init__(
        self, terms: Terms, units: Sequence[Units], rules: list[Rule], rng: np.random.Generator
    ) -> None:
        self._rules, self._is_formulaic, columns = rules, terms.is_formulaic, terms.columns(rules)
        self._objectives = [Objective(terms, each, rules, rng) for each in units]
        self._first = first = self._objectives[0]
        self._is_of_facts = terms.is_a_fact @ columns > 0
        self._is_the_environments = terms["is_the_environments"] @ columns > 0
        together = (first.meeting.T @ first.meeting).toarray()
        self._sizes = together.diagonal()
        is_a_step = np.array([units[0].are_sentences and not each.less for each in rules])
        self._similarity = first.similarity() * np.outer(is_a_step, is_a_step)
        # [taken, other]: whether the other rule shares a term with it, or is a longer form of it.
        words, is_within = columns.T @ terms.constituents, together >= NESTED_SHARE * self._sizes
        is_longer = is_within & ((words @ words.T).toarray() > 0) & (not terms.is_formulaic)
        self._shares_a_term = (columns.T @ columns).toarray() > 0
        self._repeats = is_longer | self._shares_a_term

    def run(self, most: int, bonus: Array | float = 0) -> tuple[list[ScoredRule], list[ScoredRule]]:
        """Return up to `most` rules and, if no other beats chance, those that fell short.

        `bonus` is added to each rule's score.
        """
        taken, found = list[int](), dict[int, ScoredRule]()
        is_open, at_first = np.ones(len(self._rules), bool), self._first.variances()
        while len(found) < most:
            both = np.array([each.by_target() for each in self._objectives])
            real, shuffled = np.split(both, 2, axis=2)  # [kinds of unit, rules, targets]
            scores = real.sum((0, 2)) + bonus
            threshold = _threshold(shuffled.sum((0, 2)), is_first=not taken)
            scored = [
                ScoredRule(rule, float(scores[n]), threshold, real[0, n].copy())
                for n, rule in enumerate(self._rules)
            ]
            is_open &= self._first.variances() > LEAST_NOVELTY * at_first + 1
            # Every response has sentences of several kinds, so the first units must score too.
            passes = is_open & (scores > threshold) & (real[0].sum(1) + bonus > threshold / 2)
            if not passes.any():
                falls_short = is_open & (scores > 0) & (scores <= threshold)
                return [*found.values()], [scored[n] for n in np.argsort(-scores) if falls_short[n]]
            taken.append(best := self._best(scores * passes))
            self._add(found, best, scored[best])
            is_open &= ~self._repeats[best] & ~self._only_combines(taken)
            # The environment's replies are no strategy, so they get only a quarter of the places.
            if self._is_the_environments[taken].sum() >= most // 4:
                is_open &= ~self._is_the_environments
            for half in (half for each in self._objectives for half in each.halves):
                half.sweep(best)
        return [*found.values()], []

    def _best(self, scores: Array) -> int:
        """Return the best rule. Its form is chosen without the cap, which rewards blends."""
        # If a call and its reply score alike, the call is preferred, as the model's own choice.
        prior = np.where(self._is_of_facts, FACT_PRIOR, 1) - 0.25 * self._is_the_environments
        best = int((scores * prior).argmax())
        if self._is_of_facts[best] or self._is_formulaic:
            return best
        is_a_form = self._shares_a_term[best] & (scores >= scores[best] / 2)
        uncapped = self._first.uncapped() * self._sizes**0.25
        return int(np.where(is_a_form, uncapped, -np.inf).argmax())

    def _add(self, found: dict[int, ScoredRule], place: int, new: ScoredRule) -> None:
        """Add a rule to `found`. A step that predicts what an earlier one does joins that rule."""
        room = LONGEST_RULE - len(new.rule.terms)
        with_room = (n for n, each in found.items() if len(each.rule.terms) <= room)
        nearest = max(with_room, key=lambda n: self._similarity[place, n], default=None)
        if nearest is not None and self._similarity[place, nearest] >= SAME_STEP_COSINE:
            place, old = nearest, found[nearest]
            rule, score = Rule((*old.rule.terms, *new.rule.terms)), old.score + new.score
            new = ScoredRule(rule, score, old.threshold, old.by_target + new.by_target)
        found[place] = new

    def _only_combines(self, taken: list[int]) -> Array:
        """Return which rules, among formulas, follow from the taken ones, as "A and B" would."""
        if not self._is_formulaic:
            return np.zeros(len(self._rules), bool)
        meeting = self._first.meeting
        cells = meeting[:, taken] @ np.random.default_rng(0).random(len(taken))
        left, overall = (ByPrompt(each).squares(meeting) for each in (cells, 0 * cells))
        return np.asarray(left < LEAST_NOVELTY * overall)


def _threshold(by_chance: Array, is_first: bool) -> float:
    """Return the score that beats chance, from the rules' scores on shuffled words.

    The first rule claims that there is anything to find at all, so its margin is wider.
    """
    spread, margin = median_abs_deviation(by_chance), FIRST_MARGIN if is_first else MARGIN
    return float(max(np.median(by_chance) + margin * spread, margin * spread / 2))
