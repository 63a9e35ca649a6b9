"""A trained z: its prior, its posterior, its loss terms, its storage and where it is evaluated."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import torch
from peft import PeftModel
from torch import Tensor, nn
from transformers import PreTrainedModel

from unbraid.model.backbone.batches import Batch, Example
from unbraid.model.protocol import Parameters, Strategies
from unbraid.model.training.guidance import Tilt
from unbraid.model.training.objective import Step, Terms
from unbraid.settings.schema import Training

# For each group, its number of codes or, for a product, the sizes of its axes.
Codes = Mapping[str, Any]


class Network(Protocol):
    """The forward passes that a latent asks of its `Factorization`, which documents them."""

    def router_input(self, batch: Batch) -> Tensor: ...
    def predicting_states(self, batch: Batch, z: Tensor) -> Tensor: ...
    def both_roles(self, batch: Batch, z: Tensor) -> tuple[Tensor, Tensor]: ...
    def token_losses(self, batch: Batch, z: Tensor) -> Tensor: ...
    def reconstruction(
        self, batch: Batch, states: Tensor, step: Step, tilt: Tilt | None = None
    ) -> Tensor: ...


class Latent(nn.Module, Strategies):
    """A z that is trained with an adapter. `codes` are those of the first assignment.

    `width` is that of the vector which the conditioner wants.
    """

    def __init__(self, base: PreTrainedModel, width: int, settings: Training, codes: Codes) -> None:
        super().__init__()
        self.settings = settings
        self.state_width: int = base.get_output_embeddings().weight.shape[1]
        self.codes, self.names = {}, {}

    @abstractmethod
    def embed(self, z: Tensor) -> Tensor:
        """The vector for the conditioner. It starts at or near zero."""

    @abstractmethod
    def prior(self, model: Network, batch: Batch) -> Parameters:
        """r(z|x)."""

    @abstractmethod
    def posterior(self, model: Network, batch: Batch) -> Parameters:
        """q(z|x,y)."""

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
        """Compute the loss's terms. `noise` is the standard normal draw behind each row's z.

        While the step follows assignments, a row's code stands in for the posterior.
        """

    @abstractmethod
    def heads(self) -> dict[str, tuple[nn.Module | nn.Parameter, float]]:
        """All that it learns outside adapters, with learning rates. The keys are stored."""

    def adapters(self) -> dict[str, PeftModel]:
        """The adapters that it has beside the generator's, by the names of their folders."""
        return {}

    def switch_off_if_constant(self) -> bool:
        """If z has only one value, let that leave the base model as it is, and say so."""
        return False

    def refit_router(self, model: Network, examples: Sequence[Example], most: int) -> None:
        """Fit the router anew after training, with at most `most` tokens in a pass."""

    def has_collapsed(self, kl: Sequence[float], handover: int) -> bool:
        """Tell from each step's KL whether to go back to the weights from the step `handover`."""
        return False

    # Evaluation

    @abstractmethod
    def score(
        self, model: Network, batch: Batch, draws: int, longest: int, rng: torch.Generator
    ) -> dict[str, Tensor]:
        """Columns of the inferences table. No response has over `longest` tokens."""

    def snapshot(self, model: Network, batch: Batch, rng: torch.Generator) -> dict[str, Tensor]:
        """Columns of the snapshots' inferences, if there is something to draw."""
        return {}

    @abstractmethod
    def centres(self, prior: Parameters, rng: torch.Generator) -> Tensor:
        """A few values that stand for all rows, which are of one group."""


def zero_linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer
