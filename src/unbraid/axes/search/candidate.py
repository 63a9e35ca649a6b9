"""A candidate for an axis, and the tests of whether length, opening or wording explains it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from sklearn.metrics import recall_score
from sklearn.tree import DecisionTreeClassifier

from unbraid.axes.axis import ENVIRONMENT, LENGTH, WORDING
from unbraid.axes.evidence.tokens import totals
from unbraid.axes.features import BASE, NUMBER, RARE, START, Array, Features
from unbraid.axes.readers.base import Reader
from unbraid.axes.search.context import SearchContext
from unbraid.axes.search.correlations import ByPrompt
from unbraid.axes.search.selection import ScoredRule
from unbraid.axes.spans import spans_of, values_in
from unbraid.defaults import OPENING_TOKENS

# The opening or the length predicts an axis if its accuracy gets this far from chance to 1.
EXPLAINED_ABOVE = 0.85
LONGEST_WORDING = 6  # words; a longer fixed phrase has content, unless it is a greeting

PRIOR_RESPONSES = 20  # the strength of the prior in naive Bayes
MOST_WORDS_COMPARED = 600_000  # for the consequence, which is a mean over prompts


@dataclass(eq=False)
class Candidate:
    """A reader, with what can be measured of it on the searched responses."""

    context: SearchContext
    reader: Reader
    source: str  # as in `Axis`
    taken: Sequence[ScoredRule] = ()  # the selected rules from which the reader was made
    stability: float | None = None
    missed: str | None = None  # the reason, if the candidate is rejected

    @cached_property
    def probabilities(self) -> Array:
        return self.reader.read(self.context.batch)

    @cached_property
    def values(self) -> Array:
        return np.asarray(self.probabilities.argmax(1))

    @property
    def count(self) -> int:
        return int(self.probabilities.shape[1])

    @cached_property
    def varies(self) -> Array:
        """[prompts]: whether the responses to the prompt have several values."""
        counts = self.context.by_prompt.totals(np.eye(self.count)[self.values])
        return np.asarray((counts > 0).sum(1) > 1)

    @cached_property
    def spans(self) -> pl.DataFrame:
        return spans_of(self.reader, (), self.context.batch, values_in(self.probabilities))

    @cached_property
    def opening_accuracy(self) -> float:
        context = self.context
        across = _accuracy_from_opening(context.openings, self.values, context.half)
        if not self.reader.needs_model:
            return across
        # An opening may settle the value in a way that differs from prompt to prompt.
        within = _accuracy_from_same_opening(context.features, context.prompts, self.values)
        return max(across, within)

    @cached_property
    def length_accuracy(self) -> float:
        lengths, size = self.context.features.word_counts[:, None], 2 * (self.values.max() + 1)
        tree = DecisionTreeClassifier(max_leaf_nodes=size, class_weight="balanced", random_state=0)
        return balanced_accuracy(tree, lengths, self.values, self.context.half)

    def words_gained(self, least: float) -> list[set[int]]:
        """Return for each value the ids of the words whose mean count it raises by `least`."""
        centred = self.context.by_prompt.centred(np.eye(self.count)[self.values])
        gains = (self.context.word_counts.T @ centred) / (centred**2).sum(0).clip(1e-6)
        return [set(np.flatnonzero(e >= least).tolist()) - {START, RARE, NUMBER} for e in gains.T]

    def tells_more_than(self, words: Sequence[set[int]]) -> bool:
        """Whether one of the rules keeps half the score that beats chance without these words."""
        terms, vocabulary = self.context.terms, self.context.features.vocabulary
        is_own = terms.names.is_in([vocabulary[n] for each in words for n in each]).to_numpy()
        is_other = ~is_own[terms.targets]
        return any(each.by_target @ is_other > each.threshold / 2 for each in self.taken)

    @cached_property
    def marking_words(self) -> set[int]:
        """The ids of the words that come with a value, where those are few or open the response."""
        gained = self.words_gained(least=0.45)
        is_opening = self._is_predicted(self.opening_accuracy)
        return {n for each in gained if is_opening or len(each) <= LONGEST_WORDING for n in each}

    @cached_property
    def consequence(self) -> float:
        """The number of 3-grams that change with the value, or NaN where the text is too free."""
        context = self.context
        if not context.is_formulaic:
            return np.nan
        return consequence(self.values, context.features, context.prompts, self.marking_words)

    @property
    def is_inconsequential(self) -> bool:
        """Whether little changes with the value but the words that mark it."""
        if not np.isnan(self.consequence):
            return bool(self.marking_words) and self.consequence < 2
        is_of_prose = self.context.is_prose and all(e.rule.is_of_phrases for e in self.taken)
        return bool(self.taken and is_of_prose) and not self.tells_more_than([self.marking_words])

    @cached_property
    def explained_by(self) -> str | None:
        if self.taken and self.context.terms.is_the_environments(self.taken[0].rule):
            return ENVIRONMENT
        # A rule's score already controls for length. And a value that the first words settle is
        # a cause of the length, not its effect.
        is_the_length = not self.taken and self._is_predicted(self.length_accuracy)
        if is_the_length and not self._is_predicted(self.opening_accuracy):
            return LENGTH
        return WORDING if self.is_inconsequential else None

    def _is_predicted(self, accuracy: float) -> bool:
        chance = 1 / self.count
        return accuracy - chance >= EXPLAINED_ABOVE * (1 - chance)


def _accuracy_from_opening(features: Any, values: Array, half: Array) -> float:
    """Return the balanced accuracy of naive Bayes, cross-validated on two halves of the prompts.

    No model in scikit-learn shrinks the rates in this way, so it would give other accuracies.
    """
    guesses, own = np.zeros_like(values), indicators([values])
    for rows in (half, ~half):
        seen = own * rows[:, None]
        counts = features.T @ seen
        # Each value's rates shrink towards the overall ones, so an unseen opening is no evidence.
        prior = PRIOR_RESPONSES * (counts.sum(1, keepdims=True) + 1) / max(1, rows.sum())
        rates = (counts + prior) / (seen.sum(0) + PRIOR_RESPONSES)
        guesses[~rows] = (features @ np.log(rates)).argmax(1)[~rows]
    return _mean_recall(guesses, values)


def _accuracy_from_same_opening(words: Features, prompts: Array, values: Array) -> float:
    """Return the balanced accuracy of a vote among the prompt's responses that open alike."""
    openings = (words.of_row(words.exact, n)[:OPENING_TOKENS].tobytes() for n in range(len(values)))
    table = pl.DataFrame({"prompt": prompts, "opening": pl.Series(openings)})
    cells, own = table.to_struct().rank("dense").cast(int).to_numpy() - 1, indicators([values])
    votes = totals(cells, own)[cells] - own
    return _mean_recall(np.where(votes.any(1), votes.argmax(1), -1), values)


def balanced_accuracy(classifier: Any, features: Any, values: Array, half: Array) -> float:
    """Return a classifier's balanced accuracy, cross-validated on two halves of the prompts."""
    guesses = np.zeros_like(values)
    for rows in (half, ~half):
        if len(np.unique(values[rows])) > 1 and not rows.all():
            guesses[~rows] = classifier.fit(features[rows], values[rows]).predict(features[~rows])
    return _mean_recall(guesses, values)


def _mean_recall(guesses: Array, values: Array) -> float:
    return float(recall_score(values, guesses, labels=np.unique(values), average="macro"))


def consequence(values: Array, words: Features, prompts: Array, deleted: Collection[int]) -> float:
    """Return how many 3-grams change with the value, once the `deleted` words are gone.

    The result is the squared distance between two values' mean responses to one prompt. Only
    products of different responses estimate it, so variation unrelated to the value adds nothing.
    """
    kept = ~np.isin(words.ids, [each for each in deleted if each != START])
    lengths = np.bincount(prompts, words.lengths)
    last_prompt = lengths.cumsum().searchsorted(MOST_WORDS_COMPARED)
    kept &= (prompts <= last_prompt)[words.rows]
    exact, rows = words.exact[kept], words.rows[kept]
    columns = prompts[rows]
    for back in range(3):
        words_before = np.roll(exact, back) * (np.roll(rows, back) == rows)
        columns = np.unique(columns * (exact.max() + 1) + words_before, return_inverse=True)[1]
    shape = len(values), columns.max(initial=0) + 1
    table = csr_array((exact > 0, (rows, columns)), shape=shape).astype(float)
    cell_prompts, cells = np.unique(prompts * BASE + values, return_inverse=True)
    sums = totals(cells, table)
    sizes, products = np.bincount(cells), sums @ sums.T
    alike = (products.diagonal() - sums.sum(1)) / (sizes * (sizes - 1)).clip(1)
    distances, weights = [], []
    for step in range(1, values.max() + 1):
        a = np.flatnonzero(cell_prompts[:-step] // BASE == cell_prompts[step:] // BASE)
        a = a[(sizes[a] > 1) & (sizes[a + step] > 1) & (cell_prompts[a] // BASE <= last_prompt)]
        across = products.diagonal(step)[a] / (sizes[a] * sizes[a + step])
        distances += list(alike[a] + alike[a + step] - 2 * across)
        weights += list(np.minimum(sizes[a], sizes[a + step]))
    return float(np.average(distances, weights=weights)) if weights else np.nan


def share_explained(by_prompt: ByPrompt, values: Array, by: Sequence[Array]) -> float:
    """Return the share of an axis's variance within prompts that other axes explain together."""
    target = by_prompt.centred(indicators([values]))
    known = by_prompt.centred(indicators(by))
    left = target - known @ np.linalg.lstsq(known, target, rcond=1e-4)[0]
    return float(1 - (left**2).sum() / ((target**2).sum() + 1e-9))


def indicators(axes: Sequence[Array]) -> Array:
    """Return the one-hot encodings of some axes' values, side by side."""
    return np.column_stack([np.eye(each.max() + 1, dtype=np.float32)[each] for each in axes])
