"""The Gaussian latent, with a router that can put its mass on the posterior's islands."""

import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, MixtureSameFamily
from transformers import PreTrainedModel

from unbraid.model.drawing import pick
from unbraid.model.latents.base import Codes, zero_linear
from unbraid.model.latents.gaussian import Gaussian, from_head
from unbraid.model.latents.strategies import Parameters
from unbraid.settings.schema import Training


class GaussianMixture(Gaussian):
    """All prompts share the components, and the router only weighs them.

    So a z from one prompt's router lies where another prompt's would put one.
    """

    def __init__(self, base: PreTrainedModel, width: int, settings: Training, codes: Codes) -> None:
        super().__init__(base, width, settings, codes)
        count = settings["router_components"]
        self.router = zero_linear(self.state_width, count)
        means = torch.randn(count, self.dimensions)
        self.components = nn.Parameter(torch.cat([means, torch.zeros_like(means)], 1))

    def distribution(self, parameters: Parameters) -> Distribution:
        if "logits" not in parameters:
            return super().distribution(parameters)
        weights = Categorical(logits=parameters["logits"], validate_args=False)
        components = super().distribution(from_head(parameters["components"]))
        return MixtureSameFamily(weights, components, validate_args=False)

    def heads(self) -> dict[str, tuple[nn.Module | nn.Parameter, float]]:
        rate = self.settings["latent_learning_rate"]
        return super().heads() | {"components": (self.components, rate)}

    def _routed(self, states: Tensor) -> Parameters:
        components = self.components.expand(len(states), -1, -1)
        routed = {"logits": self.router(states), "components": components}
        whole = self.distribution(routed)
        return routed | {"mean": whole.mean, "deviation": whole.stddev}

    def _kl(self, q: Distribution, router: Distribution, draws: Tensor) -> Tensor:
        return -q.entropy() - router.log_prob(draws).mean(0)

    def _draw(self, parameters: Parameters, rng: torch.Generator, *draws: int) -> Tensor:
        if "logits" not in parameters:
            return super()._draw(parameters, rng, *draws)
        weights = parameters["logits"].softmax(1)
        rows = torch.arange(len(weights), device=weights.device).expand(*draws, -1)
        chosen = pick(weights[rows.flatten()], torch.rand(rows.numel(), generator=rng))
        return super()._draw(from_head(parameters["components"][rows, chosen.view_as(rows)]), rng)
