import pytest
import torch
from support import factorization

from unbraid.model.latents.gaussian import cluster_centres, farthest_apart


def test_only_codes_that_the_router_uses_on_these_prompts_are_tried(llama):
    router = torch.tensor([[0.3, 0.001, 0.699], [0.9, 0.001, 0.099]])
    prior = {"logits": router.log(), "groups": torch.tensor([0, 0])}
    latent, rng = factorization(llama, codes={"only": 3}).latent, torch.Generator()
    assert latent.centres(prior, rng)[:, 1].tolist() == [0, 2]
    assert latent.spread(prior, 0, 3, rng)[:, 1].tolist() == [2, 0, 2]


def test_spread_and_centres_find_separate_clusters():
    points = torch.tensor([[0.0], [1.0], [10.0], [11.0], [30.0], [31.0]])
    assert farthest_apart(points, 3)[:, 0].tolist() == [0, 31, 11]
    assert sorted(cluster_centres(points, 3)[:, 0].tolist()) == pytest.approx([0.5, 10.5, 30.5])
