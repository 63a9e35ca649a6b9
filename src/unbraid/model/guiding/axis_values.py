"""The guided generator's z: a value on some of a group's axes, with the others left open."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Categorical

from unbraid.axes.strategies import (
    BEST,
    NamedAxis,
    by_names,
    fixed_values,
    place_of_axis,
    strategy_number,
)
from unbraid.errors import UserError
from unbraid.model.generator import Parameters, Strategies
from unbraid.reading.groups import UNGROUPED
from unbraid.storage.tables import Row

OPEN = -1
# `explore` passes over a value that the router gives less than this on the prompt.
LEAST_SHARE = 0.01


class AxisValues(Strategies):
    """A z is the group's place, and then a value or OPEN for each axis.

    `sizes` has each group's axes' numbers of values. The first `leading` of them are those that
    the run sets beside their rivals. A *code* numbers one value of one axis, axis after axis.
    Parameters hold the `groups`, the `asked` values, and the `chances` as [rows, axes, values].
    """

    def __init__(self, sizes: Mapping[str, Sequence[int]], leading: Mapping[str, int]) -> None:
        self.codes, self._leading = {group: list(own) for group, own in sizes.items()}, leading
        self.most_axes = max(1, *map(len, sizes.values()))
        # The head has all groups' axes in a row.
        self._first_axes = [0, *accumulate(map(len, sizes.values()))]
        unnamed = {
            group: [
                NamedAxis(number=place, name=f"axis {place}", values=[None] * size)
                for place, size in enumerate(own[: leading[group]])
            ]
            for group, own in sizes.items()
        }
        self.read_manifest({"axes": unnamed})

    def read_manifest(self, manifest: Row) -> None:
        """Until a model's folder is finished, it offers only the leading axes, by their places."""
        if "axes" in manifest:
            self._axes: dict[str, list[NamedAxis]] = manifest["axes"]
        self._best: dict[str, int] = manifest.get("best", {})
        self.names = {group: _names_of_codes(axes) for group, axes in self._axes.items()}

    def axes_of(self, place: int) -> list[NamedAxis]:
        return self._axes[list(self.codes)[place]]

    def place_of(self, group: str) -> int:
        return 0 if UNGROUPED in self.codes else list(self.codes).index(group)

    def in_head(self, groups: Tensor | int, axes: Tensor | int) -> Tensor:
        """The places among all the head's axes of these groups' axes. The two are broadcast."""
        firsts = torch.tensor(self._first_axes, device=torch.as_tensor(groups).device)
        return firsts[groups] + axes

    def check_group(self, group: str) -> None:
        if group not in self.codes:
            raise UserError(f"There is no group {group!r}. Choose from {list(self.codes)}.")

    def distribution(self, parameters: Parameters) -> Categorical:
        """Over the codes: an axis is taken at random, and then its value."""
        rows = [
            torch.stack([chances[pair] for pair in self._pairs(place)] or [torch.tensor(1.0)])
            for place, chances in zip(
                parameters["groups"].tolist(), parameters["chances"], strict=True
            )
        ]
        return Categorical(torch.nn.utils.rnn.pad_sequence(rows, batch_first=True))

    def marginal(self, parameters: Parameters, axis: Any) -> Categorical:
        rows = []
        for group, chances in zip(
            parameters["groups"].tolist(), parameters["chances"], strict=True
        ):
            place = place_of_axis(axis, axes := self.axes_of(group))
            rows.append(chances[place, : len(axes[place]["values"])])
        return Categorical(torch.nn.utils.rnn.pad_sequence(rows, batch_first=True))

    def fixing(self, prior: Parameters, strategy: Mapping[Any, Any]) -> Parameters:
        """The router takes each axis alone, so the other axes' chances stay as they are."""
        asked, chances = prior["asked"].clone(), prior["chances"].clone()
        for row, group in enumerate(prior["groups"].tolist()):
            for axis, value in fixed_values(strategy, self.axes_of(group)).items():
                asked[row, axis], chances[row, axis] = value, torch.eye(chances.shape[2])[value]
        return prior | {"asked": asked, "chances": chances}

    def draw(self, prior: Parameters, rows: Sequence[int], rng: torch.Generator) -> Tensor:
        """Open axes stay open: the base model then decides them, exactly as it would alone."""
        return torch.cat([prior["groups"][:, None], prior["asked"]], 1)[list(rows)]

    def spread(self, prior: Parameters, row: int, count: int, rng: torch.Generator) -> Tensor:
        """Take each value of the first axis, and then the other leading axes' less likely values.

        An axis's likeliest value is much like no steering, so it is asked for only once.
        """
        (held,), order = self.draw(prior, [row], rng), list[Tensor]()
        for axis in range(self._leading[list(self.codes)[int(held[0])]]):
            shares, values = prior["chances"][row, axis].sort(descending=True)
            if len(likely := values[shares >= LEAST_SHARE]) > 1:
                order += [self._with(held, axis, value) for value in likely[bool(order) :].tolist()]
        return torch.stack(order or [held]).repeat(count, 1)[:count]

    def of_strategy(self, prior: Parameters, strategy: Any, group: str | None) -> Tensor:
        found = []
        for place in prior["groups"].tolist():
            name, z = list(self.codes)[place], self._open(place)
            if isinstance(strategy, str) and strategy == BEST and BEST not in self.names[name]:
                if name not in self._best:
                    raise UserError("No strategy is known to be best. Give the run a verifier.")
                code = self._best[name]
            else:
                code = strategy_number(strategy, self.names[name], f"the group {name!r}")
            found.append(self._with(z, *pairs[code]) if (pairs := self._pairs(place)) else z)
        return torch.stack(found)

    def given(self, prior: Parameters, z: Any) -> Tensor:
        """A caller's z is a code."""
        return self.of_strategy(prior, z.tolist() if isinstance(z, Tensor) else z, None)

    def described(self, z: Tensor) -> Any:
        return by_names(_asked_in(z), self.axes_of(int(z[0])))

    def columns(self, z: Tensor) -> Row:
        asked = list(_asked_in(z).items())
        return {"code": self._pairs(int(z[0])).index(asked[0]) if len(asked) == 1 else None}

    def fixed_points(
        self, group: str, strategies: Sequence[Any] | None
    ) -> list[tuple[Any, Tensor]]:
        """By default they are the leading axes' values, since each takes long to distil."""
        place = self.place_of(group)
        leading = [pair for pair in self._pairs(place) if pair[0] < self._leading[group]]
        points = []
        for strategy in strategies or range(len(leading)):
            z = self._open(place)
            if isinstance(strategy, Mapping):
                for pair in fixed_values(strategy, self.axes_of(place)).items():
                    z = self._with(z, *pair)
            else:
                (z,) = self.of_strategy({"groups": z[:1]}, strategy, group)
            points.append((self.described(z), z))
        return points

    def _pairs(self, place: int) -> list[tuple[int, int]]:
        """Each code's axis and value."""
        axes = enumerate(self.axes_of(place))
        return [(axis, value) for axis, own in axes for value in range(len(own["values"]))]

    def _open(self, place: int) -> Tensor:
        return torch.tensor([place, *[OPEN] * self.most_axes])

    def _with(self, z: Tensor, axis: int, value: int) -> Tensor:
        return z.index_fill(0, torch.tensor(1 + axis), value)


def _asked_in(z: Tensor) -> dict[int, int]:
    return {axis: value for axis, value in enumerate(z[1:].tolist()) if value != OPEN}


def _names_of_codes(axes: Sequence[NamedAxis]) -> list[str | None]:
    """Name each code by its value, or as AXIS=VALUE where several axes have that name.

    A group without axes has one code, with no name.
    """
    pairs = [(axis["name"], value) for axis in axes for value in axis["values"]]
    counts = Counter(value for _, value in pairs)
    return [
        f"{axis}={value}" if value and counts[value] > 1 else value for axis, value in pairs
    ] or [None]
