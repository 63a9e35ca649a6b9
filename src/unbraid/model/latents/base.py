"""What z is: its prior, its posterior, its loss terms, its storage and where it is evaluated."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from peft import PeftModel
from torch import Tensor, nn
from torch.distributions import Distribution
from transformers import PreTrainedModel

from unbraid.axes.strategies import NamedAxis
from unbraid.errors import UserError
from unbraid.model.backbone.batches import Batch, Example
from unbraid.model.training.objective import Step, Terms
from unbraid.settings.schema import Training
from unbraid.storage.tables import Row

if TYPE_CHECKING:
    from unbraid.model.factorization import Factorization

# Of a distribution over z: tensors with a row for each example, so that batches can be joined.
Parameters = dict[str, Tensor]
# For each group, its number of codes or, for a product, the sizes of its axes.
Codes = Mapping[str, Any]


class Latent(nn.Module, ABC):
    """A z is a tensor. `codes` are those of the first assignment.

    `width` is that of the vector which the conditioner wants.
    """

    def __init__(self, base: PreTrainedModel, width: int, settings: Training, codes: Codes) -> None:
        super().__init__()
        self.settings = settings
        self.state_width: int = base.get_output_embeddings().weight.shape[1]
        self.codes: dict[str, Any] = {}  # those that it keeps, which its folder records
        self.names: dict[str, list[str | None]] = {}  # of each group's strategies

    @abstractmethod
    def embed(self, z: Tensor) -> Tensor:
        """The vector for the conditioner. It starts at or near zero."""

    @abstractmethod
    def prior(self, model: Factorization, batch: Batch) -> Parameters:
        """r(z|x)."""

    @abstractmethod
    def posterior(self, model: Factorization, batch: Batch) -> Parameters:
        """q(z|x,y)."""

    @abstractmethod
    def distribution(self, parameters: Parameters) -> Distribution:
        """Either of those, as users get it."""

    # Training and storage

    @abstractmethod
    def terms(self, model: Factorization, batch: Batch, noise: Tensor, step: Step) -> Terms:
        """`noise` is the standard normal draw behind each row's z.

        While the step follows assignments, a row's code stands in for the posterior.
        """

    @abstractmethod
    def heads(self) -> dict[str, tuple[nn.Module | nn.Parameter, float]]:
        """All that it learns outside adapters, with learning rates. The keys are stored."""

    def adapters(self) -> dict[str, PeftModel]:
        """Any of its own. The keys are stored, as folders."""
        return {}

    @abstractmethod
    def columns(self, z: Tensor) -> Row:
        """One z, as the tables hold it."""

    def read_manifest(self, manifest: Row) -> None:
        """Take what was added to its folder after training, such as names."""

    def switch_off_if_constant(self) -> bool:
        """If z has only one value, let that leave the base model as it is, and say so."""
        return False

    def refit_router(self, model: Factorization, examples: Sequence[Example], most: int) -> None:
        """After training, on assigned samples. `most` tokens go into a pass."""

    def has_collapsed(self, kl: Sequence[float], handover: int) -> bool:
        """From each step's KL: whether the weights that the assignments gave are the better."""
        return False

    # Evaluation

    @abstractmethod
    def score(
        self, model: Factorization, batch: Batch, draws: int, longest: int, rng: torch.Generator
    ) -> dict[str, Tensor]:
        """Columns of the inferences table. No response has over `longest` tokens."""

    def snapshot(
        self, model: Factorization, batch: Batch, rng: torch.Generator
    ) -> dict[str, Tensor]:
        """Columns of the snapshots' inferences, if there is something to draw."""
        return {}

    @abstractmethod
    def draw(self, prior: Parameters, rows: Sequence[int], rng: torch.Generator) -> Tensor:
        """A z from each of these rows."""

    @abstractmethod
    def spread(self, prior: Parameters, row: int, count: int, rng: torch.Generator) -> Tensor:
        """Values that are likely in this row, and far apart."""

    @abstractmethod
    def centres(self, prior: Parameters, rng: torch.Generator) -> Tensor:
        """A few values that stand for all rows, which are of one group."""

    # What callers ask for

    def place_of(self, group: str) -> int:
        """The number by which a batch names this group."""
        return 0

    def check_group(self, group: str) -> None:
        """Refuse a name that means nothing here."""

    @abstractmethod
    def of_strategy(self, prior: Parameters, strategy: Any, group: str | None) -> Tensor:
        """For each row, the z of the strategy with this number or name."""

    @abstractmethod
    def given(self, prior: Parameters, z: Any) -> Tensor:
        """For each row, the caller's own z, checked."""

    def described(self, z: Tensor) -> Any:
        """One z, in a form that the caller can ask for again."""
        return z.tolist()

    def groups(self) -> list[str]:
        return list(self.names)

    def fixed_points(
        self, group: str, strategies: Sequence[Any] | None
    ) -> list[tuple[Any, Tensor]]:
        """Each strategy, by default all, as it is described and as one z for any prompt."""
        raise UserError("This model's latent has no strategies to export.")

    def axes_of(self, place: int) -> list[NamedAxis]:
        """Those of this group, if z is a value on each of some."""
        raise UserError("A Gaussian model has no axes. Train the variant `product`.")

    def fixing(self, prior: Parameters, strategy: Mapping[Any, Any]) -> Parameters:
        """The distribution, given that these axes have these values."""
        raise UserError("A Gaussian model has no axes. Give its strategy as a number.")

    def marginal(self, parameters: Parameters, axis: Any) -> Distribution:
        raise UserError("A Gaussian model has no axes. Leave out `axis`.")


def row_of(parameters: Parameters, row: int) -> Parameters:
    return {name: values[row : row + 1] for name, values in parameters.items()}


def zero_linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer
