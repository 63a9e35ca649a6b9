"""For each kind of latent: its distributions, and the z that a caller asks for."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Categorical, Distribution

from unbraid.errors import UserError
from unbraid.model.batches import Batch, Example, in_batches
from unbraid.model.categorical import CategoricalFactorization, pair
from unbraid.model.drawing import pick
from unbraid.model.gaussian import Gaussian, GaussianFactorization, diagonal_gaussian, draw
from unbraid.sampling.choices import (
    CENTRES,
    CodeChoices,
    GaussianChoices,
    k_means,
)
from unbraid.tables import Row

TOKENS_PER_PASS = 2048


class Codes:
    def __init__(self, model: CategoricalFactorization, manifest: Row) -> None:
        self._model = model
        self.counts = dict(model.codes)
        unnamed = {group: [None] * count for group, count in self.counts.items()}
        self.names: dict[str, list[str | None]] = manifest.get("names", unnamed)

    def route(self, examples: Sequence[Example], group: str | None) -> Distribution:
        return Categorical(logits=self._read(examples, group)["logits"])

    def infer(self, examples: Sequence[Example], group: str | None) -> Distribution:
        return Categorical(logits=self._read(examples, group, given_response=True)["logits"])

    def drawn(self, examples: Sequence[Example], group: str | None, rng: torch.Generator) -> Tensor:
        read = self._read(examples, group)
        uniforms = torch.rand(len(examples), generator=rng)
        return pair(read["groups"], pick(read["logits"].exp(), uniforms))

    def of_strategy(self, examples: Sequence[Example], group: str | None, strategy: Any) -> Tensor:
        groups = self._read(examples, group)["groups"]
        codes = torch.zeros_like(groups)
        for place in groups.unique().tolist():
            name = list(self.counts)[place]
            codes[groups == place] = _number(strategy, self.names[name], f"the group {name!r}")
        return pair(groups, codes)

    def given(self, examples: Sequence[Example], group: str | None, z: Any) -> Tensor:
        """A categorical z is its code."""
        return self.of_strategy(examples, group, z.tolist() if isinstance(z, Tensor) else z)

    def spread(self, example: Example, group: str | None, n: int, rng: torch.Generator) -> Tensor:
        read = self._read([example], group)
        return torch.stack(CodeChoices(int(read["groups"]), read["logits"].exp(), rng).spread(0, n))

    def _read(
        self, examples: Sequence[Example], group: str | None, given_response: bool = False
    ) -> dict[str, Tensor]:
        if group is not None and group not in self.counts:
            raise UserError(f"There is no group {group!r}. Choose from {list(self.counts)}.")

        def compute(batch: Batch) -> dict[str, Tensor]:
            if group is None and len(self.counts) == 1:
                groups = batch.groups
            elif group is None:
                groups = self._model.route(batch)[1].argmax(1)
            else:
                groups = batch.groups + self._model.place_of(group)
            batch = replace(batch, groups=groups)
            logits = self._model.route(batch)[0]
            if given_response:
                logits = logits - self._model.losses_by_code(batch).sum(-1).T
            return {"groups": groups, "logits": logits}

        return in_batches(compute, examples, self._model.device, TOKENS_PER_PASS)


class Vectors:
    """A Gaussian model's distributions know no groups. Only its centres do."""

    def __init__(self, model: GaussianFactorization, manifest: Row) -> None:
        self._model = model
        self._centres: dict[str, list[list[float]]] = manifest.get("centres", {})
        self.counts = {"all": CENTRES}
        self.names: dict[str, list[str | None]] = {"all": [None] * CENTRES}

    def route(self, examples: Sequence[Example], group: str | None) -> Gaussian:
        return self._read(examples, given_response=False)

    def infer(self, examples: Sequence[Example], group: str | None) -> Gaussian:
        return self._read(examples, given_response=True)

    def drawn(self, examples: Sequence[Example], group: str | None, rng: torch.Generator) -> Tensor:
        return draw(self.route(examples, group), rng)

    def of_strategy(self, examples: Sequence[Example], group: str | None, strategy: Any) -> Tensor:
        """The report's centre for the group or, with no group to go by, a fixed point."""
        strategy = _number(strategy, self.names["all"], "a Gaussian model")
        if group is None and len(self._centres) == 1:
            (group,) = self._centres
        if group in self._centres:
            return self.given(examples, group, self._centres[group][strategy])
        noise = torch.randn(
            2048, self._model.dimensions, generator=torch.Generator().manual_seed(0)
        )
        router = self.route(examples, group)
        z: Tensor = router.mean + router.stddev * k_means(noise, CENTRES)[strategy]
        return z

    def given(self, examples: Sequence[Example], group: str | None, z: Any) -> Tensor:
        size = self._model.dimensions
        try:
            vectors = torch.as_tensor(z, dtype=torch.float32)
        except (TypeError, ValueError):
            vectors = torch.zeros(0)
        if (
            vectors.shape not in [(size,), (1, size), (len(examples), size)]
            or not vectors.isfinite().all()
        ):
            raise UserError(f"z must be {size} finite numbers, or a row of them for each prompt.")
        return vectors.expand(len(examples), size)

    def spread(self, example: Example, group: str | None, n: int, rng: torch.Generator) -> Tensor:
        router = self.route([example], group)
        return torch.stack(GaussianChoices(router.mean, router.stddev, rng).spread(0, n))

    def _read(self, examples: Sequence[Example], given_response: bool) -> Gaussian:
        def compute(batch: Batch) -> dict[str, Tensor]:
            gaussian = self._model.infer(batch) if given_response else self._model.route(batch)
            return {"mean": gaussian.mean, "deviation": gaussian.stddev}

        return diagonal_gaussian(
            **in_batches(compute, examples, self._model.device, TOKENS_PER_PASS)
        )


def _number(strategy: Any, names: Sequence[str | None], owner: str) -> int:
    if isinstance(strategy, str) and strategy in names:
        return names.index(strategy)
    if isinstance(strategy, Integral) and 0 <= int(strategy) < len(names):
        return int(strategy)
    named = f", or {', '.join(map(repr, filter(None, names)))}" if any(names) else ""
    numbers = f"0 to {len(names) - 1}" if len(names) > 1 else "only 0"
    raise UserError(f"There is no strategy {strategy!r}: {owner} has {numbers}{named}.")
