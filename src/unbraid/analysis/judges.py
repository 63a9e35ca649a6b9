"""Who says whether a steered response has the value asked for. Training saw neither."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from unbraid.analysis.axis_metrics import Array, truths
from unbraid.analysis.labellers import Labelling
from unbraid.analysis.telling_apart import token_classifier

# Of the way from chance to certainty, that a true choice must tell an axis to stand for it.
LEAST_AGREEMENT = 0.5
CLASSIFIER = "classifier"


@dataclass(frozen=True)
class Judgement:
    judge: str
    classes: Array  # [responses, classes]: those that each is of, and none if it is invalid
    meaning: Array  # each value's class


def judgements(
    training: pl.DataFrame, rows: pl.DataFrame, sizes: list[int], labelling: Labelling | None
) -> list[Judgement]:
    """One for each axis: the labels where one stands for it, and else a classifier of tokens.

    Both are fitted on `training`, which has base samples with their `code`.
    """
    pairs = [pair for each in (training, rows) for pair in each.select("prompt", "response").rows()]
    tables, count = truths(pairs, labelling) if labelling else {}, len(training)
    found = []
    for values, size in zip(np.unravel_index(training["code"], sizes), sizes, strict=True):
        counts = {name: np.eye(size)[values].T @ each[:count] for name, each in tables.items()}
        agreement = {name: _agreement(each) for name, each in counts.items()}
        if max(agreement.values(), default=0) >= LEAST_AGREEMENT:
            name = max(agreement, key=agreement.__getitem__)
            found.append(Judgement(name, tables[name][count:], counts[name].argmax(1)))
        else:
            told = token_classifier(training.with_columns(code=values))(rows)
            found.append(Judgement(CLASSIFIER, np.eye(size, dtype=bool)[told], np.arange(size)))
    return found


def _agreement(counts: Array) -> float:
    """From [values, classes]."""
    total, by_chance = counts.sum(), counts.sum(0).max()
    return float((counts.max(1).sum() - by_chance) / max(total - by_chance, 1))
