"""What a factorization makes of base samples that it has never seen."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.distributions import kl_divergence

from unbraid.model.batches import Batch, Example, in_batches
from unbraid.model.categorical import CategoricalFactorization, categorical_kl
from unbraid.model.drawing import pick
from unbraid.model.factorization import Factorization
from unbraid.model.gaussian import GaussianFactorization, draw
from unbraid.tables import Row


@torch.inference_mode()
def infer(
    model: Factorization, examples: Sequence[Example], draws: int, seed: int, tokens_per_pass: int
) -> list[Row]:
    """For each example: a z from the posterior, KL(q || r), E_q log g, and log p_phi(y|x)."""
    generator = torch.Generator().manual_seed(seed)
    longest = max(len(example.response_ids) for example in examples)

    def compute(batch: Batch) -> dict[str, Tensor]:
        if isinstance(model, CategoricalFactorization):
            return _infer_code(model, batch, longest, generator)
        assert isinstance(model, GaussianFactorization)
        return _infer_gaussian(model, batch, draws, generator)

    return _as_rows(in_batches(compute, examples, model.device, tokens_per_pass, "inferring"))


@torch.inference_mode()
def posterior_draws(
    model: GaussianFactorization, examples: Sequence[Example], seed: int, tokens_per_pass: int
) -> list[Row]:
    """Only the z of `infer`, which costs far less."""
    generator = torch.Generator().manual_seed(seed)

    def compute(batch: Batch) -> dict[str, Tensor]:
        return {"z": draw(model.infer(batch), generator)}

    return _as_rows(in_batches(compute, examples, model.device, tokens_per_pass))


def _as_rows(columns: dict[str, Tensor]) -> list[Row]:
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _infer_code(
    model: CategoricalFactorization, batch: Batch, longest: int, generator: torch.Generator
) -> dict[str, Tensor]:
    """Plain Bayes, after each token and at the end, and an exact marginal."""
    log_router, losses = model.route(batch)[0], model.losses_by_code(batch)
    log_generator = -losses.sum(-1).T
    so_far = batch.from_response(losses, longest).cumsum(-1).permute(2, 1, 0)
    posterior = (log_router + log_generator).softmax(1)
    return {
        "code": pick(posterior, torch.rand(len(posterior), generator=generator)),
        "kl": categorical_kl(posterior, log_router),
        "kl_so_far": categorical_kl((log_router - so_far).softmax(-1), log_router).T,
        "router": log_router.exp(),
        "log_generator": (posterior * log_generator).sum(1),
        "log_marginal": (log_router + log_generator).logsumexp(1),
    }


def _infer_gaussian(
    model: GaussianFactorization, batch: Batch, draws: int, generator: torch.Generator
) -> dict[str, Tensor]:
    """The marginal is importance-weighted, so in expectation it is a lower bound.

    Half of the draws come from the router. A posterior trained at a small beta is far narrower
    than the true one, and alone it would miss most of the mass.
    """
    posterior, router = model.infer(batch), model.route(batch)
    half = draws // 2
    z = torch.cat([draw(posterior, generator, half), draw(router, generator, half)])
    log_generator = torch.stack([-model.token_losses(batch, each).sum(1) for each in z])
    log_proposal = torch.logaddexp(posterior.log_prob(z), router.log_prob(z)) - math.log(2)
    log_weights = log_generator + router.log_prob(z) - log_proposal
    return {
        "z": z[0],
        "kl": kl_divergence(posterior, router),
        "log_generator": log_generator[:half].mean(0),
        "log_marginal": log_weights.logsumexp(0) - math.log(len(z)),
    }
