"""The published latent: a diagonal Gaussian, whose posterior is a second adapter."""

from typing import TypeAlias

import torch
from peft import PeftModel
from torch import Tensor, nn
from torch.distributions import Independent, Normal
from transformers import PreTrainedModel

from unbraid.model.adapters import unwrap, with_adapter
from unbraid.model.batches import Batch
from unbraid.model.factorization import Factorization, normalised, zero_linear
from unbraid.model.passes import read
from unbraid.tables import Row

LOG_VARIANCE_LIMIT = 8.0
STARTING_LOG_VARIANCE = -4.0
STARTING_SPREAD = 2.0  # of the posterior's means
Gaussian: TypeAlias = "Independent[Normal]"


class GaussianFactorization(Factorization):
    def __init__(
        self,
        base: PreTrainedModel,
        dimensions: int,
        lora_rank: int,
        lora_alpha: int,
        hidden: int = 0,
    ) -> None:
        super().__init__(base, lora_rank, lora_alpha)
        self.dimensions = dimensions
        self.reader = with_adapter(base, lora_rank, lora_alpha)
        self.router = zero_linear(self.width, 2 * dimensions)
        self.posterior = zero_linear(self.width, 2 * dimensions)
        # z says something about the response from the first step, and the generator has only to
        # listen. With a silent posterior too, training starts on a saddle and may never leave.
        nn.init.normal_(self.posterior.weight[:dimensions], std=STARTING_SPREAD * self.width**-0.5)
        nn.init.constant_(self.posterior.bias[dimensions:], STARTING_LOG_VARIANCE)
        self.latent = zero_linear(dimensions, self.width, bias=False)
        # Strategies are discrete, and a linear map alone blends them between their islands.
        self.bend = (
            nn.Sequential(
                nn.Linear(dimensions, hidden), nn.GELU(), zero_linear(hidden, self.width, False)
            )
            if hidden
            else None
        )
        self.to(base.device).eval()

    def route(self, batch: Batch, states: Tensor | None = None) -> Gaussian:
        """r(z|x). `states` is the router's input, where it is at hand."""
        return _from_head(self.router(self.router_input(batch) if states is None else states))

    def infer(self, batch: Batch) -> Gaussian:
        """q(z|x,y), from the mean hidden state over the response."""
        reading = read(unwrap(self.reader), batch.ids, batch.lengths)
        states = reading.sums(reading.states, batch.response_shares[:, : reading.place.shape[1]])
        return _from_head(self.posterior(normalised(states)))

    def unit_shift(self, z: Tensor) -> Tensor:
        shift: Tensor = self.latent(z)
        return shift if self.bend is None else shift + self.bend(z)

    def columns(self, z: Tensor) -> Row:
        return {"z": z.tolist()}

    def adapters(self) -> dict[str, PeftModel]:
        return super().adapters() | {"posterior": self.reader}


def diagonal_gaussian(mean: Tensor, deviation: Tensor | float) -> Gaussian:
    return Independent(Normal(mean, deviation, validate_args=False), 1, validate_args=False)


def draw(gaussian: Gaussian, generator: torch.Generator, *draws: int) -> Tensor:
    """Reparameterised samples, [*draws, rows, dimensions]. The noise is the same on any device."""
    noise = torch.randn(*draws, *gaussian.mean.shape, generator=generator)
    z: Tensor = gaussian.mean + gaussian.stddev * noise.to(gaussian.mean)
    return z


def _from_head(output: Tensor) -> Gaussian:
    mean, log_variance = output.chunk(2, -1)
    log_variance = log_variance.clamp(-LOG_VARIANCE_LIMIT, LOG_VARIANCE_LIMIT)
    return diagonal_gaussian(mean, (log_variance / 2).exp())
