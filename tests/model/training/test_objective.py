from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import CPU, variant

from unbraid.model.backbone.batches import Example, collate
from unbraid.model.training.objective import (
    beta_at,
    effective_beta_factor,
    objective,
    reconstruction,
    token_weights,
)

# One prompt position, three response tokens, one position of padding.
BATCH = collate([Example([1], [1] * 3, [16.0, 1.0, 1.0]), Example([1], [1] * 4)], CPU).select([0])
IN_RESPONSE, SURPRISAL = BATCH.in_response, BATCH.surprisal
LOSSES = torch.tensor([[0.0, 3.0, 2.0, 4.0, 0.0]])
SCALE, KL = 2.0, torch.tensor([5.0])
# mean(b) = 6; b^0.25 = (2, 1, 1); sum b^1.25 = 34. So w = (12, 6, 6) / 34.
WEIGHTED = (12 * 3 + 6 * 2 + 6 * 4) / 34


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (variant("elbo"), 3 + 5),
        (variant("beta_elbo"), 3 + 0.05),
        (variant("global_scale"), 3 / 2 + 0.05),
        (variant("token"), WEIGHTED / 2 + 0.05),
        (variant("global_token"), (0.05 * 3 + 0.95 * WEIGHTED) / 2 + 0.05),
        (variant("token_inverse"), (3 + 16 * 2 + 16 * 4) / 33 / 2 + 0.05),
        (variant("token", normalise_weights="shares"), (2 * 3 + 2 + 4) / 4 / 2 + 0.05),
        (variant("elbo_sum"), 9 + 5),
        (variant("beta_elbo_sum"), 9 + 0.05),
        (variant("token_unscaled"), WEIGHTED + 0.05),
        (variant("free_bits"), 9 + 5),
        (variant("free_bits", free_nats=7), 9 + 7),
    ],
)
def test_against_numbers_worked_by_hand(settings, expected):
    r = reconstruction(LOSSES, BATCH, SCALE, settings)
    assert objective(r, KL, settings["beta"], settings["free_nats"]).item() == pytest.approx(
        expected
    )


surprisals = st.lists(st.sampled_from([0, 1e-9, 1e-4]) | st.floats(0, 20), min_size=1, max_size=9)


@pytest.mark.parametrize("name", ["global_scale", "token", "global_token"])
@given(rows=st.lists(surprisals, max_size=6), gamma=st.sampled_from([0, 0.25, 1, 40]))
def test_r_averages_one_on_the_base_models_own_losses(name, rows, gamma):
    rows = [*rows, [1.0, 0.0]]
    scale = sum(sum(row) / len(row) for row in rows) / len(rows)
    batch = collate([Example([1], [1] * len(row), row) for row in rows], CPU)
    r = reconstruction(batch.surprisal, batch, scale, variant(name, gamma=gamma))
    assert r.mean().item() == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize("size", [0, 1e-9])
def test_a_response_without_surprise_gets_uniform_weights(size):
    weights = token_weights(SURPRISAL * size, IN_RESPONSE, variant("token"))
    torch.testing.assert_close(weights, IN_RESPONSE / 3)


def test_no_gradient_flows_through_the_weights():
    surprisal, losses = SURPRISAL.clone().requires_grad_(), LOSSES.clone().requires_grad_()
    reconstruction(
        losses, replace(BATCH, surprisal=surprisal), SCALE, variant("global_token")
    ).backward()
    assert surprisal.grad is None
    assert losses.grad.any()


@pytest.mark.parametrize(
    ("ramp", "expected"), [(1, [0, 0.5, 1, 1.5, 2]), (0.5, [0, 1, 2, 2, 2]), (0, [2] * 5)]
)
def test_beta_rises_linearly(ramp, expected):
    settings = variant("elbo", beta=2, steps=5, beta_ramp=ramp)
    assert [beta_at(step, settings) for step in range(5)] == expected


def test_effective_beta_is_on_the_scale_of_the_summed_loss():
    assert effective_beta_factor(variant("elbo"), 20, 0.1) == 20
    assert effective_beta_factor(variant("global_scale"), 20, 0.1) == 2
    assert effective_beta_factor(variant("elbo", token_weights="sum"), 20, 0.1) == 1
