"""Finds the axes that a comparison of levels needs, and that the ordinary search misses.

That search compares responses to one prompt, so it misses a behaviour that is absent early and
universal late. `contrast_axes` proposes rules for their correlation with a set of levels, given the
length and the axes so far. Such a choice is biased, so it is made on half of the prompts, and the
rule is measured only on the others. `formula_axes` adds formulas that were too rare to be found.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.linalg import orth
from scipy.sparse import csc_array
from sklearn.metrics.pairwise import cosine_similarity

from unbraid.axes.axis import CONTRAST, FORMULA, WORDING, Axis
from unbraid.axes.features import Array, Vocabulary
from unbraid.axes.readers.base import Batch
from unbraid.axes.readers.rule import RuleReader, meets
from unbraid.axes.rules.naming import axis_of
from unbraid.axes.rules.rule import Rule
from unbraid.axes.search.candidate import Candidate
from unbraid.axes.search.context import SearchContext, are_formulas
from unbraid.axes.search.rule_fitting import LONGEST_RULE, fit_rules
from unbraid.axes.search.selection import LEAST_NOVELTY, Selection
from unbraid.axes.search.terms import FEWEST_PROMPTS, Terms, find_terms
from unbraid.reading.levels import Series, Sides

MOST_TRIED = 12  # rules in one search; the comparison corrects for all of them, kept or not
LEAST_Z = 3.0  # on the prompts that choose a rule; on the others, 1 less is enough

MOST_FORMULAS = 6  # in one search
# A formula is skipped if a known value correlates this well with it. It is kept only if its rule
# does, which shows that it is more than a combination of common choices.
SAME = 0.8


@dataclass(frozen=True)
class Sample:
    """Some responses of one group."""

    rows: Array  # indices into the table
    batch: Batch
    prompts: Array  # numbered from 0

    def weights(self, series: Series, sides: Sides) -> Array:
        """Return each response's side, 0 or 1, centred: within prompts if the sides share them."""
        level = series.of_response(self.rows)
        before, after = (side[level] & (level >= 0) for side in sides)
        counts = np.array([np.bincount(self.prompts, side) for side in (before, after)])
        if is_paired(counts > 0):
            mean = (counts[1] / counts.sum(0).clip(1))[self.prompts]
        else:
            mean = counts[1].sum() / max(1, counts.sum())
        return np.asarray((after - mean) * (before | after), np.float32)

    def z(self, weights: Array, values: Array) -> float:
        """Return the z-score of the values' covariance with the weights, clustered by prompt."""
        if not weights.any():
            return 0.0
        centred = values - np.average(values, weights=weights != 0)
        by_prompt = np.bincount(self.prompts, weights * centred)
        # The floor keeps a few responses that merely lack a rare phrase from seeming significant.
        variance = max(by_prompt @ by_prompt, weights @ weights * centred[weights != 0].var())
        return float(by_prompt.sum() / np.sqrt(variance + 1e-9))


def is_paired(is_present: Array) -> bool:
    """Whether two sides share enough prompts for a paired test. `is_present` is [2, prompts]."""
    return bool(is_present.all(0).sum() >= max(2, is_present.sum(1).min() / 2))


class Proposal(NamedTuple):
    rule: Rule
    contrast: int
    correlation: float  # with being on the contrast's later side


def contrast_axes(
    searched: Sample, others: Sample, known: Array, series: Sequence[Series]
) -> Iterator[Axis]:
    """Yield the rules that are chosen on `searched`, and differ in the same way on `others`.

    `known` is [searched responses, any], with a column for each value of the axes so far.
    """
    levels = [(each, each.of_response(searched.rows)) for each in series]
    contrasts = [(e, s) for e, own in levels for s in e.levels.contrasts(np.unique(own[own >= 0]))]
    context = ContrastContext(searched.batch.rows, 0)
    if not contrasts or not context.can_be_searched:
        return
    weights = np.column_stack([searched.weights(*each) for each in contrasts])
    # All units get one prompt, so that differences between prompts count too.
    units = [e._replace(prompts=0 * e.prompts) for e in context.units(context.terms)]
    covariates = np.column_stack([units[0].covariates, known])
    units[0] = units[0]._replace(covariates=covariates)
    proposals = {e.rule: e for e in _proposed(context.terms, searched, weights, covariates)}
    if not proposals:
        return
    # The level is one more target for a rule to predict. It has no cap, and counts as ten words.
    bonus = 10 * np.array([each.correlation**2 for each in proposals.values()])
    taken, _ = Selection(context.terms, units, list(proposals), context.rng).run(MOST_TRIED, bonus)
    for scored in taken:
        (rule, contrast, correlation), reader = proposals[scored.rule], RuleReader([scored.rule])
        z = others.z(others.weights(*contrasts[contrast]), meets(rule, others.batch))
        if np.sign(correlation) * z >= LEAST_Z - 1:
            is_wording = Candidate(context, reader, CONTRAST, [scored]).is_inconsequential
            axis = axis_of(reader, others.batch, CONTRAST)
            yield replace(axis, explained_by=WORDING if is_wording else None)


def _proposed(terms: Terms, sample: Sample, weights: Array, known: Array) -> Iterator[Proposal]:
    """Yield, by forward regression, the rules that best predict the residual of any contrast.

    `Correlations.sweep` needs all its rules in advance, and these are built step by step.
    """
    table = terms.in_responses.tocsc()
    counts, is_open = table.sum(0), terms["is_usable"].copy()
    stems = terms.names.str.replace(r"^(\w{6})\w*$", "$1")
    variances = counts * (1 - counts / len(weights)) + 1e-6
    plain = table.T @ weights / np.sqrt(np.outer(variances, (weights**2).sum(0) + 1e-6))
    for _ in range(MOST_TRIED):
        basis = orth(np.column_stack([np.ones(len(known)), known]), 1e-4).astype(np.float32)
        left = weights - basis @ (basis.T @ weights)
        unexplained = counts - ((table.T @ basis) ** 2).sum(1)
        is_open &= unexplained > LEAST_NOVELTY * variances / 2 + 0.5
        squares = np.outer(unexplained.clip(0) + 1, (left**2).sum(0) + 1e-6)
        partial = table.T @ left / np.sqrt(squares)
        # A term's plain correlation must agree, since that is what will be reported.
        fits = (plain * partial).clip(0) * is_open[:, None]
        significant = []
        for term in np.argsort(-fits.max(1), kind="stable")[: min(30, is_open.sum())].tolist():
            contrast = int(fits[term].argmax())
            sign, is_a_form = np.sign(plain[term, contrast]), (stems == stems[term]).to_numpy()
            signed = sign * weights[:, contrast]
            chosen, has = _with_wordings(table, term, signed, is_open, is_a_form)
            both = (signed, has), (sign * left[:, contrast], has - basis @ (has @ basis))
            if min(sample.z(*each) for each in both) >= LEAST_Z:
                # Each further term is penalized, since some improve the fit by chance.
                fit = np.prod([np.corrcoef(*each)[0, 1] for each in both]) * 0.97 ** len(chosen)
                significant.append((fit, chosen, has, contrast))
        if not significant:
            return
        _, chosen, has, contrast = max(significant, key=lambda each: each[0])
        rule = Rule(tuple(terms.names.gather(chosen)))
        yield Proposal(rule, contrast, float(np.corrcoef(weights[:, contrast], has)[0, 1]))
        known, is_open[chosen] = np.column_stack([known, has]), False


def _with_wordings(
    table: csc_array, term: int, weights: Array, is_open: Array, is_a_form: Array
) -> tuple[list[int], Array]:
    """Return the term with others that sharpen its contrast, and which responses have any.

    An added term must be a form of the same word, or mostly occur together with the term.
    """
    chosen, has, counts = [term], table[:, [term]].toarray()[:, 0], table.sum(0)
    is_near = is_open & (is_a_form | (has @ table > 0.75 * counts))
    while len(chosen) < LONGEST_RULE:
        sizes = has.sum() + (1 - has) @ table
        covariances = weights @ has + (weights * (1 - has)) @ table
        sharpness = covariances / np.sqrt(sizes * (1 - sizes / len(has)) + 1e-3)
        best = int((sharpness * is_near).argmax())
        if not is_near[best] or sharpness[best] < 1.05 * sharpness[term]:
            break
        chosen, has = [*chosen, best], np.maximum(has, table[:, [best]].toarray()[:, 0])
    return chosen, has


class ContrastContext(SearchContext):
    """A context that keeps the terms that vary only between prompts, as the levels may too."""

    is_by_sentence = False

    @cached_property
    def terms(self) -> Terms:
        batch = Batch(self.rows, Vocabulary([], []))  # the first search has tried all the facts
        return find_terms(batch, self.prompts, self.is_formulaic)


def formula_axes(batch: Batch, known: Array) -> Iterator[Axis]:
    """Yield axes for the formulas that no known value stands for, the commonest first.

    Training may teach a rare formula, and a comparison should see it while it is still rare. No
    level is looked at, so these axes are measured on all prompts. `known` is as in `contrast_axes`.
    """
    form, prompt = pl.col("form"), pl.col("prompt_id")
    forms = batch.rows["response"].str.strip_chars().str.replace_all(r"[0-9]+(?:\.[0-9]+)?", "0")
    rows = batch.rows.select(prompt.rank("dense").cast(int) - 1, form=forms)
    if not are_formulas(forms, prompts := rows["prompt_id"].to_numpy()):
        return
    choices = rows.filter(form.n_unique().over(prompt) > 1).group_by(form)
    counts = choices.agg(prompt.n_unique(), pl.len()).sort("len", "form", descending=True)
    common = counts.filter(prompt >= FEWEST_PROMPTS, pl.col("len") >= len(rows) / 500)["form"]
    masks = ((forms == each).to_numpy() for each in common)
    if not (groups := [has for has in masks if _best_correlation(has, known) < SAME]):
        return
    terms = find_terms(batch, prompts, is_formulaic=True)
    fitted = fit_rules(np.column_stack(groups), terms.in_responses, terms)
    rules = (rule for rule, agreement in fitted if agreement >= SAME and not rule.less)
    for rule in list(dict.fromkeys(rules))[:MOST_FORMULAS]:
        yield axis_of(RuleReader([rule]), batch, FORMULA)


def _best_correlation(has: Array, columns: Array) -> float:
    return float(cosine_similarity([has - has.mean()], (columns - columns.mean(0)).T).max())
