import math
from dataclasses import replace
from itertools import product

import pytest
import torch
from support import (
    CPU,
    disturbed,
    factorization,
    posterior,
    prior,
    random_examples,
    tiny_model,
    trained,
    variant,
)

from unbraid.model.backbone.batches import Example, collate
from unbraid.model.backbone.logits import token_losses
from unbraid.model.factorization import Factorization
from unbraid.model.latents.categorical import categorical_kl, pair
from unbraid.model.latents.gaussian import _directions
from unbraid.model.training.objective import Step, best_posterior
from unbraid.pipeline.stages.generate import infer

CODES = {"small": 2, "large": 3}


@pytest.mark.parametrize("group", [0, 1])
def test_the_marginal_is_exact_and_the_summed_elbo_meets_it(group):
    model = disturbed(tiny_model(vocabulary=2), by=0.3, codes=CODES)
    responses = [Example([1, 0], list(y), [1.0] * 2, group) for y in product([0, 1], repeat=2)]
    log_marginals = [row["log_marginal"] for row in infer(model, responses, 2, 0, 100)]
    assert sum(map(math.exp, log_marginals)) == pytest.approx(1)

    # Evenly spaced quantiles draw each code as often as the posterior says.
    noise = torch.special.ndtri((torch.arange(2000)[:, None] + 0.5) / 2000)
    step = Step(variant("elbo_sum"), scale=1.0, beta=1.0)
    for response, log_marginal in zip(responses, log_marginals, strict=True):
        terms = model.latent.terms(model, collate([response] * 2000, CPU), noise, step)
        assert (terms.reconstruction + terms.kl).mean().item() == pytest.approx(
            -log_marginal, abs=2e-3
        )


def test_the_router_keeps_to_its_groups_codes(llama):
    batch = collate([replace(e, group=i) for i, e in enumerate(random_examples(2))], CPU)
    router = prior(disturbed(llama, codes=CODES), batch).probs
    assert (router > 0).tolist() == [[True, True, False], [True, True, True]]
    assert router.sum(1).tolist() == pytest.approx([1, 1])


@pytest.mark.parametrize("beta", [0, 0.1, 2])
def test_no_posterior_beats_the_best_one(beta):
    torch.manual_seed(0)
    by_code, log_router = torch.tensor([[1.0, 0.8, 0.0]]), torch.tensor([[0.7, 0.3, 0.0]]).log()
    best = best_posterior(by_code, log_router, beta)
    others = torch.nn.functional.pad(torch.randn(500, 2).mul(3).softmax(1), (0, 1))

    def j(q):
        return (q * by_code).sum(1) + beta * categorical_kl(q, log_router)

    assert best[0, 2] == 0
    assert j(best) <= j(others).min() + 1e-6


def test_it_starts_next_to_the_base_model(llama):
    model, batch = factorization(llama, codes=CODES), collate(random_examples(6), CPU)
    first, second = model.latent.losses_by_code(model, batch)[:2]
    assert not torch.equal(first, second)
    assert (first - token_losses(llama, batch)).abs().mean() < 0.05


def test_a_sure_base_model_leaves_nothing_to_learn_from_its_slips(llama):
    llama.lm_head.weight.data *= 100
    model = factorization(llama, codes={"only": 1})
    assert model.latent.switch_off_if_constant()
    batch = collate([replace(e, code=0) for e in random_examples(6)], CPU)

    def pull(trust):
        step = Step(variant("warm_start", trust_base_above=trust), 1.0, 0.1, True)
        terms = model.latent.terms(model, batch, torch.zeros(6, 1), step)
        return torch.autograd.grad(terms.reconstruction.sum(), model.latent.embeddings)[0].norm()

    assert pull(0.501) < 1e-3 * pull(1)


@pytest.mark.parametrize("name", ["warm_start", "gaussian_warm_start"])
def test_training_keeps_the_meaning_of_the_assigned_codes(llama, name):
    # On each of two prompts, code 0 answers 3 and code 1 answers 4.
    examples = [Example([x, 2], [3 + k], [0.69], code=k) for x, k in product([5, 6], [0, 1])]
    settings = variant(
        name, beta=0.1, steps=60, batch_size=8, learning_rate=2e-2, trust_base_above=1
    )
    model = Factorization(llama, settings, {"only": 2})
    list(trained(model, examples, 0.69, settings, seed=0, tokens_per_pass=100))

    batch = collate(examples, CPU)
    z = pair(batch.groups, batch.codes) if name == "warm_start" else posterior(model, batch).mean
    # Each z is tried on the other prompt: with its own answer, and with the other answer.
    same, other = (
        model.token_losses(batch, z[rows]).sum(1) for rows in ([2, 3, 0, 1], [3, 2, 1, 0])
    )
    assert (same + 1 < other).all()


def test_every_code_has_a_direction_of_its_own_however_few_the_dimensions():
    directions = _directions(torch.arange(9), 3)
    assert torch.pdist(directions).min() > 0.1
    assert torch.equal(_directions(torch.tensor([7]), 3)[0], directions[7])


def test_collapse_is_losing_half_of_the_information(llama):
    latent = factorization(llama, codes=CODES).latent
    assert latent.has_collapsed([1.0] * 30 + [0.4] * 30, handover=30)
    assert not latent.has_collapsed([1.0] * 30 + [0.6] * 30, handover=30)
