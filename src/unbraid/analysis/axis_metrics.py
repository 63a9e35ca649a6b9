"""How well an axis, or any other partition, agrees with a true choice."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from unbraid.analysis.bootstrap import Bootstrap, Estimate
from unbraid.analysis.labellers import Labelling, own_labeller
from unbraid.research.benchmark.traces import choices_in

Array = NDArray[Any]


def truths(pairs: Sequence[tuple[str, str]], labelling: Labelling) -> dict[str, Array]:
    """For each true choice, [responses, values]: what each response is, and nothing if invalid.

    Each name that a user's labeller gives is a choice, between having it and not.
    """
    choices: list[Mapping[str, set[Any]]]
    if labelling["labeller"]:
        labels = [own_labeller(labelling["labeller"])(*pair) for pair in pairs]
        names = sorted({name for label in labels for name in label})
        choices = [{name: {name in label} for name in names if label} for label in labels]
    else:
        choices = [
            choices_in(*pair, labelling["separators"], labelling["buried"]) for pair in pairs
        ]
    tables = {}
    for name in {name: None for each in choices for name in each}:
        values = sorted({value for each in choices for value in each.get(name, ())})
        if len(values) > 1:
            tables[name] = np.array([[v in each.get(name, ()) for v in values] for each in choices])
    return tables


def hits(codes: Array, truth: Array, is_fitted: Array, one_to_one: bool) -> Array:
    """Whether each code's true value, as the fitted rows have it, is the response's."""
    counts = np.eye(codes.max() + 1)[codes[is_fitted]].T @ truth[is_fitted]
    meaning = counts.argmax(1)
    if one_to_one:
        meaning = np.full(len(counts), -1)
        matched, values = linear_sum_assignment(counts, maximize=True)
        meaning[matched] = values
    return np.asarray((meaning[codes] >= 0) & truth[np.arange(len(codes)), meaning[codes]])


def best_match(
    partitions: Sequence[Array],
    truth: Array,
    is_fitted: Array,
    prompts: Array,
    bootstrap: Bootstrap,
) -> tuple[int, dict[str, Estimate]]:
    """The partition that suits the fitted rows best, and its metrics on the valid others."""
    scores = [hits(each, truth, is_fitted, False)[is_fitted].mean() for each in partitions]
    best, is_scored = int(np.argmax(scores)), ~is_fitted & truth.any(1)
    metrics = {}
    for name, one_to_one in {"accuracy": True, "purity": False}.items():
        right = hits(partitions[best], truth, is_fitted, one_to_one)[is_scored]
        metrics[name] = bootstrap.mean(right.tolist(), prompts[is_scored])
    return best, metrics
