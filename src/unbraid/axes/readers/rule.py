"""The readers of found axes, which apply rules to whole responses or to each sentence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unbraid.axes.evidence.tokens import Segments
from unbraid.axes.features import Array
from unbraid.axes.readers.base import Batch, Reader
from unbraid.axes.rules.rule import Rule, is_a_fact, regex_of, split_fact


@dataclass(frozen=True, eq=False)
class RuleReader(Reader):
    """Gives a response the value of the first rule that it meets.

    If there is an absence, that is the value 0 and the rules follow. Without one, a response that
    meets no rule has no value.
    """

    rules: Sequence[Rule]
    has_an_absence: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "rules", [Rule(*each) for each in self.rules])  # JSON has lists

    def read(self, batch: Batch) -> Array:
        met = np.column_stack([meets(rule, batch) for rule in self.rules])
        met &= met.cumsum(1) == 1
        return np.column_stack([~met.any(1), met] if self.has_an_absence else [met]).astype(float)

    def spans(self, batch: Batch, values: Array) -> dict[int, Segments]:
        numbered = enumerate(self.rules, self.has_an_absence)
        return {n: places_of(rule.terms, batch, values == n) for n, rule in numbered}

    def rule_of(self, value: int) -> Rule | None:
        return self.rules[value - self.has_an_absence] if value >= self.has_an_absence else None

    def regex(self, value: int) -> str | None:
        if rule := self.rule_of(value):
            return regex_of(rule, self.rules[: value - self.has_an_absence])
        return regex_of(None, self.rules)


@dataclass(frozen=True, eq=False)
class StepRuleReader(Reader):
    """Gives the value 1 where more than `percent` of the sentences meet a rule of phrases."""

    rule: Rule
    percent: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "rule", Rule(*self.rule))

    @property
    def usual_rate(self) -> float:
        return self.percent / 100

    def read(self, batch: Batch) -> Array:
        return np.asarray(np.eye(2)[(self.rates(batch) > self.usual_rate).astype(int)])

    def spans(self, batch: Batch, values: Array) -> dict[int, Segments]:
        """Return every sentence of this kind, even in responses that have too few for the value."""
        is_met = self._is_met(batch)
        return {1: Segments(*(each[is_met] for each in batch.sentences[0]))}

    def rates(self, batch: Batch) -> Array:
        row, count = batch.sentences[0].row, len(batch.rows)
        met = np.bincount(row, self._is_met(batch), count)
        return np.asarray(met / np.bincount(row, None, count).clip(1))

    def rule_of(self, value: int) -> Rule | None:
        return self.rule if value else None

    def regex(self, value: int) -> str | None:
        return regex_of(self.rule) if value else None

    def _is_met(self, batch: Batch) -> Array:
        if self not in batch.cache:
            sentences, (terms, less) = batch.sentences[1], self.rule
            has = sentences.have(terms)
            batch.cache[self] = has & ~sentences.have([less]) if less else has
        return np.asarray(batch.cache[self])


def meets(rule: Rule, batch: Batch) -> Array:
    """Flag the responses that meet the rule."""
    if (key := (*rule.terms, rule.less)) not in batch.cache:
        has = _has_any(rule.terms, batch)
        batch.cache[key] = has & ~_has_any([rule.less], batch) if rule.less else has
    return np.asarray(batch.cache[key])


def places_of(terms: Sequence[str], batch: Batch, among: Array) -> Segments:
    """Return the places at which the terms match, in the responses that `among` flags."""
    phrases = [each for each in terms if not is_a_fact(each)]
    found = [batch.facts(*split_fact(each)) for each in terms if is_a_fact(each)]
    found += [batch.texts.matches(phrases, among)] if phrases else []
    places = np.concatenate([np.stack(each) for each in found], axis=1)
    places = places[:, among[places[0]]]
    return Segments(*(np.unique(places, axis=1) if len(found) > bool(phrases) else places))


def _has_any(terms: Sequence[str], batch: Batch) -> Array:
    phrases = [each for each in terms if not is_a_fact(each)]
    has = batch.texts.have(phrases) if phrases else np.zeros(len(batch.rows), bool)
    for fact in filter(is_a_fact, terms):
        has[batch.facts(*split_fact(fact)).row] = True
    return has
