"""Choosing z from a Gaussian router: at random, far apart, or at the centres of its draws."""

from collections.abc import Sequence

import torch
from torch import Tensor

from unbraid.model.batches import Example, collate, group_by_length
from unbraid.model.factorization import Factorization

CENTRES = 8
CANDIDATES = 64


class GaussianChoices:
    def __init__(
        self, model: Factorization, prompt_ids: Sequence[list[int]], seed: int, tokens_per_pass: int
    ) -> None:
        shape = (len(prompt_ids), model.latent.projection.in_features)
        self._means, self._deviations = torch.empty(shape), torch.empty(shape)
        self._generator = torch.Generator().manual_seed(seed)
        for rows in group_by_length([len(ids) for ids in prompt_ids], tokens_per_pass):
            router = model.route(collate([Example(prompt_ids[i], []) for i in rows], model.device))
            self._means[rows], self._deviations[rows] = router.mean.cpu(), router.stddev.cpu()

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
