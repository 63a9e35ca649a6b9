"""Compare two sets of responses whose prompts differ, as if the prompts were alike.

Where no prompt is on both sides of a comparison, a difference may come from the prompts. It is
then adjusted by least squares for what their text predicts: their length, the size of their
numbers, the main directions of their vocabulary, and any word that is much commoner on one side.
What does not show in a prompt's text cannot be adjusted for.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.special import ndtri
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from unbraid.analysis.estimates import ERROR_RATE, Array, Estimate
from unbraid.axes.evidence.tokens import UNSPACED

LONGEST_PROMPT = 2000  # characters. The end is read, since a shared preamble comes first.
MOST_WORDS, MOST_DIRECTIONS, MOST_PREDICTIVE_WORDS = 5000, 80, 10
# A topic needs a direction of its own, even if it has only a few prompts.
PROMPTS_FOR_A_DIRECTION, PROMPTS_FOR_A_KNOT = 4, 30
# If the prompts leave less than this share of the side's variance, no similar prompts overlap.
LEAST_OVERLAP = 0.2
# "Problem 12:" and "task_12" only number the prompts, and say nothing of how hard they are.
SERIAL_NUMBER = r"^\W*[^\W\d]*[\s_#/-]*\d+(?:[._/-]\d+)*(?:[:)]|\.\s|\s*$)"
GROUP_MARK = r"\(step \d+, group \d+\)$"  # which the trainer's callback may add to a prompt
LENGTH, NUMBERS = "their length", "the size of their numbers"


@dataclass(frozen=True)
class Adjusted:
    """A difference between two sides among similar prompts."""

    estimate: Estimate | None  # None if the prompts alone tell the sides apart
    differ_in: str | None  # the feature that best separates the sides' prompts, if any clearly does


class PromptFeatures:
    """The features of some prompts' texts that a difference is adjusted for."""

    def __init__(self, prompts: pl.Series) -> None:
        self._texts = prompts.str.replace_all(f"{SERIAL_NUMBER}|{GROUP_MARK}", "").str.tail(
            LONGEST_PROMPT
        )

    def difference(
        self, prompt: Array, is_after: Array, values: Array, strata: Array | None = None
    ) -> Adjusted:
        """Estimate the mean of `values` where `is_after` minus the rest, among similar prompts.

        All arrays are [observations], and `prompt` is an index into the prompts. Both sides must
        have observations. With `strata`, only observations in the same stratum are compared. The
        standard error is clustered by prompt.
        """
        side = is_after - is_after.mean()
        words, differ_in = self._predictive_words(prompt, side)
        prompts = len(np.unique(prompt))
        columns = [_spline(each[prompt], prompts) for each in self._sizes.values()]
        columns += [self._directions[prompt, : prompts // PROMPTS_FOR_A_DIRECTION], words]
        columns += [] if strata is None else [strata[:, None] == np.unique(strata)]
        basis = _orthonormal(np.column_stack(columns))
        side_left, values_left = (e - basis @ (e @ basis) for e in (side, values - values.mean()))
        prompts_dof, rows_dof = prompts - basis.shape[1] - 1, len(prompt) - basis.shape[1] - 1
        # Corrected for the variance that any columns of this number would explain by chance.
        overlap = side_left @ side_left / (side @ side) * (len(prompt) - 1) / max(1, rows_dof)
        if prompts_dof < 3 or overlap < LEAST_OVERLAP:
            return Adjusted(None, differ_in)
        weights = side_left / (side_left @ side_left)
        value = float(weights @ values_left)
        residuals = values_left - value * side_left
        influence = np.bincount(prompt, weights * residuals)
        observed = influence @ influence * len(prompt) / (rows_dof - 1)
        # As in `estimates.py`, the variance is never less than chance alone would give.
        by_chance = weights @ weights * (values_left @ values_left) / rows_dof
        error = np.sqrt(max(observed, by_chance) + values.var() / len(prompt) ** 2)
        return Adjusted(Estimate(value, float(error), prompts_dof), differ_in)

    def differ_in(self, prompt: Array, is_after: Array) -> str | None:
        """Name the feature that best separates the two sides' prompts, if any clearly does."""
        return self._predictive_words(prompt, is_after - is_after.mean())[1]

    def _predictive_words(self, prompt: Array, side: Array) -> tuple[Array, str | None]:
        """Return the columns of the words that predict the side, and the best feature's name."""
        names, table = self._words
        has = table[prompt]
        counts = has.sum(0)
        of_words = np.abs(side @ has) / np.sqrt(counts * (1 - counts / len(prompt)) + 1)
        others = np.column_stack([*self._sizes.values(), self._directions])[prompt]
        others = others - others.mean(0)
        of_others = np.abs(side @ others) / (np.linalg.norm(others, axis=0) + 1e-6)
        z = np.concatenate([of_others, of_words]) / side.std()
        # Each kind of feature gets a third of the error rate, so the many words drown no other.
        sizes, directions = len(self._sizes), self._directions.shape[1]
        kinds = [sizes, directions, len(names)]
        tried = np.repeat(kinds, kinds)
        excess = z / -ndtri(ERROR_RATE / (6 * tried))
        predictive = np.argsort(-of_words, kind="stable")[:MOST_PREDICTIVE_WORDS]
        predictive = predictive[excess[len(of_others) + predictive] > 1]
        labels = [*self._sizes, *["their vocabulary"] * directions]
        labels += [f"the word “{name}”" if name.isalpha() else NUMBERS for name in names]
        clearest = labels[(z * (excess > 1)).argmax()] if excess.max() > 1 else None
        return has[:, predictive].toarray(), clearest

    @cached_property
    def _sizes(self) -> dict[str, Array]:
        number = pl.element().cast(pl.Float64).log1p()
        numbers = self._texts.str.extract_all("[0-9]{1,15}").list.eval(number)
        return {
            LENGTH: np.log1p(self._texts.str.len_chars().to_numpy().astype(float)),
            NUMBERS: numbers.list.mean().fill_null(0).to_numpy(),
        }

    @cached_property
    def _words(self) -> tuple[list[str], csr_array]:
        """The recurring words, and [prompts, words] flags. Numbers of equal length are one word."""
        plain = self._texts.str.to_lowercase().str.replace_all("[0-9]", "0")
        words = plain.str.extract_all(rf"[{UNSPACED}]|0+|[\p{{L}}--[{UNSPACED}]]+").list.unique()
        pairs = words.to_frame("word").with_row_index("row").explode("word").drop_nulls()
        counts = pairs.group_by("word").len().filter(pl.col("len").is_between(2, len(plain) - 1))
        kept = counts.sort("len", "word", descending=True).head(MOST_WORDS).with_row_index("column")
        places = pairs.join(kept, "word").sort("row", "column").select("row", "column").to_numpy()
        table = csr_array((np.ones(len(places)), places.T), shape=(len(plain), len(kept)))
        return kept["word"].to_list(), table

    @cached_property
    def _directions(self) -> Array:
        """[prompts, directions]: the leading singular vectors of the words' matrix."""
        table = self._words[1]
        if not (count := min(MOST_DIRECTIONS, *table.shape)):
            return np.zeros((len(self._texts), 0))
        # Unweighted, the commonest words and the longest prompts would drown the topics.
        weighted = normalize((table / np.sqrt(table.sum(0))).tocsr())
        vectors, sizes, _ = randomized_svd(weighted, count, random_state=0)
        return np.asarray(vectors[:, sizes > 1e-6])


def _orthonormal(columns: Array) -> Array:
    """Return a basis of the centred columns, by their Gram matrix, which is fast for many rows."""
    columns = columns - columns.mean(0)
    columns /= np.linalg.norm(columns, axis=0).clip(1e-6)
    variances, rotation = np.linalg.eigh(columns.T @ columns)
    is_kept = variances > 1e-8
    return np.asarray(columns @ (rotation[:, is_kept] / np.sqrt(variances[is_kept])))


def _spline(values: Array, prompts: int) -> Array:
    """Return a linear spline basis of the values, with fewer knots for fewer prompts."""
    knots = np.linspace(0, 1, int(np.clip(prompts // PROMPTS_FOR_A_KNOT, 1, 5)) + 1)[:-1]
    return np.asarray((values[:, None] - np.unique(np.quantile(values, knots))).clip(0))
