"""A product of axes: its router, its requests, and that training fits how the axes go together."""

import pytest
import torch
from support import CPU, disturbed, factorization, random_examples, trained

from unbraid.errors import UserError
from unbraid.model.backbone.batches import Example, collate

BATCH = collate(random_examples(3), CPU)
AXES = [
    {"number": 0, "name": "approach", "values": ["equation", "direct"]},
    {"number": 2, "name": "ending", "values": ["check", "stop", "restate"]},
]


@pytest.fixture
def model(llama):
    model = disturbed(llama, codes={"a": [2, 3], "b": [2]}, by=0.5, latent="product")
    model.latent.read_manifest({"axes": {"a": AXES}})
    return model.requires_grad_(False)


def test_the_router_is_a_distribution_over_each_groups_own_combinations(model):
    examples = [Example([1, 2], [], group=0), Example([1, 2], [], group=1)]
    shares = model.prior(examples, 100)["logits"].exp()
    assert shares.sum(1).tolist() == pytest.approx([1, 1])
    assert (shares > 0).sum(1).tolist() == [6, 2]


def test_fixing_one_axis_conditions_the_others(model):
    prior = model.latent.prior(model, BATCH)
    joint = prior["logits"].exp().view(3, 2, 3)
    given = model.latent.conditioned(prior, {"ending": "stop"})
    expected = joint[..., 1] / joint[..., 1].sum(1, keepdim=True)
    torch.testing.assert_close(model.latent.marginal(given, "approach").probs, expected)
    torch.testing.assert_close(model.latent.marginal(prior, 2).probs, joint.sum(1))
    drawn = model.latent.draw(given, [0] * 50, torch.Generator())
    assert {model.latent.describe(z)["ending"] for z in drawn} == {"stop"}


@torch.no_grad()
def test_a_spread_shows_every_value_as_soon_as_it_can(llama):
    model = factorization(llama, codes={"a": [2, 3]}, latent="product")
    z = model.latent.spread(model.latent.prior(model, BATCH), 0, 6, torch.Generator())
    values = model.latent.values[0, z[:, 1]]
    assert [len(each.unique()) for each in values[:3].T] == [2, 3]
    assert len(z.unique(dim=0)) == 6


def test_an_open_axis_adds_nothing_to_the_vector(model):
    ((said, z),) = model.latent.export_points("a", [{"ending": "restate"}])
    assert said == {"ending": "restate"}
    assert torch.equal(model.latent.embed(z[None])[0], model.latent.embeddings[0, 1, 2])


@pytest.mark.parametrize(
    ("strategy", "said"),
    [
        ({"style": 0}, "no axis 'style'.*0 \\('approach'\\), 2"),
        ({"approach": "guess"}, "'equation', 'direct'"),
        ({"approach": 0, 0: 1}, "given twice"),
    ],
)
def test_a_wrong_request_is_told_what_there_is(model, strategy, said):
    with pytest.raises(UserError, match=said):
        model.latent.conditioned(model.latent.prior(model, BATCH), strategy)


def test_training_learns_that_two_axes_go_together_in_one_pass_a_step(llama):
    model = factorization(
        llama,
        codes={"a": [2, 2]},
        latent="product",
        steps=80,
        batch_size=8,
        trust_base_above=1,
        beta=1,
    )
    examples = [Example([1], [2 + code], [1.0], code=code) for code in (0, 3)]
    passes = []
    model.generator.get_base_model().register_forward_hook(lambda *_: passes.append(1))
    list(trained(model, examples, 1.0, model.settings, 0, 1000))
    assert len(passes) == 80
    shares = model.prior(examples[:1], 100)["logits"].exp()[0].detach()
    assert shares[[0, 3]].tolist() == pytest.approx([0.5, 0.5], abs=0.08)


def test_the_refitted_router_has_each_prompts_shares(llama):
    model = factorization(llama, codes={"a": [2]}, latent="product")
    prompts = [
        [first, second, last] for first in range(6) for second in range(6) for last in (7, 8)
    ]
    examples = [
        Example(ids, [1], code=int((n < 1) == (ids[-1] == 7))) for ids in prompts for n in range(5)
    ]
    model.latent.refit_router(model, examples, 1000)
    with torch.no_grad():
        shares = model.prior([Example(ids, []) for ids in prompts], 1000)["logits"].exp()[:, 1]
    assert shares.view(-1, 2).mean(0).tolist() == pytest.approx([0.2, 0.8], abs=0.08)


@torch.no_grad()
def test_a_spread_goes_on_where_no_combination_has_one_percent(llama):
    model = factorization(llama, codes={"a": [2] * 8}, latent="product")
    z = model.latent.spread(model.latent.prior(model, BATCH), 0, 8, torch.Generator())
    assert model.latent.values[0, z[:, 1]].sum(0).tolist() == [4] * 8
