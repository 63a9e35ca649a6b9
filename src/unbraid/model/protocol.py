"""What `Model`, the steering trials and export need from a model, however it was fitted.

`Factorization` (a trained adapter), `Guided` (a head on the frozen model) and `Unguided` (the
frozen model alone) implement `FactoredModel`.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from peft import PeftModel
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.model.backbone.batches import Example
from unbraid.model.conditioning.base import Condition
from unbraid.model.engines.interface import Guidance
from unbraid.model.strategies import AxisStrategy, Parameters, Strategies


class FactoredModel(Protocol):
    """A base model p(y|x), factored into a router r(z|x) and a generator g(y|x,z)."""

    @property
    def base(self) -> PreTrainedModel: ...

    @property
    def generator(self) -> PreTrainedModel | PeftModel:
        """The network that the sampler runs under a `condition`."""

    @property
    def adapter_rank(self) -> int | None:
        """The generator's LoRA rank. It is None without an adapter."""

    @property
    def latent(self) -> Strategies: ...

    def prior(self, examples: Sequence[Example], tokens_per_pass: int) -> Parameters:
        """Compute r(z|x) for each example's prompt."""

    def posterior(self, examples: Sequence[Example], tokens_per_pass: int) -> Parameters:
        """Compute q(z|x,y) for each example."""

    def choose(
        self,
        examples: Sequence[Example],
        strategies: Sequence[Any],
        group: str | None,
        rng: torch.Generator,
        tokens_per_pass: int,
    ) -> Tensor:
        """Return a z for each prompt and its strategy. A strategy of None leaves all to chance."""

    def spread(
        self, prior: Parameters, held: AxisStrategy, count: int, rng: torch.Generator
    ) -> Tensor:
        """Return `count` diverse z for a one-row prior, all with the `held` values of axes."""

    def strength_of(self, index: int, axis: int) -> float | None:
        """Return the default strength of an axis of a group, if the model has strengths."""

    def condition(self, z: Tensor, strengths: Tensor | None = None) -> Condition | Guidance | None:
        """Make what the sampler applies to the generator, from a z and a strength per request."""
