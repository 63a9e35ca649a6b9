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
        """Average `values`, [rows, columns], over each prompt's samples: [prompts, columns]."""
        totals = values.new_zeros(self.prompt_count, values.shape[1])
        return totals.index_add(0, self.prompts, self.shares[:, None] * values)

    def residuals(self) -> Tensor:
        """Subtract from each row's features the mean of its prompt."""
        return self.features - self.prompt_means(self.features)[self.prompts]

    def weighted(self, values: Tensor) -> Tensor:
        """Scale the rows so that `result.T @ result` is the second moment over samples."""
        return values * (self.shares[:, None] / self.prompt_count).sqrt()

    def with_features(self, features: Tensor) -> "Responses":
        return replace(self, features=features)

    def some_prompts(self, share: float, generator: torch.Generator) -> Tensor:
        """Mask the rows of a random `share` of the prompts, or of one at the least."""
        ranks = torch.randperm(self.prompt_count, generator=generator)
        return ranks[self.prompts] < max(1, round(share * self.prompt_count))

    def rows(self, kept: Tensor) -> "Responses":
        prompts = self.prompts[kept].unique(return_inverse=True)[1]
        return Responses(self.features[kept], prompts, self.shares[kept])
