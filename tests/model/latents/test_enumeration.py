"""Identities on a model small enough to sum over: four responses, and z on a line."""

from itertools import product

import numpy as np
import pytest
import torch
from support import CPU, disturbed, posterior, prior, tiny_model, variant

from unbraid.model.backbone.batches import Example, collate
from unbraid.model.training.objective import Step, objective
from unbraid.pipeline.stages.generate import infer

RESPONSES = [Example([1, 0], list(ids), [1.0, 1.0]) for ids in product([0, 1], repeat=2)]
GRID = torch.linspace(-25, 25, 4001)[:, None]
STEP = 50 / 4000


@pytest.fixture(scope="module")
def model():
    model = disturbed(tiny_model(vocabulary=2), dimensions=1, by=0.15).requires_grad_(False)
    model.latent.projection.weight.mul_(3)
    return model


def log_joint(model, example):
    """log r(z|x) + log g(y|x,z), at every point of the grid."""
    batch = collate([example] * len(GRID), CPU)
    return prior(model, batch).log_prob(GRID) - model.token_losses(batch, GRID).sum(1)


def log_marginal(model, example):
    return (log_joint(model, example).exp().sum() * STEP).log().item()


def test_the_marginal_sums_to_one(model):
    assert sum(np.exp(log_marginal(model, y)) for y in RESPONSES) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("example", RESPONSES)
def test_the_summed_elbo_is_the_marginal_loss_plus_the_posteriors_error(model, example):
    log_q = posterior(model, collate([example], CPU)).log_prob(GRID)
    log_true_posterior = log_joint(model, example) - log_marginal(model, example)
    error = (log_q.exp() * (log_q - log_true_posterior)).sum().item() * STEP

    noise = GRID / 4
    shares = (-noise[:, 0].square() / 2).softmax(0)
    settings = variant("elbo", token_weights="sum")
    terms = model.latent.terms(
        model, collate([example] * len(GRID), CPU), noise, Step(settings, 0.3, 1.0)
    )
    expected_j = (shares * objective(terms.reconstruction, terms.kl, beta=1.0)).sum().item()

    assert error > 0.05
    assert expected_j == pytest.approx(-log_marginal(model, example) + error, abs=1e-3)


def test_importance_weighting_approaches_the_exact_marginal(model):
    results = infer(model, RESPONSES * 50, draws=64, seed=0, tokens_per_pass=1000)
    estimates = np.reshape([row["log_marginal"] for row in results], (50, 4)).mean(0)
    assert estimates == pytest.approx([log_marginal(model, y) for y in RESPONSES], abs=0.05)
