"""What callers ask of any latent: its strategies by name, and ways to choose a z."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution

from unbraid.axes.strategies import NamedAxis
from unbraid.errors import UserError
from unbraid.storage.tables import Row

# Of a distribution over z: tensors with a row for each example, so that batches can be joined.
Parameters = dict[str, Tensor]


class Strategies(ABC):
    """A z is a tensor. A `prior` is the router's distribution on some prompts."""

    codes: dict[str, Any]  # for each group, its number of codes or the sizes of its axes
    names: dict[str, list[str | None]]  # of each group's strategies

    @abstractmethod
    def distribution(self, parameters: Parameters) -> Distribution:
        """Wrap prior or posterior parameters as a torch distribution."""

    @abstractmethod
    def columns(self, z: Tensor) -> Row:
        """Give one z as the cells of a table's row."""

    def read_manifest(self, manifest: Row) -> None:  # noqa: B027 (a latent may need nothing)
        """Take what was added to the model's folder after training, such as names."""

    @abstractmethod
    def draw(self, prior: Parameters, rows: Sequence[int], rng: torch.Generator) -> Tensor:
        """Draw a z from each of these rows of the prior."""

    @abstractmethod
    def spread(self, prior: Parameters, row: int, count: int, rng: torch.Generator) -> Tensor:
        """Choose several z that are likely in this row, and far apart."""

    def place_of(self, group: str) -> int:
        """The number by which a batch names this group."""
        return 0

    def check_group(self, group: str) -> None:  # noqa: B027 (without codes, any name will do)
        """Refuse the name of a group that this model does not have."""

    def groups(self) -> list[str]:
        return list(self.names)

    @abstractmethod
    def of_strategy(self, prior: Parameters, strategy: Any, group: str | None) -> Tensor:
        """For each row, the z of the strategy with this number or name."""

    @abstractmethod
    def given(self, prior: Parameters, z: Any) -> Tensor:
        """Check the caller's own z, and repeat it for each row."""

    def described(self, z: Tensor) -> Any:
        """Give one z in a form that the caller can ask for again."""
        return z.tolist()

    def fixed_points(
        self, group: str, strategies: Sequence[Any] | None
    ) -> list[tuple[Any, Tensor]]:
        """For each strategy to export, its description and one z that serves every prompt."""
        raise UserError("This model's latent has no strategies to export.")

    def axes_of(self, place: int) -> list[NamedAxis]:
        """The axes of the group with this number."""
        raise UserError("A Gaussian model has no axes. Train the variant `guided`.")

    def fixing(self, prior: Parameters, strategy: Mapping[Any, Any]) -> Parameters:
        """Condition the prior on these axes having these values."""
        raise UserError("A Gaussian model has no axes. Give its strategy as a number.")

    def marginal(self, parameters: Parameters, axis: Any) -> Distribution:
        """The distribution over the values of one axis."""
        raise UserError("A Gaussian model has no axes. Leave out `axis`.")


def row_of(parameters: Parameters, row: int) -> Parameters:
    return {name: values[row : row + 1] for name, values in parameters.items()}
