"""Gaussian latents whose router is a mixture, so that it can match a clustered posterior."""

import torch
from peft import PeftModel
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, MixtureSameFamily
from torch.nn.functional import normalize, pad
from transformers import PreTrainedModel

from unbraid.model.backbone.batches import Batch
from unbraid.model.backbone.logits import pick
from unbraid.model.latents.base import Codes, Network, zero_linear
from unbraid.model.latents.gaussian import STARTING_LOG_VARIANCE, Gaussian, from_head
from unbraid.model.strategies import Parameters
from unbraid.settings.schema import Training

# A response's first OPENING tokens are each compared with the prompt's last LOOK_BACK tokens, and
# with the LOOK_BACK tokens before them.
OPENING, LOOK_BACK = 40, 12
BUCKETS, HASH_FACTOR = 1021, 389  # for hashing token unigrams and bigrams
# Tokens say more about the problem than about the way that it is solved, so they count for less.
WEIGHT_OF_TOKENS = 0.5
PATTERNS = 2 * OPENING * LOOK_BACK + BUCKETS
HIDDEN = 384
# The factor on the learning rate. Sparse inputs of unit length need more than hidden states do.
FASTER = 10
NO_TOKEN = 0  # token ids are shifted up by one to make room for this


class GaussianMixture(Gaussian):
    """All prompts share the mixture's components, and the router only weights them.

    So a z that is drawn for one prompt is also a plausible z for another.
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


class TextMixture(GaussianMixture):
    """A mixture whose posterior reads patterns in the response's tokens, and no hidden state.

    The objective is unchanged by any relabelling of z that depends on the prompt, so the
    posterior's form must choose one. A model may track a strategy through an accident, such as the
    parity of a number. A posterior on its states then gives one z to different strategies on odd
    and even prompts, and training never undoes that. Token patterns look alike on every prompt. The
    posterior starts linear in them, and a hidden layer learns a correction.
    """

    def __init__(self, base: PreTrainedModel, width: int, settings: Training, codes: Codes) -> None:
        super().__init__(base, width, settings, codes)
        del self.reader
        self.posterior_head = head = zero_linear(PATTERNS, 2 * self.dimensions)
        # As in `Gaussian`, z must depend on the response from the first step.
        nn.init.normal_(head.weight[: self.dimensions])
        nn.init.constant_(head.bias[self.dimensions :], STARTING_LOG_VARIANCE)
        self.hidden = nn.Linear(PATTERNS, HIDDEN)
        nn.init.normal_(self.hidden.weight, std=0.5)
        self.correction = zero_linear(HIDDEN, 2 * self.dimensions)

    def posterior(self, model: Network, batch: Batch) -> Parameters:
        found = patterns(batch)
        correction = self.correction(nn.functional.gelu(self.hidden(found)))
        return from_head(self.posterior_head(found) + correction)

    def heads(self) -> dict[str, tuple[nn.Module | nn.Parameter, float]]:
        rate = self.settings["posterior_learning_rate"]
        return super().heads() | {
            "posterior": (self.posterior_head, FASTER * rate),
            "posterior_hidden": (self.hidden, FASTER * rate),
            "posterior_correction": (self.correction, rate),
        }

    def adapters(self) -> dict[str, PeftModel]:
        return {}


def patterns(batch: Batch) -> Tensor:
    """Encode where a response copies its prompt or itself, and its n-grams: [rows, PATTERNS]."""
    ids = batch.ids + 1
    response = torch.where(batch.in_response, ids, NO_TOKEN)
    opening = batch.from_response(response, OPENING)[:, :, None]
    places = batch.prompt_lengths[:, None] - 1 - torch.arange(LOOK_BACK, device=ids.device)
    prompt = torch.where(places >= 0, ids.gather(1, places.clamp(min=0)), NO_TOKEN)[:, None]
    earlier = pad(opening[:, :-1, 0], (LOOK_BACK, 0), value=NO_TOKEN).unfold(1, LOOK_BACK, 1)
    copies = [
        normalize(((opening == source) & (opening != NO_TOKEN)).flatten(1).float())
        for source in (prompt, earlier)
    ]
    pairs = HASH_FACTOR * pad(response[:, :-1], (1, 0), value=NO_TOKEN) + response
    buckets = torch.cat([response, pairs], 1) % BUCKETS
    counts = torch.zeros(len(ids), BUCKETS, device=ids.device)
    counts.scatter_add_(1, buckets, batch.in_response.repeat(1, 2).float())
    return torch.cat([*copies, WEIGHT_OF_TOKENS * normalize(counts.clamp(max=1))], 1)
