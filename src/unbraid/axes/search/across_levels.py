"""Proposes rules that tell one model, or one window of steps, from the others.

The ordinary proposers compare responses to one prompt, so they miss a behaviour that is absent
early and universal late. Here a rule is proposed for how it goes with a set of levels, beyond the
length and the axes so far. That flatters it, so it is chosen on half of the prompts, and measured
only on the others.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.sparse import csc_array

from unbraid.axes.axis import CONTRAST, WORDING, Axis
from unbraid.axes.features import Array, Vocabulary
from unbraid.axes.readers.base import Batch
from unbraid.axes.readers.rule import RuleReader, meets
from unbraid.axes.rules.naming import axis_of
from unbraid.axes.rules.rule import Rule
from unbraid.axes.search.candidate import Candidate
from unbraid.axes.search.context import SearchContext
from unbraid.axes.search.rule_fitting import LONGEST_RULE
from unbraid.axes.search.selection import LEAST_NOVELTY, Selection
from unbraid.axes.search.term_finding import find_terms, without_topics
from unbraid.axes.search.terms import Terms
from unbraid.reading.levels import Series, Sides

MOST_TRIED = 12  # rules in one search. The comparison corrects for all, kept or not.
LEAST_Z = 3.0  # on the prompts that choose a rule. On the others it may be 1 less.


@dataclass(frozen=True)
class Sample:
    """Some responses of one group."""

    rows: Array  # their places in the table
    batch: Batch
    prompts: Array  # numbered from 0

    def weights(self, series: Series, sides: Sides) -> Array:
        """Which side each response is on, less the mean: its prompt's, if prompts are shared."""
        level = series.of_response(self.rows)
        before, after = (side[level] & (level >= 0) for side in sides)
        counts = np.array([np.bincount(self.prompts, side) for side in (before, after)])
        if is_paired(counts > 0):
            mean = (counts[1] / counts.sum(0).clip(1))[self.prompts]
        else:
            mean = counts[1].sum() / max(1, counts.sum())
        return np.asarray((after - mean) * (before | after), np.float32)

    def z(self, weights: Array, values: Array) -> float:
        """How surely the values go with the weights, where each prompt counts as one trial."""
        if not weights.any():
            return 0.0
        centred = values - np.average(values, weights=weights != 0)
        by_prompt = np.bincount(self.prompts, weights * centred)
        # The second keeps a few responses that merely lack a rare phrase from seeming to agree.
        variance = max(by_prompt @ by_prompt, weights @ weights * centred[weights != 0].var())
        return float(by_prompt.sum() / np.sqrt(variance + 1e-9))


def is_paired(is_present: Array) -> bool:
    """Whether two sides share enough prompts to be compared on those alone. It is [2, prompts]."""
    return bool(is_present.all(0).sum() >= max(2, is_present.sum(1).min() / 2))


class Proposal(NamedTuple):
    rule: Rule
    contrast: int
    correlation: float  # with that contrast's later side


def contrast_axes(
    searched: Sample, others: Sample, known: Array, series: Sequence[Series]
) -> Iterator[Axis]:
    """The rules that are chosen on `searched`, and that differ in the same way on `others`.

    `known` is [searched responses, any], with a column for each value of the axes so far.
    """
    levels = [(each, each.of_response(searched.rows)) for each in series]
    contrasts = [(e, s) for e, own in levels for s in e.levels.contrasts(np.unique(own[own >= 0]))]
    context = ContrastContext(searched.batch.rows, 0)
    if not contrasts or not context.can_be_searched:
        return
    weights = np.column_stack([searched.weights(*each) for each in contrasts])
    # What is absent early and universal late never varies within a prompt.
    units = [e._replace(prompts=0 * e.prompts) for e in context.units(context.terms)]
    units[0] = units[0]._replace(known=np.column_stack([units[0].known, known]))
    proposals = {each.rule: each for each in _proposed(context, searched, weights, units[0].known)}
    if not proposals:
        return
    # The level is one more thing that a rule tells about. It has no cap, and counts as ten words.
    bonus = 10 * np.array([each.correlation**2 for each in proposals.values()])
    taken, _ = Selection(context.terms, units, list(proposals), context.rng).run(MOST_TRIED, bonus)
    for scored in taken:
        (rule, contrast, correlation), reader = proposals[scored.rule], RuleReader([scored.rule])
        z = others.z(others.weights(*contrasts[contrast]), meets(rule, others.batch))
        if np.sign(correlation) * z >= LEAST_Z - 1:
            is_wording = Candidate(context, reader, CONTRAST, [scored]).is_inconsequential
            yield replace(
                axis_of(reader, others.batch, CONTRAST),
                explained_by=WORDING if is_wording else None,
            )


def _proposed(
    context: SearchContext, sample: Sample, weights: Array, known: Array
) -> Iterator[Proposal]:
    """Proposes, in turn, the term and wordings that best tell what is left of any contrast."""
    terms, table = context.terms, context.terms.in_responses.tocsc()
    counts, is_open = table.sum(0), terms["is_usable"].copy()
    stems = terms.names.str.replace(r"^(\w{6})\w*$", "$1")
    variances = counts * (1 - counts / len(weights)) + 1e-6
    plain = table.T @ weights / np.sqrt(np.outer(variances, (weights**2).sum(0) + 1e-6))
    for _ in range(MOST_TRIED):
        basis = orth(np.column_stack([np.ones(len(known)), known]), 1e-4).astype(np.float32)
        left, unexplained = (
            weights - basis @ (basis.T @ weights),
            counts - ((table.T @ basis) ** 2).sum(1),
        )
        is_open &= unexplained > LEAST_NOVELTY * variances / 2 + 0.5
        beyond = (
            table.T @ left / np.sqrt(np.outer(unexplained.clip(0) + 1, (left**2).sum(0) + 1e-6))
        )
        # A term must differ as it stands too, since that is how it will be reported.
        fits = (plain * beyond).clip(0) * is_open[:, None]
        sure = []
        for term in np.argsort(-fits.max(1), kind="stable")[: min(30, is_open.sum())].tolist():
            contrast = int(fits[term].argmax())
            sign, is_a_form = np.sign(plain[term, contrast]), (stems == stems[term]).to_numpy()
            signed = sign * weights[:, contrast]
            chosen, has = _with_wordings(table, term, signed, is_open, is_a_form)
            both = (signed, has), (sign * left[:, contrast], has - basis @ (has @ basis))
            if min(sample.z(*each) for each in both) >= LEAST_Z:
                # A further term must pay for itself, since some always sharpen by chance.
                fit = np.prod([np.corrcoef(*each)[0, 1] for each in both]) * 0.97 ** len(chosen)
                sure.append((fit, chosen, has, contrast))
        if not sure:
            return
        _, chosen, has, contrast = max(sure, key=lambda each: each[0])
        rule = Rule(tuple(terms.names.gather(chosen)))
        yield Proposal(rule, contrast, float(np.corrcoef(weights[:, contrast], has)[0, 1]))
        known, is_open[chosen] = np.column_stack([known, has]), False


def _with_wordings(
    table: csc_array, term: int, weights: Array, is_open: Array, is_a_form: Array
) -> tuple[list[int], Array]:
    """The term with others that sharpen its contrast, and which responses have any of them.

    Another must be a form of the same word, or mostly come with the term.
    """
    chosen, has, counts = [term], table[:, [term]].toarray()[:, 0], table.sum(0)
    is_near = is_open & (is_a_form | (has @ table > 0.75 * counts))
    while len(chosen) < LONGEST_RULE:
        sizes = has.sum() + (1 - has) @ table
        sharpness = (weights @ has + (weights * (1 - has)) @ table) / np.sqrt(
            sizes * (1 - sizes / len(has)) + 1e-3
        )
        best = int((sharpness * is_near).argmax())
        if not is_near[best] or sharpness[best] < 1.05 * sharpness[term]:
            break
        chosen, has = [*chosen, best], np.maximum(has, table[:, [best]].toarray()[:, 0])
    return chosen, has


class ContrastContext(SearchContext):
    """Levels may differ in their prompts, so a term that its prompt settles is no topic here."""

    is_by_sentence = False

    @cached_property
    def terms(self) -> Terms:
        batch = Batch(self.rows, Vocabulary([], []))  # facts were all offered to the first search
        terms = find_terms(batch, self.prompts, self.is_formulaic)
        return without_topics(terms, np.ones(len(terms.names)))
