"""Score what a method marked against labels that it never saw.

A method's answer is a Boolean matrix of *marks*, with a row for each item and a column for each
value, topic or part. The score is the phi coefficient: one is perfect, and zero is chance.
"""

import zlib
from collections.abc import Iterable

import numpy as np

BUDGET = 24


def halves(prompts: Iterable[str]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the items to choose on and the items to score on, both ways round.

    A checksum of the prompt decides, so a prompt's items stay together in any order of rows.
    """
    is_odd = np.array([zlib.crc32(prompt.encode()) & 1 for prompt in prompts], dtype=bool)
    if is_odd.all() or not is_odd.any():
        raise ValueError("The table has too few prompts to be scored on two halves of them.")
    return [(~is_odd, is_odd), (is_odd, ~is_odd)]


def phi(marks: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Return each column's phi with the label. It is zero where either of them never varies."""
    total, labelled = float(len(label)), float(label.sum())
    marked, both = marks.sum(axis=0, dtype=float), marks[label].sum(axis=0, dtype=float)
    spread = np.sqrt(marked * (total - marked) * labelled * (total - labelled))
    excess = total * both - marked * labelled
    return np.divide(excess, spread, out=np.zeros_like(spread), where=spread > 0)


def score(
    marks: np.ndarray, labels: dict[str, np.ndarray], prompts: Iterable[str]
) -> dict[str, float]:
    """For each label, choose the closest column on one half and return its phi on the other.

    A column may stand for a label's absence. The result is the mean of both ways round.
    """
    if not marks.shape[1]:
        return dict.fromkeys(labels, 0.0)
    results: dict[str, list[float]] = {name: [] for name in labels}
    for choosing, scoring in halves(prompts):
        for name, label in labels.items():
            closeness = phi(marks[choosing], label[choosing])
            column = np.argmax(np.abs(closeness))
            held_out = phi(marks[scoring], label[scoring])[column]
            results[name].append(held_out * np.sign(closeness[column]))
    return {name: float(np.mean(both_ways)) for name, both_ways in results.items()}
