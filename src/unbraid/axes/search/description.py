"""From a candidate to an axis: its names, its figures and its examples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unbraid.axes.axis import Axis, Value
from unbraid.axes.readers.rule import RuleReader, StepRuleReader
from unbraid.axes.rules.naming import axis_of
from unbraid.axes.rules.rule import is_a_fact, split_fact, term_in_words
from unbraid.axes.search.candidate import Candidate
from unbraid.axes.search.examples import contrasts, decision_points
from unbraid.axes.search.rule_fitting import fit_rules

BINS = 24


def described(axis: Candidate, found: Sequence[Candidate]) -> Axis:
    """All that is reported of an axis. `found` are its group's found axes, in their order."""
    others = [each for each in found if each is not axis]
    by_prompt, points = axis.context.by_prompt, decision_points(axis, others)
    values_on_prompt = (by_prompt.totals(np.eye(axis.count)[axis.values]) > 0).sum(1)
    ends = [axis.context.features.word_counts, points if len(points) else [1]]
    span = max(1, *(int(np.percentile(each, 90)) for each in ends))
    wider = [each for each in others if _lies_within(axis, each)]
    return replace(
        outlined(axis),
        reader=axis.reader,
        explained_by=axis.explained_by,
        prompts_with_several=float((values_on_prompt > 1)[by_prompt.sizes > 1].mean()),
        opening_accuracy=axis.opening_accuracy,
        length_accuracy=axis.length_accuracy,
        consequence=None if np.isnan(axis.consequence) else axis.consequence,
        decided_at=float(np.median(points)) if len(points) else None,
        histogram=np.histogram(points.clip(max=span) - 0.5, min(BINS, span), (0, span))[0].tolist(),
        histogram_span=span,
        contrasts=contrasts(axis, others),
        parent=found.index(min(wider, key=lambda each: each.values.sum())) if wider else None,
    )


def outlined(axis: Candidate) -> Axis:
    """The axis with its names and shares, which is all that is reported of a rejected one."""
    if isinstance(axis.reader, RuleReader | StepRuleReader):
        named = axis_of(axis.reader, axis.context.batch, axis.source)
    else:
        named = Axis(
            f"{axis.count} ways, learnt from the model's features", _ways(axis), axis.source
        )
    strength = sum(each.score for each in axis.taken) if axis.taken else None
    return replace(
        named, reader=None, stability=axis.stability, strength=strength, missed=axis.missed
    )


def _ways(axis: Candidate) -> list[Value]:
    """The values of an axis that no rule defines. A rule that comes near one hints at it."""
    terms, groups = axis.context.terms, np.eye(axis.count, dtype=bool)[axis.values]
    hints, values = fit_rules(groups, terms.in_responses, terms), []
    for number, has in enumerate(groups.T):
        hint = hints[number][0] if hints and hints[number][1] >= 0.6 else None
        name = f"way {number}" + (f", roughly {hint.name}" if hint else "")
        words = axis.context.features.word_counts[has]
        markers = list(map(term_in_words, hint.terms)) if hint else []
        values.append(
            Value(name, float(has.mean()), float(words.sum() / max(1, len(words))), markers)
        )
    return values


def _lies_within(axis: Candidate, other: Candidate) -> bool:
    """Whether each of the axis's terms implies one of the other's, and so on any table."""
    own, wide = axis.reader, other.reader
    if not (isinstance(own, RuleReader) and isinstance(wide, RuleReader) and own.has_an_absence):
        return False
    if len(wide.rules) > 1 or wide.rules[0].less or other.explained_by:
        return False
    terms = (term for rule in own.rules for term in rule.terms)
    holds = all(any(_implies(axis, term, e) for e in wide.rules[0].terms) for term in terms)
    is_narrower = (axis.values > 0).sum() < other.values.sum() or axis.count > 2
    return holds and is_narrower and bool(other.values[axis.values > 0].all())


def _implies(axis: Candidate, term: str, other: str) -> bool:
    if not (is_a_fact(term) or is_a_fact(other)):
        return f" {other} " in f" {term} "
    (kind, name), (other_kind, other_name) = split_fact(term), split_fact(other)
    batch = axis.context.batch
    sources = dict(zip(batch.all_facts(), batch.vocabulary.facts, strict=True))
    return kind == other_kind and sources[kind].implies(name, other_name)
