"""How deep an axis lies: what the opening and the length tell of it, and how much it changes."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from sklearn.feature_extraction import DictVectorizer
from sklearn.tree import DecisionTreeClassifier

from unbraid.axes.evidence.words import split
from unbraid.axes.features import BASE, LINE_BREAK, START, Array, Features
from unbraid.axes.search.by_prompt import ByPrompt
from unbraid.defaults import OPENING_TOKENS

PRIOR = 20  # responses
MOST_WORDS_COMPARED = 600_000  # for the consequence, which is a mean over prompts


def opening_features(words: Features, table: pl.DataFrame) -> Any:
    """The first words and signs, in order; and for each, where the prompt's end has the same."""
    written = split(table["response"].str.head(200)).list.head(3 * OPENING_TOKENS).to_list()
    prompts = split(table["prompt"].str.tail(400)).list.tail(40).to_list()
    rows = []
    for row, (texts, prompt) in enumerate(zip(written, prompts, strict=True)):
        pairs = zip(words.of_row(words.ids, row).tolist(), texts, strict=False)
        opening = [pair for pair in pairs if pair[0] != LINE_BREAK][:OPENING_TOKENS]
        features = {"any": 1}
        for place, (word, text) in enumerate(opening):
            features[f"{word} at {place}"] = features[str([e for e, _ in opening[: place + 1]])] = 1
            features |= {f"{place} copies {n}": 1 for n, each in enumerate(prompt) if each == text}
        rows.append(features)
    return DictVectorizer().fit_transform(rows)


def accuracy_from_opening(features: Any, values: Array, half: Array) -> float:
    """The mean recall of naive Bayes, where each half of the prompts is guessed from the other."""
    guesses, own = np.zeros_like(values), indicators([values])
    for rows in (half, ~half):
        seen = own * rows[:, None]
        counts = features.T @ seen
        # Each value's rates shrink towards those of all, so that an unseen opening says nothing.
        rates = (counts + PRIOR * (counts.sum(1, keepdims=True) + 1) / max(1, rows.sum())) / (
            seen.sum(0) + PRIOR
        )
        guesses[~rows] = (features @ np.log(rates)).argmax(1)[~rows]
    return _mean_recall(guesses, values)


def accuracy_from_same_opening(words: Features, prompts: Array, values: Array) -> float:
    """The mean recall of a vote among the prompt's other responses that open alike, if any."""
    openings = [
        words.of_row(words.exact, row)[:OPENING_TOKENS].tobytes() for row in range(len(values))
    ]
    numbers: dict[tuple[int, bytes], int] = {}
    cells = np.array(
        [
            numbers.setdefault(key, len(numbers))
            for key in zip(prompts.tolist(), openings, strict=True)
        ]
    )
    own = indicators([values])
    votes = (csr_array((np.ones(len(cells)), (cells, np.arange(len(cells))))) @ own)[cells] - own
    return _mean_recall(np.where(votes.any(1), votes.argmax(1), -1), values)


def accuracy_from_length(lengths: Array, values: Array, half: Array) -> float:
    leaves = 2 * (values.max() + 1)
    tree = DecisionTreeClassifier(max_leaf_nodes=leaves, class_weight="balanced", random_state=0)
    return balanced_accuracy(tree, lengths[:, None], values, half)


def balanced_accuracy(classifier: Any, features: Any, values: Array, half: Array) -> float:
    """The classifier's mean recall, where each half of the prompts is guessed from the other."""
    guesses = np.zeros_like(values)
    for rows in (half, ~half):
        seen = np.unique(values[rows])
        if len(seen) > 1 and not rows.all():
            guesses[~rows] = classifier.fit(features[rows], values[rows]).predict(features[~rows])
    return _mean_recall(guesses, values)


def _mean_recall(guesses: Array, values: Array) -> float:
    return float(np.mean([(guesses[values == each] == each).mean() for each in np.unique(values)]))


def consequence(values: Array, words: Features, prompts: Array, deleted: Collection[int]) -> float:
    """How many 3-grams change with the value, once the `deleted` words are gone.

    It is the squared distance between two values' mean responses to one prompt, estimated from
    products of different responses only. So whatever varies regardless of the value adds nothing.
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
    totals = csr_array((np.ones(len(cells)), (cells, np.arange(len(cells))))) @ table
    sizes, products = np.bincount(cells), (totals @ totals.T)
    alike = (products.diagonal() - totals.sum(1)) / (sizes * (sizes - 1)).clip(1)
    distances, weights = [], []
    for step in range(1, values.max() + 1):
        a = np.flatnonzero(cell_prompts[:-step] // BASE == cell_prompts[step:] // BASE)
        a = a[(sizes[a] > 1) & (sizes[a + step] > 1) & (cell_prompts[a] // BASE <= last_prompt)]
        across = products.diagonal(step)[a] / (sizes[a] * sizes[a + step])
        distances += list(alike[a] + alike[a + step] - 2 * across)
        weights += list(np.minimum(sizes[a], sizes[a + step]))
    return float(np.average(distances, weights=weights)) if weights else np.nan


def share_explained(by_prompt: ByPrompt, values: Array, by: Sequence[Array]) -> float:
    """The share of an axis's variance within prompts that some other axes explain together."""
    target = by_prompt.centred(indicators([values]))
    known = by_prompt.centred(indicators(by))
    left = target - known @ np.linalg.lstsq(known, target, rcond=1e-4)[0]
    return float(1 - (left**2).sum() / ((target**2).sum() + 1e-9))


def indicators(axes: Sequence[Array]) -> Array:
    return np.column_stack([np.eye(each.max() + 1, dtype=np.float32)[each] for each in axes])
