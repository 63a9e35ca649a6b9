"""Formulas that no axis stands for yet, since they were too rare for the search.

Where responses are a few formulas filled in with numbers, the search finds only the common ones.
Training may teach a rare one, and a comparison should see that while it is still rare. This looks
at no level, so what it finds is measured on all prompts.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl
from scipy.sparse import csc_array

from unbraid.axes.axis import FORMULA, Axis
from unbraid.axes.features import Array
from unbraid.axes.measures import yes_or_no_axis
from unbraid.axes.readers.surface import PatternReader, count_words
from unbraid.axes.search.candidate import FORMULAIC
from unbraid.axes.search.phrases import NUMBER, phrase_table
from unbraid.axes.search.typical import quoted

MOST_FORMULAS, LONGEST_FORMULA = 6, 300  # in one search; characters
FEWEST_PROMPTS, LEAST_SHARE = 4, 0.002  # on which it is one choice of several; of the responses
# A known value that correlates this well with a formula stands for it. A phrase that does shows
# that the formula is more than a combination of common choices.
SAME = 0.8


def formula_axes(texts: pl.Series, prompts: pl.Series, known: Array) -> Iterator[Axis]:
    """The commonest first. `known` is [responses, any], with a column for each known value."""
    forms = texts.str.strip_chars().str.replace_all(NUMBER, "0")
    rows, form = pl.DataFrame({"form": forms, "prompt": prompts}), pl.col("form")
    if rows.select((pl.col("prompt").n_unique().over(form) > 1).mean()).item() < FORMULAIC:
        return
    candidates = (
        rows.filter(form.n_unique().over("prompt") > 1, form.str.len_chars() <= LONGEST_FORMULA)
        .group_by(form)
        .agg(pl.col("prompt").n_unique(), pl.len())
        .filter(pl.col("prompt") >= FEWEST_PROMPTS, pl.col("len") >= LEAST_SHARE * len(rows))
        .sort("len", "form", descending=True)
    )
    _, phrases = phrase_table(texts, prompts.rank("dense").to_numpy(), FEWEST_PROMPTS)

    def is_new(formula: str) -> bool:
        has = (forms == formula).to_numpy().astype(float)
        return _best_correlation(has, known) < SAME <= _best_correlation(has, phrases)

    for formula in islice(filter(is_new, candidates["form"]), MOST_FORMULAS):
        reader = PatternReader(rf"\A\s*{pl.escape_regex(formula).replace('0', NUMBER)}\s*\z")
        name = quoted(formula.replace("0", "N").replace("\n", "↵"))
        yield yes_or_no_axis(name, reader, reader.holds(texts), count_words(texts), FORMULA, None)


def _best_correlation(has: Array, flags: Array | csc_array) -> float:
    """With any column of `flags`, which holds only 0 and 1."""
    shares = flags.sum(0).astype(float) / len(has)
    covariances = (has - has.mean()) @ flags / len(has)
    return float((covariances / np.sqrt(has.var() * shares * (1 - shares) + 1e-12)).max(initial=0))
