"""Ways to turn a peer's activations into yes or no. None of them sees a label."""

from collections.abc import Iterator

import numpy as np


def under_each_rule(variant: str, activations: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the marks that each rule makes of non-negative activations, with a name for them."""
    is_active = activations > 0
    is_strongest = activations == activations.max(axis=1, keepdims=True)
    yield f"{variant}; any activation", is_active
    yield f"{variant}; strongest", is_active & is_strongest
    yield f"{variant}; Otsu", activations > [otsu_threshold(each) for each in activations.T]


def otsu_threshold(values: np.ndarray) -> float:
    """Return the top of the lower group, of the two groups with the least variance within them."""
    ordered = np.sort(values).astype(float)
    below = np.arange(1, len(ordered))
    shortfall = np.cumsum(ordered - ordered.mean())[:-1]
    return float(ordered[np.argmax(shortfall**2 / (below * below[::-1]))])
