"""Exact steering: draw from the base model, and accept with the reader's probability."""

import random
from collections.abc import Iterable


def first_accepted(chances: Iterable[float], rng: random.Random) -> tuple[int, int, bool]:
    """Accept each draw with its chance, and stop at the first that is accepted.

    Returns its index, the number of draws made, and True. If none is accepted, returns the index of
    the one with the highest chance, the number of draws, and False.
    """
    seen = []
    for place, chance in enumerate(chances):
        if rng.random() < chance:
            return place, place + 1, True
        seen.append(chance)
    return seen.index(max(seen)), len(seen), False
