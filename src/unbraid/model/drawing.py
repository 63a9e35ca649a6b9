"""Exact draws from a discrete distribution, with the randomness supplied by the caller."""

import torch
from torch import Tensor


def pick(probabilities: Tensor, uniforms: Tensor) -> Tensor:
    """Draw an index from each row by inverse transform, in float64 so that rare ones are exact."""
    cumulative = probabilities.double().cumsum(-1)
    targets = uniforms.to(cumulative).clamp(max=1 - 1e-15)[:, None] * cumulative[:, -1:]
    return torch.searchsorted(cumulative, targets, right=True)[:, 0]
