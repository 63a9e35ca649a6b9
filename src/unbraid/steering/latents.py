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
    LEAST_SHARE_IN_USE,
    GaussianChoices,
    k_means,
)

TOKENS_PER_PASS = 2048


class Codes:
    def __init__(self, model: CategoricalFactorization) -> None:
        self._model = model
        self.counts = dict(model.codes)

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
        for place in groups.unique().tolist():
            name, count = list(self.counts.items())[place]
            _check_strategy(strategy, count, f"the group {name!r}")
        return pair(groups, int(strategy))

    def given(self, examples: Sequence[Example], group: str | None, z: Any) -> Tensor:
        """A categorical z is its code."""
        return self.of_strategy(examples, group, z.tolist() if isinstance(z, Tensor) else z)

    def spread(self, example: Example, group: str | None, n: int, rng: torch.Generator) -> Tensor:
        read = self._read([example], group)
        shares, ranked = read["logits"][0].exp().sort(descending=True)
        in_use = ranked[shares >= min(LEAST_SHARE_IN_USE, float(shares[0]))]
        return pair(read["groups"].expand(n), in_use.repeat(n)[:n])

    def _read(
        self, examples: Sequence[Example], group: str | None, given_response: bool = False
    ) -> dict[str, Tensor]:
        if group is not None and group not in self.counts:
            raise UserError(f"There is no group {group!r}. Choose from {list(self.counts)}.")

        def compute(batch: Batch) -> dict[str, Tensor]:
            if group is None:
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
    """A Gaussian model has no groups, so `group` is ignored."""

    def __init__(self, model: GaussianFactorization) -> None:
        self._model = model
        self.counts = {"all": CENTRES}

    def route(self, examples: Sequence[Example], group: str | None) -> Gaussian:
        return self._read(examples, given_response=False)

    def infer(self, examples: Sequence[Example], group: str | None) -> Gaussian:
        return self._read(examples, given_response=True)

    def drawn(self, examples: Sequence[Example], group: str | None, rng: torch.Generator) -> Tensor:
        return draw(self.route(examples, group), rng)

    def of_strategy(self, examples: Sequence[Example], group: str | None, strategy: Any) -> Tensor:
        """One of a few fixed points that cover the router's distribution."""
        _check_strategy(strategy, CENTRES, "a Gaussian model")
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


def _check_strategy(strategy: Any, count: int, owner: str) -> None:
    if not isinstance(strategy, Integral) or not 0 <= int(strategy) < count:
        raise UserError(f"There is no strategy {strategy!r}: {owner} has 0 to {count - 1}.")
