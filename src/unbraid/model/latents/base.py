"""The base class of trained latents: a prior, a posterior, loss terms, storage and evaluation."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import torch
from peft import PeftModel
from torch import Tensor, nn
from transformers import PreTrainedModel

from unbraid.model.backbone.batches import Batch, Example
from unbraid.model.strategies import Parameters, Strategies
from unbraid.model.training.guidance import Tilt
from unbraid.model.training.objective import Step, Terms
from unbraid.settings.schema import Training

# For each group, its number of codes or, for a product, the sizes of its axes.
Codes = Mapping[str, Any]


class Network(Protocol):
    """The forward passes that a latent asks of its `Factorization`, which documents them."""

    def router_input(self, batch: Batch) -> Tensor: ...
    def predicting_states(self, batch: Batch, z: Tensor) -> Tensor: ...
    def router_input_and_states(self, batch: Batch, z: Tensor) -> tuple[Tensor, Tensor]: ...
    def token_losses(self, batch: Batch, z: Tensor) -> Tensor: ...
    def reconstruction(
        self, batch: Batch, states: Tensor, step: Step, tilt: Tilt | None = None
    ) -> Tensor: ...


class Latent(nn.Module, Strategies):
    """A z that is trained together with an adapter.

    `width` is the size of the conditioner's vector, and `codes` comes from the first assignment of
    samples to codes.
    """

    def __init__(self, base: PreTrainedModel, width: int, settings: Training, codes: Codes) -> None:
        super().__init__()
        self.settings = settings
        self.state_width: int = base.get_output_embeddings().weight.shape[1]
        self.codes, self.names = {}, {}

    @abstractmethod
    def embed(self, z: Tensor) -> Tensor:
        """Map z to the conditioner's vector, which starts at or near zero."""

    @abstractmethod
    def prior(self, model: Network, batch: Batch) -> Parameters:
        """Compute the parameters of r(z|x)."""

    @abstractmethod
    def posterior(self, model: Network, batch: Batch) -> Parameters:
        """Compute the parameters of q(z|x,y)."""

    @abstractmethod
    def draw(self, prior: Parameters, rows: Sequence[int], rng: torch.Generator) -> Tensor:
        """Draw a z from each of these rows of the prior."""

    @abstractmethod
    def spread(self, prior: Parameters, row: int, count: int, rng: torch.Generator) -> Tensor:
        """Choose `count` z that are likely in one row of the prior, and far apart."""

    @abstractmethod
    def of_strategy(self, prior: Parameters, strategy: Any, group: str | None) -> Tensor:
        """Return the z of a numbered or named strategy, as one row, given a one-row prior."""

    # Training and storage

    @abstractmethod
    def terms(self, model: Network, batch: Batch, noise: Tensor, step: Step) -> Terms:
        """Compute the loss's terms. `noise` has the standard normal draws that decide each row's z.

        If `step.follows_assignments`, a row's assigned code replaces the posterior.
        """

    @abstractmethod
    def heads(self) -> dict[str, tuple[nn.Module | nn.Parameter, float]]:
        """Return all that is learned outside adapters, with learning rates, by stored name."""

    def adapters(self) -> dict[str, PeftModel]:
        """Return any adapters besides the generator's, by the names of their folders."""
        return {}

    def switch_off_if_constant(self) -> bool:
        """If z has only one value, make it leave the base model unchanged, and return True."""
        return False

    def refit_router(self, model: Network, examples: Sequence[Example], most: int) -> None:
        """Fit the router again after training, with at most `most` tokens in a pass."""

    def has_collapsed(self, kl: Sequence[float], handover: int) -> bool:
        """Tell from each step's KL whether to restore the weights of the step `handover`."""
        return False

    # Evaluation

    @abstractmethod
    def score(
        self, model: Network, batch: Batch, draws: int, longest: int, rng: torch.Generator
    ) -> dict[str, Tensor]:
        """Compute the columns of the inferences table. No response exceeds `longest` tokens."""

    def snapshot(self, model: Network, batch: Batch, rng: torch.Generator) -> dict[str, Tensor]:
        """Compute the columns that a snapshot's plot of the latent space needs, if any."""
        return {}

    @abstractmethod
    def centres(self, prior: Parameters, rng: torch.Generator) -> Tensor:
        """Return a few representative z for a prior whose rows are all of one group."""


def zero_linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer
