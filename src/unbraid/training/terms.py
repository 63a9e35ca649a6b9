"""For each latent, how a batch becomes the two terms of J.

While a sample has an assigned code, that code stands in for the posterior.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.distributions import kl_divergence

from unbraid.model.adapters import unwrap
from unbraid.model.batches import Batch
from unbraid.model.categorical import CategoricalFactorization, categorical_kl, pair
from unbraid.model.drawing import pick
from unbraid.model.factorization import Factorization
from unbraid.model.gaussian import GaussianFactorization, diagonal_gaussian
from unbraid.model.logits import in_chunks, log_probs_from, surprisal_of
from unbraid.model.passes import predicting_states
from unbraid.training.objective import best_posterior, reconstruction

if TYPE_CHECKING:
    from unbraid.config.schema import Training

# An assigned code k puts a Gaussian z this far in a direction of its own, with this deviation.
ANCHOR_DISTANCE, ANCHOR_DEVIATION = 2.5, 0.5
# A code that the router gives less than this on a prompt is not worth a pass in training.
NEGLIGIBLE_SHARE = 1e-3


@dataclass(frozen=True)
class Step:
    settings: Training
    scale: float
    beta: float
    follows_assignments: bool = False


@dataclass(frozen=True)
class Terms:
    """One value for each row."""

    reconstruction: Tensor
    kl: Tensor
    # Trains what J does not reach: the reader of groups, or a posterior not yet in use.
    side_loss: Tensor | float = 0.0


def objective_terms(model: Factorization, batch: Batch, noise: Tensor, step: Step) -> Terms:
    """`noise` is the standard normal draw behind each row's z."""
    if isinstance(model, CategoricalFactorization):
        return _categorical_terms(model, batch, noise, step)
    assert isinstance(model, GaussianFactorization)
    return _gaussian_terms(model, batch, noise, step)


def _gaussian_terms(model: GaussianFactorization, batch: Batch, noise: Tensor, step: Step) -> Terms:
    q = posterior = model.infer(batch)
    side_loss: Tensor | float = 0.0
    if step.follows_assignments:
        anchors = ANCHOR_DISTANCE * _directions(batch.codes, model.dimensions)
        q = diagonal_gaussian(anchors, ANCHOR_DEVIATION)
        side_loss = step.beta * kl_divergence(q, posterior)
    prompts, states = model.both_roles(batch, q.mean + q.stddev * noise)
    r = _reconstruction(model, batch, states, step)
    return Terms(r, kl_divergence(q, model.route(batch, prompts)), side_loss)


def _directions(codes: Tensor, dimensions: int) -> Tensor:
    """The axes, then their opposites, and for yet more codes fixed random directions."""
    axes = torch.eye(dimensions)
    others = [
        torch.randn(1, dimensions, generator=torch.Generator().manual_seed(code))
        for code in range(2 * dimensions, int(codes.max()) + 1)
    ]
    return torch.nn.functional.normalize(torch.cat([axes, -axes, *others])).to(codes.device)[codes]


def _categorical_terms(
    model: CategoricalFactorization, batch: Batch, noise: Tensor, step: Step
) -> Terms:
    if step.follows_assignments:
        prompts, states = model.both_roles(batch, pair(batch.groups, batch.codes))
        log_router, log_groups = model.route(batch, prompts)
        q = torch.eye(log_router.shape[1], device=model.device)[batch.codes]
    else:
        log_router, log_groups = model.route(batch)
        with torch.no_grad():
            is_likely = log_router > math.log(NEGLIGIBLE_SHARE)
            losses = model.losses_by_code(batch, is_likely)
            by_code = reconstruction(losses, batch, step.scale, step.settings).T
            beta = 0.0 if step.settings["hard_posterior"] else step.beta
            q = best_posterior(by_code, log_router.masked_fill(~is_likely, -torch.inf), beta)
        z = pair(batch.groups, pick(q, torch.special.ndtr(noise[:, 0].double())))
        states = predicting_states(unwrap(model.generator), batch, model.shift(z))
    return Terms(
        _reconstruction(model, batch, states, step),
        categorical_kl(q, log_router),
        step.beta * torch.nn.functional.nll_loss(log_groups, batch.groups, reduction="none"),
    )


def _reconstruction(model: Factorization, batch: Batch, states: Tensor, step: Step) -> Tensor:
    """From the generator's state before each response token."""
    trust, targets = step.settings["trust_base_above"], batch.targets
    with torch.no_grad():
        base_states = predicting_states(model.base, batch) if trust < 1 else None

    def measure(log_probs: Tensor, some: slice) -> list[Tensor]:
        sampled = surprisal_of(log_probs, targets[some])
        if base_states is None:
            return [sampled]
        # Where the base model is all but sure, its sampled token adds noise and no strategy.
        base = log_probs_from(model.base, base_states[some]).exp()
        return [torch.where(base.amax(1) > trust, -(base * log_probs).sum(1), sampled)]

    (losses,) = in_chunks(unwrap(model.generator), states, measure)
    return reconstruction(batch.at_response(losses), batch, step.scale, step.settings)
