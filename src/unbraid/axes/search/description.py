"""Turns a candidate into a reported axis, with its names and its figures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from unbraid.axes.axis import Axis, Value
from unbraid.axes.evidence.base import in_one_order
from unbraid.axes.features import Array
from unbraid.axes.readers.base import Reader
from unbraid.axes.readers.rule import RuleReader, StepRuleReader
from unbraid.axes.rules.naming import axis_of
from unbraid.axes.rules.rule import is_a_fact, split_fact, term_in_words
from unbraid.axes.search.candidate import Candidate
from unbraid.axes.search.rule_fitting import fit_rules

MOST_PROMPTS_COMPARED = 60


def described(axis: Candidate, found: Sequence[Candidate]) -> Axis:
    """Return the axis with all that is reported of it. `found` are its group's axes, in order."""
    others = [each for each in found if each is not axis]
    by_prompt, points = axis.context.by_prompt, _decision_points(axis, others)
    wider = [each for each in others if _lies_within(axis, each)]
    return replace(
        outlined(axis),
        reader=axis.reader,
        explained_by=axis.explained_by,
        prompts_with_several=float(axis.varies[by_prompt.sizes > 1].mean()),
        opening_accuracy=axis.opening_accuracy,
        length_accuracy=axis.length_accuracy,
        consequence=None if np.isnan(axis.consequence) else axis.consequence,
        decided_at=float(np.median(points)) if len(points) else None,
        parent=found.index(min(wider, key=lambda each: each.values.sum())) if wider else None,
    )


def outlined(axis: Candidate) -> Axis:
    """Return the axis with only its names and shares, as a rejected candidate is reported."""
    if isinstance(axis.reader, RuleReader | StepRuleReader):
        named = axis_of(axis.reader, axis.context.batch, axis.source)
    else:
        name = f"{axis.count} ways, learnt from the model's features"
        named = Axis(name, _learnt_values(axis), axis.source)
    strength = sum(each.score for each in axis.taken) if axis.taken else None
    return replace(
        named, reader=None, stability=axis.stability, strength=strength, missed=axis.missed
    )


def _learnt_values(axis: Candidate) -> list[Value]:
    """Return the values of an axis that no rule defines. A close rule is shown as a hint."""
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
    """Whether each of the axis's terms implies one of the other's, on this or any table."""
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


def _decision_points(axis: Candidate, others: Sequence[Candidate]) -> Array:
    """Return the word at which each response first shows its value.

    If no span shows the value, the result is the word at which two responses diverge that differ on
    this axis and agree best on the others.
    """
    if not _shows_in_text(axis):
        return np.array(list(_divergence_points(axis, others)))
    words, first = axis.context.features, axis.spans.unique("row", keep="first")
    rows = first["row"].to_numpy()
    ends = in_one_order(words.rows, words.end_characters)
    place = ends.searchsorted(in_one_order(rows, first["start"].to_numpy()), "right")
    return np.asarray(place - words.starts[rows])


def _shows_in_text(axis: Candidate) -> bool:
    return type(axis.reader).spans is not Reader.spans


def _values_on(axes: Sequence[Candidate], responses: int) -> Array:
    """Return the responses' values, as [responses, axes]."""
    return np.array([axis.values for axis in axes], dtype=int).reshape(len(axes), responses).T


def _rows_where_it_varies(axis: Candidate) -> Iterator[Array]:
    """Yield the rows of each of the first prompts whose responses have several values."""
    for prompt in np.flatnonzero(axis.varies)[:MOST_PROMPTS_COMPARED]:
        yield np.flatnonzero(axis.context.prompts == prompt)


def _divergence_points(axis: Candidate, others: Sequence[Candidate]) -> Iterator[int]:
    words, elsewhere = axis.context.features, _values_on(others, len(axis.values))
    for rows in _rows_where_it_varies(axis):
        pairs = ((a, b) for a, b in combinations(rows, 2) if axis.values[a] != axis.values[b])
        pair = min(pairs, key=lambda pair: (elsewhere[pair[0]] != elsewhere[pair[1]]).sum())
        yield _shared_start(*(words.of_row(words.exact, row) for row in pair)) + 1


def _shared_start(a: Array, b: Array) -> int:
    """Return the number of words with which two sequences both begin."""
    shorter = min(len(a), len(b))
    return int(np.append(a[:shorter] != b[:shorter], True).argmax())
