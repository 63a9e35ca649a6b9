"""The guided generator's z: a value on some of a group's axes, with the others left open."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Categorical

from unbraid.axes.strategies import NamedAxis, axis_index, by_names, fixed_values
from unbraid.model.guiding.guide import OPEN, Asked
from unbraid.model.strategies import AxisStrategy, Parameters, Strategies


class AxisValues(Strategies):
    """A z is [the group's index, then a value or OPEN for each axis].

    `sizes` has the number of values of each group's axes. The first `leading` axes of a group are
    the ones that a run evaluates. A *code* numbers one value of one axis, counting through the axes
    in order. Parameters hold `groups`, [rows], and `chances`, [rows, axes, values].
    """

    def __init__(self, sizes: Mapping[str, Sequence[int]], leading: Mapping[str, int]) -> None:
        self.codes, self.leading = {group: list(own) for group, own in sizes.items()}, leading
        self.most_axes = max(1, *map(len, sizes.values()))
        # The head's axes are all groups' axes, concatenated.
        self._first_axes = [0, *accumulate(map(len, sizes.values()))]
        unnamed = {
            group: [
                NamedAxis(number=index, name=f"axis {index}", values=[None] * size)
                for index, size in enumerate(own[: leading[group]])
            ]
            for group, own in sizes.items()
        }
        self.read_manifest({"axes": unnamed})

    def read_manifest(self, manifest: dict[str, Any]) -> None:
        """Load the axes' names. Without names, only the leading axes are offered, by index."""
        if "axes" in manifest:
            self._axes: dict[str, list[NamedAxis]] = manifest["axes"]
        self.best = manifest.get("best", {})
        self.names = {group: _names_of_codes(axes) for group, axes in self._axes.items()}

    def axes_of(self, index: int) -> list[NamedAxis]:
        return self._axes[list(self.codes)[index]]

    def head_index(self, groups: Tensor | int, axes: Tensor | int) -> Tensor:
        """Map (group, axis) indices to indices among the head's axes. The two are broadcast."""
        firsts = torch.tensor(self._first_axes, device=torch.as_tensor(groups).device)
        return firsts[groups] + axes

    def distribution(self, parameters: Parameters) -> Categorical:
        """Return the distribution over codes: an axis chosen uniformly, and then its value."""
        groups = parameters["groups"].tolist()
        rows = [
            torch.stack([chances[pair] for pair in self._pairs(index)] or [torch.tensor(1.0)])
            for index, chances in zip(groups, parameters["chances"], strict=True)
        ]
        return Categorical(torch.nn.utils.rnn.pad_sequence(rows, batch_first=True))

    def marginal(self, parameters: Parameters, axis: Any) -> Categorical:
        rows, groups = [], parameters["groups"].tolist()
        for group, chances in zip(groups, parameters["chances"], strict=True):
            index = axis_index(axis, axes := self.axes_of(group))
            rows.append(chances[index, : len(axes[index]["values"])])
        return Categorical(torch.nn.utils.rnn.pad_sequence(rows, batch_first=True))

    def conditioned(self, prior: Parameters, strategy: AxisStrategy) -> Parameters:
        """Fix some axes' values. The router treats axes as independent, so no other changes."""
        chances = prior["chances"].clone()
        for row, group in enumerate(prior["groups"].tolist()):
            for axis, value in fixed_values(strategy, self.axes_of(group)).items():
                chances[row, axis] = torch.eye(chances.shape[2])[value]
        return prior | {"chances": chances}

    def z_of(self, strategy: Any, index: int) -> Tensor:
        """Return a strategy's z in the group with this index. Axes that it omits stay OPEN."""
        if isinstance(strategy, Mapping | None):
            asked = fixed_values(strategy or {}, self.axes_of(index))
        else:
            code = self.code_of(strategy, index)
            asked = dict(self._pairs(index)[code : code + 1])
        return torch.tensor([index, *(asked.get(axis, OPEN) for axis in range(self.most_axes))])

    def asked(self, z: Tensor, defaults: Tensor, strengths: Tensor | None) -> Asked:
        """Say what each z asks of the head, at its strength or else at its axes' `defaults`."""
        # Each request's set axes are sorted first, so that only a few columns need computing.
        is_open, indices = (z[:, 1:] == OPEN).int().sort(stable=True)
        indices = indices[:, : max(1, int((1 - is_open).sum(1).max()))]
        values = z[:, 1:].gather(1, indices)
        axes = self.head_index(z[:, :1], indices) * (values != OPEN)
        own = defaults[axes]
        return Asked(axes, values, own if strengths is None else strengths[:, None].expand_as(own))

    def values_of(self, z: Tensor) -> dict[int, int]:
        return {axis: value for axis, value in enumerate(z[1:].tolist()) if value != OPEN}

    def describe(self, z: Tensor) -> Any:
        return by_names(self.values_of(z), self.axes_of(int(z[0])))

    def columns(self, z: Tensor) -> dict[str, Any]:
        asked = list(self.values_of(z).items())
        return {"code": self._pairs(int(z[0])).index(asked[0]) if len(asked) == 1 else None}

    def export_points(
        self, group: str, strategies: Sequence[Any] | None
    ) -> list[tuple[Any, Tensor]]:
        """Default to the leading axes' values alone, since distilling is slow."""
        index = self.group_index(group)
        leading = [pair for pair in self._pairs(index) if pair[0] < self.leading[group]]
        points = [self.z_of(strategy, index) for strategy in strategies or range(len(leading))]
        return [(self.describe(z), z) for z in points]

    def _pairs(self, index: int) -> list[tuple[int, int]]:
        """List the (axis, value) of each code in a group."""
        axes = enumerate(self.axes_of(index))
        return [(axis, value) for axis, own in axes for value in range(len(own["values"]))]


def _names_of_codes(axes: Sequence[NamedAxis]) -> list[str | None]:
    """Name each code by its value, or as AXIS=VALUE where several axes have that name.

    A group without axes has one code, with no name.
    """
    pairs = [(axis["name"], value) for axis in axes for value in axis["values"]]
    counts = Counter(value for _, value in pairs)
    return [
        f"{axis}={value}" if value and counts[value] > 1 else value for axis, value in pairs
    ] or [None]
