"""Exact draws from a discrete distribution, with the randomness supplied by the caller."""

import torch
from torch import Tensor


def pick(probabilities: Tensor, uniforms: Tensor) -> Tensor:
    """Invert each row's distribution function, in float64 for the sake of rare outcomes."""
    cumulative = probabilities.double().cumsum(-1)
    targets = uniforms.to(cumulative).clamp(max=1 - 1e-15)[:, None] * cumulative[:, -1:]
    return torch.searchsorted(cumulative, targets, right=True)[:, 0]
