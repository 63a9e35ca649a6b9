"""A router that is a mixture of Gaussians."""

import pytest
import torch
from support import CPU, factorization, random_examples

from unbraid.model.backbone.batches import collate


@torch.no_grad()
def test_draws_land_on_the_components_in_their_shares_and_the_kl_is_that_of_the_weight(llama):
    model = factorization(llama, dimensions=1, latent="gaussian_mixture", router_components=2)
    latent = model.latent
    latent.components.copy_(torch.tensor([[-5.0, -4.0], [5.0, -4.0]]))
    latent.router.bias.copy_(torch.tensor([0.2, 0.8]).log())
    prior = latent.prior(model, collate(random_examples(1), CPU))
    z = latent.draw(prior, [0] * 2000, torch.Generator().manual_seed(0))
    assert (z.abs() - 5).abs().max() < 1
    assert (z > 0).float().mean() == pytest.approx(0.8, abs=0.03)
    island = latent.distribution(
        {"mean": torch.tensor([[5.0]]), "deviation": torch.tensor([[-2.0]]).exp()}
    )
    kl = latent._kl(island, latent.distribution(prior), z[z > 0].view(-1, 1, 1))
    assert kl.item() == pytest.approx(0.223, abs=0.05)
