"""Choosing z on one group's prompts: from the router, far apart, or at fixed centres."""

from collections.abc import Sequence

import torch
from torch import Tensor

from unbraid.model.batches import Example, collate, group_by_length
from unbraid.model.categorical import CategoricalFactorization
from unbraid.model.drawing import pick
from unbraid.model.factorization import Factorization
from unbraid.model.gaussian import GaussianFactorization
from unbraid.sampling.trials import Choices
from unbraid.tables import Row

CENTRES = 8
CANDIDATES = 64


def choices_for(
    model: Factorization, prompts: Sequence[Row], seed: int, tokens_per_pass: int
) -> Choices:
    examples = [
        Example(row["prompt_ids"], [], group=model.place_of(row["group"])) for row in prompts
    ]
    groups = group_by_length([len(example) for example in examples], tokens_per_pass)
    batches = [collate([examples[row] for row in rows], model.device) for rows in groups]
    order = torch.tensor([row for rows in groups for row in rows]).argsort()
    generator = torch.Generator().manual_seed(seed)
    if isinstance(model, CategoricalFactorization):
        router = torch.cat([model.route(batch)[0].exp() for batch in batches]).cpu()[order]
        codes = model.codes[prompts[0]["group"]]
        return CodeChoices(examples[0].group, router[:, :codes], generator)
    assert isinstance(model, GaussianFactorization)
    routers = [model.route(batch) for batch in batches]
    means = torch.cat([each.mean for each in routers]).cpu()[order]
    return GaussianChoices(
        means, torch.cat([each.stddev for each in routers]).cpu()[order], generator
    )


class CodeChoices:
    def __init__(self, group: int, router: Tensor, generator: torch.Generator) -> None:
        self._router, self._generator = router, generator
        self._z = torch.tensor([[group, code] for code in range(router.shape[1])])

    def from_router(self, prompts: Sequence[int]) -> list[Tensor]:
        uniforms = torch.rand(len(prompts), generator=self._generator)
        return list(self._z[pick(self._router[list(prompts)], uniforms)])

    def spread(self, prompt: int, count: int) -> list[Tensor]:
        """Distinct codes, the likeliest first, and round again once they run out."""
        return list(self._z[self._router[prompt].argsort(descending=True).repeat(count)[:count]])

    def centres(self) -> list[Tensor]:
        return list(self._z)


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
