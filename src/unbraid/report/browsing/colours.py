"""A colour for each run or model."""

from functools import cache
from itertools import product

import numpy as np

from unbraid.analysis.estimates import Array

# Five of Okabe and Ito's colours, which can be told apart with any colour vision.
FIRST = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"]
LIGHTNESS, LEAST_CHROMA = (0.35, 0.78), 0.06  # so that a thin line shows on white, and is not grey
# From linear sRGB to Ottosson's Oklab, in which a distance is a perceived difference.
TO_CONES = [[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]]
TO_OKLAB = [[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]


@cache
def distinct_colours(count: int) -> list[str]:
    """Return colours of which each is as unlike all the earlier ones as possible."""
    grid = ["#" + bytes(each).hex() for each in product(range(0, 256, 17), repeat=3)]
    places, chosen = in_oklab(grid), FIRST[:count]
    is_fit = (places[:, 0] > LIGHTNESS[0]) & (places[:, 0] < LIGHTNESS[1])
    is_fit &= np.hypot(places[:, 1], places[:, 2]) > LEAST_CHROMA
    while len(chosen) < count:
        nearest = np.linalg.norm(places[:, None] - in_oklab(chosen), axis=2).min(1)
        chosen.append(grid[(nearest * is_fit).argmax()])
    return chosen


def in_oklab(colours: list[str]) -> Array:
    rgb = np.array([list(bytes.fromhex(each[1:])) for each in colours]) / 255
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    return np.asarray(np.cbrt(linear @ np.transpose(TO_CONES)) @ np.transpose(TO_OKLAB))
