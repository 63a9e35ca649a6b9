"""Formulas that no axis stands for yet, since they were too rare for the search.

Where responses are a few formulas filled in with numbers, the search finds only the common ones.
Training may teach a rare one, and a comparison should see that while it is still rare. This looks
at no level, so what it finds is measured on all prompts.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from unbraid.axes.axis import FORMULA, Axis
from unbraid.axes.features import Array
from unbraid.axes.readers.base import Batch
from unbraid.axes.readers.rule import RuleReader
from unbraid.axes.rules.naming import axis_of
from unbraid.axes.search.context import FORMULAIC
from unbraid.axes.search.rule_fitting import fit_rules
from unbraid.axes.search.term_finding import FEWEST_PROMPTS, find_terms, without_topics

MOST_FORMULAS = 6  # in one search
# A known value that correlates this well with a formula stands for it. A phrase that does shows
# that the formula is more than a combination of common choices.
SAME = 0.8


def formula_axes(batch: Batch, known: Array) -> Iterator[Axis]:
    """The commonest first. `known` is [responses, any], with a column for each known value."""
    form, prompt = pl.col("form"), pl.col("prompt_id")
    forms = batch.rows["response"].str.strip_chars().str.replace_all(r"[0-9]+(?:\.[0-9]+)?", "0")
    rows = batch.rows.select(prompt.rank("dense").cast(int) - 1, form=forms)
    if rows.select((prompt.n_unique().over(form) > 1).mean()).item() < FORMULAIC:
        return
    choices = rows.filter(form.n_unique().over(prompt) > 1).group_by(form)
    counts = choices.agg(prompt.n_unique(), pl.len()).sort("len", "form", descending=True)
    common = counts.filter(prompt >= FEWEST_PROMPTS, pl.col("len") >= len(rows) / 500)["form"]
    groups = [
        has for each in common if _best_correlation(has := (forms == each).to_numpy(), known) < SAME
    ]
    if not groups:
        return
    terms = find_terms(batch, rows["prompt_id"].to_numpy(), has_signs=True)
    terms = without_topics(terms, np.ones(len(terms.names)))
    fitted = fit_rules(np.column_stack(groups), terms.in_responses, terms)
    rules = (rule for rule, agreement in fitted if agreement >= SAME and not rule.less)
    for rule in list(dict.fromkeys(rules))[:MOST_FORMULAS]:
        yield axis_of(RuleReader([rule]), batch, FORMULA)


def _best_correlation(has: Array, flags: Array) -> float:
    """The highest correlation of `has` with a column of `flags`, which holds only 0 and 1."""
    shares = flags.mean(0)
    covariances = (has - has.mean()) @ flags / len(has)
    return float((covariances / np.sqrt(has.var() * shares * (1 - shares) + 1e-12)).max(initial=0))
