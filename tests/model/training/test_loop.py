import copy

import pytest
import torch
from support import disturbed, draws_from, random_examples, tiny_model, trained, variant

from unbraid.errors import UserError
from unbraid.model.backbone.batches import Example
from unbraid.model.factorization import Factorization
from unbraid.model.training.optimizers import Muon

SHORT = variant("global_token", steps=3, batch_size=8, latent_dimensions=3)


def test_gradients_reach_all_that_is_learned_and_never_the_base(any_model):
    before = copy.deepcopy(any_model.state_dict())
    model = disturbed(any_model)
    learned = {name: weight.clone() for name, weight in model.learned().items()}
    list(trained(model, random_examples(20), 1.0, SHORT, seed=0, tokens_per_pass=40))

    torch.testing.assert_close(any_model.state_dict(), before, rtol=0, atol=0)
    assert all(weight.grad is None for weight in any_model.parameters())
    assert not {id(weight) for weight in model.learned().values()} & set(
        map(id, any_model.parameters())
    )
    assert not any(torch.equal(learned[name], now) for name, now in model.learned().items())


def test_splitting_a_batch_changes_nothing():
    def history(tokens_per_pass):
        return list(
            trained(disturbed(tiny_model()), random_examples(20), 1.0, SHORT, 0, tokens_per_pass)
        )

    for split, whole in zip(history(1), history(10**6), strict=True):
        assert split == pytest.approx(whole, rel=1e-3)


@pytest.mark.parametrize(("beta", "uses_z"), [(0.05, True), (4.0, False)])
def test_z_takes_up_a_coin_flip_only_where_beta_is_small(llama, beta, uses_z):
    examples = [Example([1, 2], [token, 0], [0.69, 0.0]) for token in (3, 4)]
    settings = variant(
        "elbo", token_weights="sum", beta=beta, beta_ramp=0, steps=200, learning_rate=2e-2
    )
    model = Factorization(
        llama, settings | {"lora_rank": 4, "lora_alpha": 8, "latent_hidden": 0}, {}
    )
    *_, last = trained(model, examples, 1.0, settings, seed=0, tokens_per_pass=1000)
    if uses_z:
        # Without z, no generator averages less than log 2.
        assert last["kl"] > 0.69 and last["reconstruction"] < 0.5
    else:
        assert last["kl"] < 0.05 and last["reconstruction"] > 0.6


def test_a_loss_that_is_not_a_number_stops_training(llama):
    with pytest.raises(UserError, match=r"step 1\. Lower"):
        next(trained(disturbed(llama), random_examples(8), float("nan"), SHORT, 0, 100))


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_muon_follows_torchs_own(shape):
    torch.manual_seed(0)
    ours, theirs = (torch.zeros(shape, requires_grad=True) for _ in range(2))
    optimizers = [
        Muon([ours], lr=0.1, weight_decay=0.1),
        torch.optim.Muon([theirs], lr=0.1, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    ]
    for _ in range(3):
        ours.grad = torch.randn(shape)
        theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.03 * theirs.norm()  # theirs rounds to bfloat16


def first_draw(examples, equal_groups):
    settings = SHORT | {"equal_groups": equal_groups, "batch_size": 20}
    return next(draws_from(examples, settings, seed=0)).examples


@pytest.mark.parametrize(("equal_groups", "from_small"), [(True, 10), (False, 2)])
def test_a_small_group_can_get_an_equal_turn(equal_groups, from_small):
    examples = [Example([1], [i], group=int(i == 0)) for i in range(10)]
    drawn = first_draw(examples, equal_groups)
    assert sum(example.group for example in drawn) == from_small
    assert all(example in drawn for example in examples)


def test_a_group_with_more_codes_gets_more_turns():
    examples = [Example([1], [2], group=g, code=k) for g, n in enumerate([2, 4]) for k in range(n)]
    drawn = first_draw(examples, True)
    assert sum(example.group for example in drawn) == 15
