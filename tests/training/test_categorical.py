import math
from dataclasses import replace
from itertools import product

import pytest
import torch
from support import CPU, disturbed, random_examples, tiny_model, trained, variant

from unbraid.model.batches import Example, collate
from unbraid.model.categorical import CategoricalFactorization, categorical_kl, pair
from unbraid.model.likelihood import infer
from unbraid.model.logits import token_losses
from unbraid.model.storage import new_factorization
from unbraid.stages.train import _collapsed
from unbraid.training.objective import best_posterior
from unbraid.training.terms import Step, _directions, objective_terms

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
        terms = objective_terms(model, collate([response] * 2000, CPU), noise, step)
        assert (terms.reconstruction + terms.kl).mean().item() == pytest.approx(
            -log_marginal, abs=2e-3
        )


def test_the_router_keeps_to_its_groups_codes(llama):
    batch = collate([replace(e, group=i) for i, e in enumerate(random_examples(2))], CPU)
    router = disturbed(llama, codes=CODES).route(batch)[0].exp()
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
    model, batch = CategoricalFactorization(llama, CODES, 2, 4), collate(random_examples(6), CPU)
    first, second = model.losses_by_code(batch)[:2]
    assert not torch.equal(first, second)
    assert (first - token_losses(llama, batch)).abs().mean() < 0.05


def test_a_sure_base_model_leaves_nothing_to_learn_from_its_slips(llama):
    llama.lm_head.weight.data *= 100
    model = CategoricalFactorization(llama, {"only": 1}, 2, 4)
    model.latent.data.zero_()
    batch = collate([replace(e, code=0) for e in random_examples(6)], CPU)

    def pull(trust):
        step = Step(variant("warm_start", trust_base_above=trust), 1.0, 0.1, True)
        terms = objective_terms(model, batch, torch.zeros(6, 1), step)
        return torch.autograd.grad(terms.reconstruction.sum(), model.latent)[0].norm()

    assert pull(0.501) < 1e-3 * pull(1)


@pytest.mark.parametrize("name", ["warm_start", "gaussian_warm_start"])
def test_training_keeps_the_meaning_of_the_assigned_codes(llama, name):
    # On each of two prompts, code 0 answers 3 and code 1 answers 4.
    examples = [Example([x, 2], [3 + k], [0.69], code=k) for x, k in product([5, 6], [0, 1])]
    settings = variant(
        name, beta=0.1, steps=120, batch_size=8, learning_rate=2e-2, trust_base_above=1
    )
    model = new_factorization(llama, settings, {"only": 2})
    list(trained(model, examples, 0.69, settings, seed=0, tokens_per_pass=100))

    batch = collate(examples, CPU)
    z = pair(batch.groups, batch.codes) if name == "warm_start" else model.infer(batch).mean
    # Each z is tried on the other prompt: with its own answer, and with the other answer.
    same, other = (
        model.token_losses(batch, z[rows]).sum(1) for rows in ([2, 3, 0, 1], [3, 2, 1, 0])
    )
    assert (same + 1 < other).all()


def test_every_code_has_a_direction_of_its_own_however_few_the_dimensions():
    directions = _directions(torch.arange(9), 3)
    assert torch.pdist(directions).min() > 0.1
    assert torch.equal(_directions(torch.tensor([7]), 3)[0], directions[7])


def test_collapse_is_losing_half_of_the_information():
    def records(final):
        return [{"kl": 1.0}] * 30 + [{"kl": final}] * 30

    assert _collapsed(records(0.4), handover=30)
    assert not _collapsed(records(0.6), handover=30)
