"""Exact steering: draw from the base model, and accept with the reader's probability."""

import random
from collections.abc import Iterable


def first_accepted(chances: Iterable[float], rng: random.Random) -> tuple[int, int, bool]:
    """Which draw to take, how many were made, and whether it was accepted.

    If none was, it is the one that came nearest.
    """
    seen = []
    for place, chance in enumerate(chances):
        if rng.random() < chance:
            return place, place + 1, True
        seen.append(chance)
    return seen.index(max(seen)), len(seen), False
