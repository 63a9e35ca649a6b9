"""The one objective by which rules are chosen: how much a rule tells about the rest of a response.

A rule's partial correlation with each other word or fact is measured on two halves of the prompts,
and the two are multiplied. The rule was proposed on one half, so chance adds nothing on average.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import hstack

from unbraid.axes.evidence.tokens import Array
from unbraid.axes.rules.rule import Rule
from unbraid.axes.search.by_prompt import ByPrompt
from unbraid.axes.search.correlations import Correlations, Units
from unbraid.axes.search.terms import Terms

# Beyond this, a product counts for ever less, so that telling many words a little beats telling a
# few perfectly. Within a sentence the cap is a third as high.
CAP = 0.01
MARGIN = 7  # times the usual score on shuffled words, by which a rule must beat chance
LEAST_NOVELTY = 0.3  # the share of a rule's variance that the rules before it must leave
FACT_PRIOR = 3  # an exact fact goes before a phrase, unless the phrase tells this many times more
NEARLY = 0.8  # a rule gives way to one that has this share of its responses and of its score


class Scored(NamedTuple):
    rule: Rule
    told: Array  # how much it tells about each of the targets
    needed: float  # the score that beats chance

    @property
    def score(self) -> float:
        return float(self.told.sum())


class Selection:
    """Takes rules one by one, each beyond those before it. Rules apply to the first of `units`."""

    def __init__(
        self, terms: Terms, units: Sequence[Units], rules: list[Rule], rng: np.random.Generator
    ) -> None:
        self._is_formulaic = terms.has_signs
        self._rules, columns = rules, terms.columns(rules)
        own = ((columns + terms.columns(rules, less=True)).T @ terms.parts)[:, terms.targets]
        self._is_other = np.tile((own.toarray() == 0) | terms.has_signs, 2)
        self._is_of_facts = terms.is_a_fact @ columns > 0
        self._is_the_environments = terms["is_the_environments"] @ columns > 0
        self._is_open, self._halves = np.ones(len(rules), bool), []
        for each in units:
            meeting, real = terms.meeting(rules, each.table), each.table[:, terms.targets]
            # Dealing out words keeps each response's length, which among formulas tells all.
            dealt = ByPrompt(each.prompts).shuffled(each.counts, rng)
            dealt = real[rng.permutation(real.shape[0])] if terms.has_signs else dealt
            both = hstack([real, dealt], format="csr")
            halves = (np.flatnonzero(each.half), np.flatnonzero(~each.half))
            fields = meeting, both, each.prompts, each.known
            pair = [Correlations(*(field[rows] for field in fields)) for rows in halves]
            cap = 1 if terms.has_signs else CAP / (3 if each.are_sentences else 1)
            self._halves.append((pair, cap))
        self._meeting = meeting = terms.meeting(rules, units[0].table)
        self._together, self._at_first = (meeting.T @ meeting).toarray(), self._variances()
        # [taken, other]: the other shares a term with it, or is a longer form of its phrases.
        words = columns.T @ terms.parts
        is_within = self._together >= NEARLY * self._together.diagonal()
        is_longer = is_within & ((words @ words.T).toarray() > 0) & (not terms.has_signs)
        self._repeats = is_longer | ((columns.T @ columns).toarray() > 0)

    def run(self, most: int, bonus: Array | float = 0) -> tuple[list[Scored], list[Scored]]:
        """The rules that are taken, and the best of the rest if those do not beat chance.

        `bonus` is added to each rule's score.
        """
        taken: list[int] = []
        found: list[Scored] = []
        while len(taken) < most:
            told, by_chance = np.hsplit(sum(self._told(*each) for each in self._halves), 2)
            scores, by_chance = told.sum(1) + bonus, by_chance.sum(1)
            # The first rule must do better still, since it says that there is anything to find.
            usual = np.median(np.abs(by_chance)) * (1 if taken else 2)
            needed = np.maximum(MARGIN * usual, 2 * by_chance)
            self._is_open &= self._variances() > LEAST_NOVELTY * self._at_first + 1
            if not (passes := self._is_open & (scores > needed)).any():
                rest = (n for n in np.argsort(-scores) if self._is_open[n] and scores[n] > 0)
                return found, [Scored(self._rules[n], told[n], needed[n]) for n in rest]
            taken.append(best := self._best(scores * passes))
            found.append(Scored(self._rules[best], told[best].copy(), needed[best]))
            self._is_open &= ~self._repeats[best] & ~self._combinations(taken)
            # What the model was told is worth knowing, but is no strategy, so it gets few places.
            if self._is_the_environments[taken].sum() >= most // 4:
                self._is_open &= ~self._is_the_environments
            for half in (half for pair, _ in self._halves for half in pair):
                half.sweep(best)
        return found, []

    def _told(self, pair: list[Correlations], cap: float) -> Array:
        products = pair[0].partial() * pair[1].partial()
        return np.asarray(
            np.copysign(cap * np.log1p(np.abs(products) / cap), products) * self._is_other
        )

    def _variances(self) -> Array:
        return np.asarray(sum(half.among_rules.diagonal() for half in self._halves[0][0]))

    def _combinations(self, taken: list[int]) -> Array:
        """Among formulas, the rules that only combine the taken ones, as "A and B" would."""
        if not self._is_formulaic:
            return np.zeros(len(self._rules), bool)
        cells = self._meeting[:, taken] @ np.random.default_rng(0).random(len(taken))
        overall = ByPrompt(0 * cells).squares(self._meeting)
        return np.asarray(ByPrompt(cells).squares(self._meeting) < LEAST_NOVELTY * overall)

    def _best(self, scores: Array) -> int:
        """Of wordings that tell about as much, the widest is the one that a person would name."""
        best = int((scores * np.where(self._is_of_facts, FACT_PRIOR, 1)).argmax())
        covers = self._together[best] >= NEARLY * self._together[best, best]
        wider = covers & (scores >= NEARLY * scores[best]) & ~self._is_of_facts
        is_exact = self._is_of_facts[best] or self._is_formulaic
        return best if is_exact else int((self._together.diagonal() * wider).argmax())
