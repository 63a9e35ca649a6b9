"""The published latent: a diagonal Gaussian, whose posterior is a second adapter."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from peft import PeftModel
from torch import Tensor, nn
from torch.distributions import Distribution, Independent, Normal, kl_divergence
from transformers import PreTrainedModel

from unbraid.axes.strategies import strategy_number
from unbraid.defaults import UNGROUPED
from unbraid.errors import UserError
from unbraid.model.backbone.adapters import unwrap, with_adapter
from unbraid.model.backbone.batches import Batch
from unbraid.model.backbone.passes import normalised, read
from unbraid.model.latents.base import Codes, Latent, Network, zero_linear
from unbraid.model.strategies import Parameters
from unbraid.model.training.objective import Step, Terms
from unbraid.settings.schema import Training
from unbraid.storage.tables import Row

LOG_VARIANCE_LIMIT = 8.0
STARTING_LOG_VARIANCE = -4.0
STARTING_SPREAD = 2.0  # the initial standard deviation of the posterior's means
# While training follows assignments, each code puts z this far out in a direction of its own, with
# this standard deviation.
ANCHOR_DISTANCE, ANCHOR_DEVIATION = 2.5, 0.5
CENTRES, DRAWS_FOR_CENTRES, DRAWS_FOR_A_SPREAD = 8, 2048, 64


class Gaussian(Latent):
    """The prior and the posterior ignore groups. Only the reported centres are per group."""

    def __init__(self, base: PreTrainedModel, width: int, settings: Training, codes: Codes) -> None:
        super().__init__(base, width, settings, codes)
        self.names = {UNGROUPED: [None] * CENTRES}
        self._centres: dict[str, list[list[float]]] = {}
        self.dimensions = size = settings["latent_dimensions"]
        self.reader = with_adapter(base, settings["lora_rank"], settings["lora_alpha"])
        self.router = zero_linear(self.state_width, 2 * size)
        self.posterior_head = head = zero_linear(self.state_width, 2 * size)
        # Make z depend on the response from the first step. With a zero posterior as well as a zero
        # projection, training would start on a saddle point and might never leave it.
        nn.init.normal_(head.weight[:size], std=STARTING_SPREAD * self.state_width**-0.5)
        nn.init.constant_(head.bias[size:], STARTING_LOG_VARIANCE)
        self.projection = zero_linear(size, width, bias=False)
        # Strategies are discrete, and a linear map alone blends them between their clusters.
        self.mlp = None
        if hidden := settings["latent_hidden"]:
            first = nn.Linear(size, hidden)
            self.mlp = nn.Sequential(first, nn.GELU(), zero_linear(hidden, width, bias=False))

    def embed(self, z: Tensor) -> Tensor:
        vectors: Tensor = self.projection(z)
        return vectors if self.mlp is None else vectors + self.mlp(z)

    def prior(self, model: Network, batch: Batch) -> Parameters:
        return self._routed(model.router_input(batch))

    def posterior(self, model: Network, batch: Batch) -> Parameters:
        """Compute q from the mean hidden state over the response."""
        reading = read(unwrap(self.reader), batch.ids, batch.lengths)
        states = reading.sums(reading.states, batch.response_shares[:, : reading.place.shape[1]])
        return from_head(self.posterior_head(normalised(states)))

    def distribution(self, parameters: Parameters) -> Distribution:
        normal = Normal(parameters["mean"], parameters["deviation"], validate_args=False)
        return Independent(normal, 1, validate_args=False)

    def terms(self, model: Network, batch: Batch, noise: Tensor, step: Step) -> Terms:
        q = posterior = self.distribution(self.posterior(model, batch))
        side_loss: Tensor | float = 0.0
        if step.follows_assignments:
            anchors = ANCHOR_DISTANCE * _directions(batch.codes, self.dimensions)
            deviation = torch.full_like(anchors, ANCHOR_DEVIATION)
            q = self.distribution({"mean": anchors, "deviation": deviation})
            side_loss = step.beta * kl_divergence(q, posterior)
        z = q.mean + q.stddev * noise
        prompts, states = model.router_input_and_states(batch, z)
        kl = self._kl(q, self.distribution(self._routed(prompts)), z[None])
        return Terms(model.reconstruction(batch, states, step), kl, side_loss)

    def heads(self) -> dict[str, tuple[nn.Module | nn.Parameter, float]]:
        rate = self.settings["latent_learning_rate"]
        return {
            "router": (self.router, self.settings["router_learning_rate"]),
            "posterior": (self.posterior_head, self.settings["posterior_learning_rate"]),
            "latent": (self.projection, rate),
            **({} if self.mlp is None else {"mlp": (self.mlp, rate / 3)}),
        }

    def adapters(self) -> dict[str, PeftModel]:
        return {"posterior": self.reader}

    def columns(self, z: Tensor) -> Row:
        return {"z": z.tolist()}

    def read_manifest(self, manifest: Row) -> None:
        self._centres = manifest.get("centres", {})

    def score(
        self, model: Network, batch: Batch, draws: int, longest: int, rng: torch.Generator
    ) -> dict[str, Tensor]:
        """Estimate the marginal by importance weighting, which in expectation is a lower bound.

        Half of the draws come from the router. A posterior trained at a small beta is far narrower
        than the true one, and alone it would miss most of the mass.
        """
        both, half = (self.posterior(model, batch), self.prior(model, batch)), draws // 2
        posterior, router = map(self.distribution, both)
        z = torch.cat([self._draw(each, rng, half) for each in both])
        log_generator = torch.stack([-model.token_losses(batch, each).sum(1) for each in z])
        log_proposal = torch.logaddexp(posterior.log_prob(z), router.log_prob(z)) - math.log(2)
        log_weights = log_generator + router.log_prob(z) - log_proposal
        return {
            "z": z[0],
            "kl": self._kl(posterior, router, z[:half]),
            "log_generator": log_generator[:half].mean(0),
            "log_marginal": log_weights.logsumexp(0) - math.log(len(z)),
        }

    def snapshot(self, model: Network, batch: Batch, rng: torch.Generator) -> dict[str, Tensor]:
        return {"z": self._draw(self.posterior(model, batch), rng)}

    def draw(self, prior: Parameters, rows: Sequence[int], rng: torch.Generator) -> Tensor:
        return self._draw({name: values[list(rows)] for name, values in prior.items()}, rng)

    def spread(self, prior: Parameters, row: int, count: int, rng: torch.Generator) -> Tensor:
        return farthest_apart(self.draw(prior, [row] * DRAWS_FOR_A_SPREAD, rng), count)

    def centres(self, prior: Parameters, rng: torch.Generator) -> Tensor:
        rows = [n % len(prior["mean"]) for n in range(DRAWS_FOR_CENTRES)]
        return cluster_centres(self.draw(prior, rows, rng), CENTRES)

    def of_strategy(self, prior: Parameters, strategy: Any, group: str | None) -> Tensor:
        """Return a given vector, the group's centre, or else a fixed offset from the mean."""
        if isinstance(strategy, Tensor) and strategy.shape == (self.dimensions,):
            return strategy[None]
        number = strategy_number(strategy, self.names[UNGROUPED], "a Gaussian model")
        if group is None and len(self._centres) == 1:
            (group,) = self._centres
        if group in self._centres:
            return torch.tensor([self._centres[group][number]])
        return prior["mean"] + prior["deviation"] * _standard_centres(self.dimensions)[number]

    def as_strategy(self, z: Any, prompts: int) -> list[Tensor]:
        size = self.dimensions
        try:
            vectors = torch.as_tensor(z, dtype=torch.float32)
        except (TypeError, ValueError):
            vectors = torch.zeros(0)
        is_shaped = vectors.shape in [(size,), (1, size), (prompts, size)]
        if not (is_shaped and vectors.isfinite().all()):
            raise UserError(f"z must be {size} finite numbers, or a row of them for each prompt.")
        return list(vectors.expand(prompts, size))

    def describe(self, z: Tensor) -> Any:
        return z.tolist()

    def groups(self) -> list[str]:
        return list(self._centres) or [UNGROUPED]

    def export_points(
        self, group: str, strategies: Sequence[Any] | None
    ) -> list[tuple[Any, Tensor]]:
        if group not in self._centres:
            raise UserError(f"The model has centres only for the groups {list(self._centres)}.")
        names = self.names[UNGROUPED]
        numbers = [
            strategy_number(e, names, "a Gaussian model") for e in strategies or range(CENTRES)
        ]
        return [(number, torch.tensor(self._centres[group][number])) for number in numbers]

    def _routed(self, states: Tensor) -> Parameters:
        return from_head(self.router(states))

    def _kl(self, q: Distribution, router: Distribution, draws: Tensor) -> Tensor:
        """Compute KL(q || router). `draws` from q serve subclasses that have no closed form."""
        return kl_divergence(q, router)

    def _draw(self, parameters: Parameters, rng: torch.Generator, *draws: int) -> Tensor:
        """Sample [*draws, rows, dimensions]. The noise is the same on any device."""
        mean = parameters["mean"]
        noise = torch.randn(*draws, *mean.shape, generator=rng).to(mean)
        return mean + parameters["deviation"] * noise


def from_head(output: Tensor) -> Parameters:
    mean, log_variance = output.chunk(2, -1)
    log_variance = log_variance.clamp(-LOG_VARIANCE_LIMIT, LOG_VARIANCE_LIMIT)
    return {"mean": mean, "deviation": (log_variance / 2).exp()}


@cache
def _standard_centres(dimensions: int) -> Tensor:
    rng = torch.Generator().manual_seed(0)
    return cluster_centres(torch.randn(DRAWS_FOR_CENTRES, dimensions, generator=rng), CENTRES)


def _directions(codes: Tensor, dimensions: int) -> Tensor:
    """Give each code a unit vector: the axes, then their opposites, then random directions."""
    axes = torch.eye(dimensions)
    others = [
        torch.randn(1, dimensions, generator=torch.Generator().manual_seed(code))
        for code in range(2 * dimensions, int(codes.max()) + 1)
    ]
    return nn.functional.normalize(torch.cat([axes, -axes, *others])).to(codes.device)[codes]


def farthest_apart(points: Tensor, count: int) -> Tensor:
    """Choose points greedily: the most distant pair, then the farthest from those chosen."""
    distances = torch.cdist(points, points)
    taken = [int(distances.amax(1).argmax())]
    while len(taken) < count:
        taken.append(int(distances[taken].amin(0).argmax()))
    return points[taken]


def cluster_centres(points: Tensor, count: int) -> Tensor:
    from sklearn.cluster import KMeans  # slow to import, and few calls get here

    search = KMeans(count, init=farthest_apart(points, count).numpy(), max_iter=100, tol=0)
    return torch.from_numpy(search.fit(points.numpy()).cluster_centers_)
