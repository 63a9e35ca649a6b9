"""Choosing z on one group's prompts: from the router, far apart, or at fixed centres."""

from collections.abc import Sequence

import torch
from torch import Tensor

from unbraid.model.batches import Batch, Example, in_batches
from unbraid.model.categorical import CategoricalFactorization
from unbraid.model.drawing import pick
from unbraid.model.factorization import Factorization
from unbraid.model.gaussian import GaussianFactorization
from unbraid.sampling.trials import Choices
from unbraid.tables import Row

CENTRES = 8
CANDIDATES = 64
# A code is in use on some prompts when the router gives it this share of their responses.
LEAST_SHARE_IN_USE = 0.01


def choices_for(
    model: Factorization, prompts: Sequence[Row], seed: int, tokens_per_pass: int
) -> Choices:
    examples = [
        Example(row["prompt_ids"], [], group=model.place_of(row["group"])) for row in prompts
    ]
    generator = torch.Generator().manual_seed(seed)

    def route(batch: Batch) -> dict[str, Tensor]:
        if isinstance(model, CategoricalFactorization):
            return {"router": model.route(batch)[0].exp()}
        assert isinstance(model, GaussianFactorization)
        router = model.route(batch)
        return {"means": router.mean, "deviations": router.stddev}

    routes = in_batches(route, examples, model.device, tokens_per_pass)
    if "router" in routes:
        return CodeChoices(examples[0].group, routes["router"], generator)
    return GaussianChoices(routes["means"], routes["deviations"], generator)


class CodeChoices:
    def __init__(self, group: int, router: Tensor, generator: torch.Generator) -> None:
        self._router, self._generator = router, generator
        self._z = torch.tensor([[group, code] for code in range(router.shape[1])])
        self._in_use = router.mean(0) >= min(LEAST_SHARE_IN_USE, float(router.mean(0).max()))

    def from_router(self, prompts: Sequence[int]) -> list[Tensor]:
        uniforms = torch.rand(len(prompts), generator=self._generator)
        return list(self._z[pick(self._router[list(prompts)], uniforms)])

    def spread(self, prompt: int, count: int) -> list[Tensor]:
        """Distinct codes, the likeliest first, and round again once they run out."""
        ranked = self._router[prompt, self._in_use].argsort(descending=True)
        return list(self._z[self._in_use][ranked.repeat(count)[:count]])

    def centres(self) -> list[Tensor]:
        return list(self._z[self._in_use])


class GaussianChoices:
    def __init__(self, means: Tensor, deviations: Tensor, generator: torch.Generator) -> None:
        self._means, self._deviations, self._generator = means, deviations, generator

    def from_router(self, prompts: Sequence[int]) -> list[Tensor]:
        return list(self._draw(list(prompts)))

    def spread(self, prompt: int, count: int) -> list[Tensor]:
        return list(farthest_apart(self._draw([prompt] * CANDIDATES), count))

    def centres(self) -> list[Tensor]:
        return list(k_means(self._draw([i % len(self._means) for i in range(2048)]), CENTRES))

    def _draw(self, prompts: list[int]) -> Tensor:
        means = self._means[prompts]
        return means + self._deviations[prompts] * torch.randn(
            means.shape, generator=self._generator
        )


def farthest_apart(points: Tensor, count: int) -> Tensor:
    """The farthest pair, then each time the point farthest from those already taken."""
    distances = torch.cdist(points, points)
    taken = [int(distances.amax(1).argmax())]
    while len(taken) < count:
        taken.append(int(distances[taken].amin(0).argmax()))
    return points[taken]


def k_means(points: Tensor, count: int) -> Tensor:
    """Lloyd's algorithm. It is written out because GPU stages do without scikit-learn."""
    centres = farthest_apart(points, count)
    for _ in range(100):
        nearest = torch.cdist(points, centres).argmin(1, keepdim=True).expand_as(points)
        centres = centres.scatter_reduce(0, nearest, points, "mean", include_self=False)
    return centres
