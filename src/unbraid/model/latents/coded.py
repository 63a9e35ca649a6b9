"""What latents with codes share: drawing them, and what callers ask for by name."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, distributions, nn
from transformers import PreTrainedModel

from unbraid.axes.strategies import (
    BEST,
    NamedAxis,
    by_names,
    fixed_values,
    place_of_axis,
    strategy_number,
)
from unbraid.errors import UserError
from unbraid.model.drawing import pick
from unbraid.model.latents.base import Codes, Latent
from unbraid.model.latents.strategies import Parameters
from unbraid.reading.groups import UNGROUPED
from unbraid.settings.axis_names import FLAT_AXIS
from unbraid.settings.schema import Training
from unbraid.storage.tables import Row

# A code is in use on some prompts when the router gives it this share of their responses, or
# a fifth of an even share where there are very many.
MIN_SHARE_IN_USE = 0.01


class CodedLatent(Latent):
    """A z is a pair of integers: the group's place in `codes`, and a code of that group."""

    def __init__(self, base: PreTrainedModel, width: int, settings: Training, codes: Codes) -> None:
        super().__init__(base, width, settings, codes)
        self.codes = dict(codes)
        self.names = {group: [None] * count for group, count in codes.items()}
        counts = torch.tensor(list(codes.values()))
        numbers = torch.arange(int(counts.max()))
        # Whether a group has a code, [groups, codes]; and its values, [groups, codes, axes].
        self.exists = nn.Buffer(numbers < counts[:, None], persistent=False)
        self.values = nn.Buffer(numbers.expand(len(codes), -1)[..., None], persistent=False)
        self._axes: dict[str, list[NamedAxis]] = {}
        self._flat_axis: dict[str, int] = {}  # by group, the number of the axis `code`
        self._best: dict[str, int] = {}

    def distribution(self, parameters: Parameters) -> distributions.Distribution:
        return distributions.Categorical(logits=parameters["logits"])

    def columns(self, z: Tensor) -> Row:
        return {"code": int(z[1])}

    def read_manifest(self, manifest: Row) -> None:
        self.names = self.names | manifest.get("names", {})
        self._axes, self._best = manifest.get("axes", {}), manifest.get("best", {})
        self._flat_axis = manifest.get("flat_axis", {})

    def draw(self, prior: Parameters, rows: Sequence[int], rng: torch.Generator) -> Tensor:
        codes = pick(prior["logits"][list(rows)].exp(), torch.rand(len(rows), generator=rng))
        return pair(prior["groups"][list(rows)], codes)

    def spread(self, prior: Parameters, row: int, count: int, rng: torch.Generator) -> Tensor:
        """Take the codes in use in turn, the likeliest first, and start again when they run out."""
        in_use = self.centres(prior, rng)
        ranked = prior["logits"][row, in_use[:, 1]].exp().argsort(descending=True)
        return in_use[ranked.repeat(count)[:count]]

    def centres(self, prior: Parameters, rng: torch.Generator) -> Tensor:
        shares = prior["logits"].exp().mean(0)
        (codes,) = torch.where(shares >= min(MIN_SHARE_IN_USE, 0.2 / len(shares)))
        return pair(prior["groups"][0].expand_as(codes), codes)

    def place_of(self, group: str) -> int:
        return 0 if UNGROUPED in self.codes else list(self.codes).index(group)

    def check_group(self, group: str) -> None:
        if group not in self.codes:
            raise UserError(f"There is no group {group!r}. Choose from {list(self.codes)}.")

    def of_strategy(self, prior: Parameters, strategy: Any, group: str | None) -> Tensor:
        groups = prior["groups"]
        codes = torch.zeros_like(groups)
        for place in groups.unique().tolist():
            name = list(self.codes)[place]
            owner = f"the group {name!r}"
            if isinstance(strategy, str) and strategy == BEST and BEST not in self.names[name]:
                if name not in self._best:
                    raise UserError("No strategy is known to be best. Give the run a verifier.")
                codes[groups == place] = self._best[name]
            else:
                codes[groups == place] = strategy_number(strategy, self.names[name], owner)
        return pair(groups, codes)

    def given(self, prior: Parameters, z: Any) -> Tensor:
        """A caller's z is a code."""
        return self.of_strategy(prior, z.tolist() if isinstance(z, Tensor) else z, None)

    def described(self, z: Tensor) -> Any:
        place, code = z[:2].tolist()
        if (name := list(self.codes)[place]) not in self._axes:
            return self.names[name][code] or code
        return by_names(self.values_of(z), self._axes[name])

    def axes_of(self, place: int) -> list[NamedAxis]:
        name, sizes = list(self.codes)[place], self.sizes_of(place)
        if name in self._axes:
            return self._axes[name]
        if len(sizes) == 1:
            number = self._flat_axis.get(name, 0)
            return [NamedAxis(number=number, name=FLAT_AXIS, values=self.names[name])]
        return [
            NamedAxis(number=number, name=f"axis {number}", values=[None] * size)
            for number, size in enumerate(sizes)
        ]

    def sizes_of(self, place: int) -> list[int]:
        return [int(self.exists[place].sum())]

    def values_of(self, z: Tensor) -> dict[int, int]:
        place, code = z[:2].tolist()
        return dict(enumerate(self.values[place, code, : len(self.axes_of(place))].tolist()))

    def agrees(self, place: int, fixed: Mapping[int, int]) -> Tensor:
        """For each code, whether it has these values on these axes."""
        wanted = self.values.new_tensor(list(fixed.values()))
        return ((self.values[place][:, list(fixed)] == wanted).all(1) & self.exists[place]).cpu()

    def fixed_points(
        self, group: str, strategies: Sequence[Any] | None
    ) -> list[tuple[Any, Tensor]]:
        place = self.place_of(group)
        axes, points = self.axes_of(place), []
        every_value = [{axis["number"]: v} for axis in axes for v in range(len(axis["values"]))]
        for strategy in strategies or every_value or [0]:
            fixed = fixed_values(strategy, axes) if isinstance(strategy, Mapping) else None
            if fixed is not None and group in self._axes:
                points.append((by_names(fixed, axes), self.with_open_axes(place, fixed)))
            else:
                code = strategy if fixed is None else fixed.get(0)  # flat codes are one axis
                (z,) = self.of_strategy({"groups": torch.tensor([place])}, code, group)
                points.append((self.described(z), z))
        return points

    def with_open_axes(self, place: int, fixed: Mapping[int, int]) -> Tensor:
        """Make a z that has these values, and leaves any other axes to the generator."""
        return torch.tensor([place, int(self.agrees(place, fixed).int().argmax())])

    def fixing(self, prior: Parameters, strategy: Mapping[Any, Any]) -> Parameters:
        places = prior["groups"].tolist()
        agrees = {p: self.agrees(p, fixed_values(strategy, self.axes_of(p))) for p in set(places)}
        logits = prior["logits"].masked_fill(~torch.stack([agrees[p] for p in places]), -torch.inf)
        return prior | {"logits": logits.log_softmax(1)}

    def marginal(self, parameters: Parameters, axis: Any) -> distributions.Distribution:
        places = parameters["groups"].tolist()
        values = [self.values[p, :, place_of_axis(axis, self.axes_of(p))].cpu() for p in places]
        by_value = nn.functional.one_hot(torch.stack(values)).float()
        shares = parameters["logits"].softmax(1)[:, None] @ by_value
        return distributions.Categorical(probs=shares[:, 0])


def pair(groups: Tensor, codes: Tensor | int) -> Tensor:
    """Make each row's z from its group's place and its code."""
    return torch.stack([groups, torch.zeros_like(groups) + codes], dim=-1)
