"""Base-directed reconstruction. For a response of T tokens, its end token included:

    b_t = -log p(y_t | x, y_<t)                      the base model's surprisal, frozen
    c   = mean over training samples of mean_t b_t   the global scale, frozen
    w_t = mean(b) * b_t^gamma / sum_u b_u^(1+gamma)  the surprisal weight
    a_t = alpha / T + (1 - alpha) * w_t
    R   = (1 / c) * E_q sum_t a_t * -log g(y_t | x, z, y_<t)
    J   = R + beta * KL(q || r)

A variant is a choice of settings for these lines.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from unbraid.model.backbone.batches import Batch
from unbraid.model.training.guidance import Guide
from unbraid.settings.schema import Training

# A response with no surprisal above this has no decision to emphasise, so it gets even weights.
NEGLIGIBLE_SURPRISAL = 1e-6


@dataclass(frozen=True)
class Step:
    settings: Training
    scale: float
    beta: float
    follows_assignments: bool = False
    guide: Guide | None = None


@dataclass(frozen=True)
class Terms:
    """The terms of the loss. Every tensor has one value for each row."""

    reconstruction: Tensor
    kl: Tensor
    # Trains what J does not reach: the group classifier, or a posterior that is not yet in use.
    side_loss: Tensor | float = 0.0


@torch.no_grad()
def token_weights(surprisal: Tensor, in_response: Tensor, settings: Training) -> Tensor:
    """Compute a_t: [rows, positions], with 0 outside the response."""
    mask = in_response.to(surprisal.dtype)
    uniform = _shares(mask)
    match settings["token_weights"]:
        case "sum":
            return mask
        case "uniform":
            return uniform
        case "inverse":
            weights = _shares(mask / (surprisal + 1e-8))
        case "surprisal" | "entropy":
            # Relative to the peak, so that a large gamma neither overflows nor underflows.
            relative = surprisal / surprisal.amax(1, keepdim=True)
            weights = _shares(mask * relative ** settings["gamma"])
            if settings["normalise_weights"] == "base_loss":
                weights *= _dot(uniform, surprisal) / _dot(weights, surprisal)
    negligible = surprisal.amax(1, keepdim=True) < NEGLIGIBLE_SURPRISAL
    weights = torch.where(negligible, uniform, weights)
    return settings["alpha"] * uniform + (1 - settings["alpha"]) * weights


def reconstruction(losses: Tensor, batch: Batch, scale: float, settings: Training) -> Tensor:
    """Compute R for each row, from the generator's token losses: [..., rows, positions]."""
    # The entropy is the surprisal's mean, and so does not depend on the token that was sampled.
    stress = batch.entropy if settings["token_weights"] == "entropy" else batch.surprisal
    weighted = (token_weights(stress, batch.in_response, settings) * losses).sum(-1)
    return weighted / scale if settings["global_scale"] else weighted


def objective(reconstruction: Tensor, kl: Tensor, beta: float, free_nats: float = 0.0) -> Tensor:
    """Compute J for each row. A KL under `free_nats` is not pushed any lower."""
    return reconstruction + beta * kl.clamp(min=free_nats)


def best_posterior(by_code: Tensor, log_router: Tensor, beta: float) -> Tensor:
    """Return the q that minimises J, given each code's R: q_k ~ r_k * exp(-R_k / beta)."""
    if beta == 0:
        best = by_code.masked_fill(log_router.isinf(), torch.inf).argmin(1)
        return torch.eye(by_code.shape[1], device=by_code.device)[best]
    return (log_router - by_code / beta).softmax(1)


def beta_at(step: int, settings: Training) -> float:
    """Return a step's beta, which rises linearly from 0 over the first `beta_ramp` of the run."""
    ramp_steps = settings["beta_ramp"] * (settings["steps"] - 1)
    return settings["beta"] * (step / ramp_steps if step < ramp_steps else 1.0)


def effective_beta_factor(settings: Training, mean_length: float, scale: float) -> float:
    """Return the factor that puts beta on the summed loss's scale, where 1 makes z useless."""
    tokens = 1.0 if settings["token_weights"] == "sum" else mean_length
    return tokens * (scale if settings["global_scale"] else 1.0)


def _shares(values: Tensor) -> Tensor:
    return values / values.sum(1, keepdim=True)


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(1, keepdim=True)
