"""Diagonal Gaussians over z, and the head that reads one from a hidden state."""

from typing import TypeAlias

import torch
from torch import Tensor, nn
from torch.distributions import Independent, Normal

LOG_VARIANCE_LIMIT = 8.0
STARTING_LOG_VARIANCE = -3.0
Gaussian: TypeAlias = "Independent[Normal]"


def diagonal_gaussian(mean: Tensor, deviation: Tensor) -> Gaussian:
    return Independent(Normal(mean, deviation, validate_args=False), 1, validate_args=False)


def draw(gaussian: Gaussian, generator: torch.Generator, *draws: int) -> Tensor:
    """Reparameterised samples, [*draws, rows, dimensions]. The noise is the same on any device."""
    noise = torch.randn(*draws, *gaussian.mean.shape, generator=generator)
    z: Tensor = gaussian.mean + gaussian.stddev * noise.to(gaussian.mean)
    return z


class GaussianHead(nn.Module):
    """Starts as the standard normal, whatever it reads."""

    def __init__(self, width: int, dimensions: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, 2 * dimensions)
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def forward(self, states: Tensor) -> Gaussian:
        # Hidden states differ in size from model to model; the learning rate should not.
        mean, log_variance = self.linear(nn.functional.layer_norm(states, states.shape[-1:])).chunk(
            2, -1
        )
        log_variance = log_variance.clamp(-LOG_VARIANCE_LIMIT, LOG_VARIANCE_LIMIT)
        return diagonal_gaussian(mean, (log_variance / 2).exp())


class GaussianLatent(nn.Module):
    """Everything that a factorization learns beside its adapters."""

    def __init__(self, width: int, dimensions: int, embedding_size: Tensor) -> None:
        super().__init__()
        self.router = GaussianHead(width, dimensions)
        self.posterior = GaussianHead(width, dimensions)
        # z says something about the response from the first step, and the generator has only to
        # listen. With a silent posterior too, training starts on a saddle and may never leave.
        nn.init.normal_(self.posterior.linear.weight[:dimensions], std=width**-0.5)
        nn.init.constant_(self.posterior.linear.bias[dimensions:], STARTING_LOG_VARIANCE)
        self.projection = nn.Linear(dimensions, width, bias=False)
        nn.init.zeros_(self.projection.weight)
        # Shifts are in units of a typical embedding, so one learning rate suits many models.
        self.embedding_size = nn.Buffer(embedding_size)

    def shift(self, z: Tensor) -> Tensor:
        shift: Tensor = self.projection(z.to(self.embedding_size)) * self.embedding_size
        return shift
