"""Recognises responses that a limit on tokens cut off, in a table that does not mark them."""

import numpy as np

from unbraid.analysis.changes.rollouts import Rollouts
from unbraid.axes.features import Array

NEAR = 0.2  # one limit in tokens gives numbers of words that are within this share of their median
FEWEST_AT_A_LIMIT, FEWEST_WORDS = 5, 5
LEAST_NEAR, MOST_OPEN_ELSEWHERE = 2 / 3, 1 / 3


def seem_cut_off(rollouts: Rollouts, window: Array) -> Array:
    """Flags the responses that stop in mid-sentence, at one length that is their window's greatest.

    `window` is each response's window of levels. Nothing is flagged in a table whose other
    responses often end without punctuation too.
    """
    flags = np.zeros(len(rollouts), bool)
    for number in np.unique(window[rollouts.ends_open]):
        is_open = (window == number) & rollouts.ends_open
        limit = np.median(rollouts.words[is_open])
        is_near = is_open & (np.abs(rollouts.words - limit) <= NEAR * limit)
        is_enough = is_near.sum() >= max(FEWEST_AT_A_LIMIT, LEAST_NEAR * is_open.sum())
        is_greatest = limit * (1 + NEAR) >= np.median(rollouts.words[window == number])
        if is_enough and is_greatest and limit >= FEWEST_WORDS:
            flags |= is_near
    others = rollouts.ends_open[~flags]
    return flags & bool(others.sum() < MOST_OPEN_ELSEWHERE * len(others))
