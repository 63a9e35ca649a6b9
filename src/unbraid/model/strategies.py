"""The translation between a model's z and the names that callers use.

A *strategy* is what a caller asks for: a code's number or name, "best", or values of axes. A *z* is
the tensor that stands for a strategy in one model.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor
from torch.distributions import Distribution

from unbraid.axes.strategies import BEST, NamedAxis, strategy_number
from unbraid.defaults import UNGROUPED
from unbraid.errors import UserError

# The parameters of a distribution over z. Every tensor has a row for each example.
Parameters = dict[str, Tensor]
AxisStrategy = Mapping[Any, Any]  # a value for some axes, such as {"approach": "equation"}


class Strategies(ABC):
    """Translates between a model's z and the groups, axes and strategies that callers name."""

    codes: dict[str, Any]  # for each group, its number of codes or the sizes of its axes
    names: dict[str, list[str | None]]  # for each group, the names of its strategies
    best: dict[str, int]  # for each group, the code that a verifier scored highest

    @abstractmethod
    def read_manifest(self, manifest: dict[str, Any]) -> None:
        """Load what was added to the model's folder after training, such as names."""

    @abstractmethod
    def distribution(self, parameters: Parameters) -> Distribution:
        """Wrap the parameters of a prior or a posterior in a torch distribution."""

    @abstractmethod
    def columns(self, z: Tensor) -> dict[str, Any]:
        """Return the table cells that record one z."""

    @abstractmethod
    def describe(self, z: Tensor) -> Any:
        """Return one z in a form that a caller can ask for again."""

    @abstractmethod
    def export_points(
        self, group: str, strategies: Sequence[Any] | None
    ) -> list[tuple[Any, Tensor]]:
        """Return each strategy to export as its description, and one z that suits every prompt."""

    def axes_of(self, index: int) -> list[NamedAxis]:
        """Return the axes of the group with this index."""
        raise UserError("A Gaussian model has no axes. Train the variant `guided`.")

    def values_of(self, z: Tensor) -> dict[int, int]:
        """Return the value that z has on each axis that it sets, by the axis's index."""
        return {}

    def conditioned(self, prior: Parameters, strategy: AxisStrategy) -> Parameters:
        """Condition the prior on some axes having the given values."""
        raise UserError("A Gaussian model has no axes. Give its strategy as a number.")

    def marginal(self, parameters: Parameters, axis: Any) -> Distribution:
        """Return the distribution over the values of one axis."""
        raise UserError("A Gaussian model has no axes. Leave out `axis`.")

    def as_strategy(self, z: Any, prompts: int) -> Any:
        """Turn a caller's own z into a strategy, or a list of them. A code already is one."""
        return z

    def groups(self) -> list[str]:
        return list(self.names)

    def axis_names(self) -> dict[str, dict[str, list[str | None]]]:
        """Return each group's axes, with the names of their values."""
        return {
            group: {axis["name"]: list(axis["values"]) for axis in self.axes_of(index)}
            for index, group in enumerate(self.codes)
        }

    def group_index(self, group: str) -> int:
        """Return a group's index. A model that was fitted without groups has only the index 0."""
        return list(self.codes).index(group) if self.codes and UNGROUPED not in self.codes else 0

    def code_of(self, strategy: Any, index: int) -> int:
        """Return the code that a number, a name or "best" means in the group with this index."""
        group = list(self.codes)[index]
        if not isinstance(strategy, str) or strategy != BEST or BEST in self.names[group]:
            return strategy_number(strategy, self.names[group], f"the group {group!r}")
        if group not in self.best:
            raise UserError("No strategy is known to be best. Give the run a verifier.")
        return self.best[group]


def rows_of(parameters: Parameters) -> list[Parameters]:
    """Split a batch of distributions into batches of one row."""
    rows = zip(*(values.split(1) for values in parameters.values()), strict=True)
    return [dict(zip(parameters, row, strict=True)) for row in rows]
