"""One group's distinct responses, as weighted feature vectors."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True)
class Responses:
    features: Tensor  # [rows, dimensions]
    prompts: Tensor  # [rows]: the row's prompt, numbered from 0 without gaps
    shares: Tensor  # [rows]: the row's share of its prompt's samples

    @cached_property
    def prompt_count(self) -> int:
        return int(self.prompts.max()) + 1

    def prompt_means(self, values: Tensor) -> Tensor:
        """From [rows, columns] to [prompts, columns]."""
        totals = values.new_zeros(self.prompt_count, values.shape[1])
        return totals.index_add(0, self.prompts, self.shares[:, None] * values)

    def residuals(self) -> Tensor:
        """What tells a response from the others to its prompt."""
        return self.features - self.prompt_means(self.features)[self.prompts]

    def weighted(self, values: Tensor) -> Tensor:
        """Scaled so that `result.T @ result` is the second moment over samples."""
        return values * (self.shares[:, None] / self.prompt_count).sqrt()

    def with_features(self, features: Tensor) -> "Responses":
        return replace(self, features=features)

    def split(self, share: float, generator: torch.Generator) -> tuple["Responses", "Responses"]:
        """A random `share` of the prompts, one at the least, and the rest."""
        ranks = torch.randperm(self.prompt_count, generator=generator)
        is_first = ranks[self.prompts] < max(1, round(share * self.prompt_count))
        return self._rows(is_first), self._rows(~is_first)

    def _rows(self, kept: Tensor) -> "Responses":
        prompts = self.prompts[kept].unique(return_inverse=True)[1]
        return Responses(self.features[kept], prompts, self.shares[kept])
