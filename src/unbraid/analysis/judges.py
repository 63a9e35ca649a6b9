"""Who says whether a steered response has the value asked for. Training saw neither."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from unbraid.analysis.axis_metrics import truths
from unbraid.analysis.labellers import Choices
from unbraid.axes.features import Array
from unbraid.defaults import OPENING_TOKENS

# Of the way from chance to certainty, that a true choice must tell an axis to stand for it.
LEAST_AGREEMENT = 0.5
CLASSIFIER = "classifier"


@dataclass(frozen=True)
class Judgement:
    judge: str
    classes: Array  # [responses, classes]: those that each is of, and none if it is invalid
    meaning: Array  # each value's class


def judgements(
    training: pl.DataFrame, rows: pl.DataFrame, sizes: list[int], choices: Choices | None
) -> list[Judgement]:
    """One for each axis: the labels where one stands for it, and else a classifier of tokens.

    Both are fitted on `training`, which has base samples with their `code`.
    """
    pairs = [pair for each in (training, rows) for pair in each.select("prompt", "response").rows()]
    tables, count = truths(pairs, choices) if choices else {}, len(training)
    # Where there are labels, a response that gets none is invalid, whoever judges.
    labelled = np.hstack([*tables.values()] or [np.ones((len(pairs), 1))])[count:]
    found = []
    for values, size in zip(np.unravel_index(training["code"], sizes), sizes, strict=True):
        counts = {name: np.eye(size)[values].T @ each[:count] for name, each in tables.items()}
        agreement = {name: _agreement(each) for name, each in counts.items()}
        if max(agreement.values(), default=0) >= LEAST_AGREEMENT:
            name = max(agreement, key=agreement.__getitem__)
            found.append(Judgement(name, tables[name][count:], counts[name].argmax(1)))
        else:
            told = classify(training["response_ids"], values, rows["response_ids"])
            classes = np.eye(size, dtype=bool)[told] & labelled.any(1, keepdims=True)
            found.append(Judgement(CLASSIFIER, classes, np.arange(size)))
    return found


def classify(known: pl.Series, values: Array, unknown: pl.Series) -> Array:
    """The values of the `unknown` responses' token ids, by a classifier of the `known` ones'."""
    if len(set(values)) == 1:
        return np.full(len(unknown), values[0])
    classifier = make_pipeline(
        TfidfVectorizer(analyzer=_terms, sublinear_tf=True),
        LogisticRegression(C=10, class_weight="balanced", max_iter=1000),
    )
    return np.asarray(classifier.fit(known.to_list(), values).predict(unknown.to_list()))


def _terms(ids: Sequence[int]) -> list[str]:
    """Tokens, pairs of them, and the first few with their places."""
    first = [f"{token} at {place}" for place, token in enumerate(ids[:OPENING_TOKENS])]
    return ["any", *first, *map(str, ids), *map(str, pairwise(ids))]


def _agreement(counts: Array) -> float:
    """How far from chance to certainty a value tells the class, from [values, classes] counts."""
    total, by_chance = counts.sum(), counts.sum(0).max()
    return float((counts.max(1).sum() - by_chance) / max(total - by_chance, 1))
