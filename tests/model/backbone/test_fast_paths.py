"""Packed rows and chunked logits, each against the model's ordinary forward pass."""

import pytest
import torch
from peft.tuners import lora
from support import CPU, disturbed, random_examples, tiny_model

from unbraid.model.backbone import logits, packing, products
from unbraid.model.backbone.adapters import LeanLinear, unwrap
from unbraid.model.backbone.batches import Example, collate
from unbraid.model.backbone.passes import predicting_states
from unbraid.model.features.extraction import read_features

# A long common opening, and prompts that have several responses.
EXAMPLES = [
    Example([3] * 14 + prompt.prompt_ids, response.response_ids)
    for prompt in random_examples(3)
    for response in random_examples(3)
]


def test_rows_share_their_common_beginning_and_padding_is_gone():
    keys = torch.tensor([[1, 2, 3, 4], [5, 2, 0, 0], [1, 2, 6, 4], [1, 2, 0, 0]])
    lengths = torch.tensor([4, 2, 4, 2])
    packed = packing.pack(keys, lengths)
    tokens = keys.flatten()[packed.origin]
    assert len(tokens) == 8
    for row, length in enumerate(lengths):
        assert torch.equal(tokens[packed.place[row, :length]], keys[row, :length])


@pytest.mark.parametrize("max_logits", [40, 10**6], ids=["chunks", "whole"])
@pytest.mark.parametrize("architecture", [*sorted(packing.PACKABLE), "granite"])
def test_losses_and_gradients_are_those_of_a_plain_pass(architecture, max_logits, monkeypatch):
    monkeypatch.setitem(logits.MAX_LOGITS, "cpu", max_logits)
    model, z = disturbed(tiny_model(architecture)), torch.randn(len(EXAMPLES), 3)
    generator = unwrap(model.generator)
    weights = [
        model.latent.projection.weight,
        *(w for w in generator.parameters() if w.requires_grad),
    ]
    plain = []
    shifts = model.latent.embed(z) * model.conditioner.embedding_size
    for example, shift in zip(EXAMPLES, shifts, strict=True):
        ids, start = (
            torch.tensor(example.prompt_ids + example.response_ids),
            len(example.prompt_ids),
        )
        is_last = (torch.arange(len(ids)) == start - 1)[:, None]
        embeddings = generator.get_input_embeddings()(ids) + is_last * shift
        output = generator(inputs_embeds=embeddings[None]).logits[0, start - 1 : -1]
        plain.append(torch.nn.functional.cross_entropy(output, ids[start:], reduction="none"))

    batch = collate(EXAMPLES, CPU)
    fast = model.token_losses(batch, z)[batch.in_response]
    assert packing.allow_packing(generator) == (architecture != "granite")
    fast, plain = (
        (e, torch.autograd.grad(e.square().mean(), weights)) for e in (fast, torch.cat(plain))
    )
    torch.testing.assert_close(fast, plain, atol=2e-4, rtol=2e-4)


@pytest.mark.parametrize("architecture", ["llama", "granite"])
def test_one_pass_for_both_roles_gives_what_two_do(architecture):
    model, z = disturbed(tiny_model(architecture)), torch.randn(len(EXAMPLES), 3)
    batch = collate(EXAMPLES, CPU)
    generator = predicting_states(unwrap(model.generator), batch, model.condition(z))
    apart = model.router_input(batch), generator
    torch.testing.assert_close(model.router_input_and_states(batch, z), apart, atol=1e-4, rtol=1e-4)


def test_features_are_the_same_packed_and_padded(any_model, monkeypatch):
    packed = read_features(any_model, EXAMPLES, 1000)
    monkeypatch.setattr(packing, "PACKABLE", set())
    torch.testing.assert_close(packed, read_features(any_model, EXAMPLES, 1000), atol=1e-4, rtol=0)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch was built without it")
@pytest.mark.parametrize("is_frozen", [True, False])
def test_products_on_onednn_give_the_same_outputs_and_gradients(is_frozen):
    layer = torch.nn.Linear(300, 256).requires_grad_(not is_frozen)
    x = torch.randn(5, 3, 300).transpose(0, 1).requires_grad_()

    def output_and_gradients():
        output = layer(x)
        return output, torch.autograd.grad(output.square().sum(), x if is_frozen else layer.weight)

    plain = output_and_gradients()
    products.use_onednn(layer)
    assert type(layer) is products.OneDnnLinear
    torch.testing.assert_close(output_and_gradients(), plain, atol=1e-4, rtol=1e-4)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@torch.no_grad()
def test_prepacked_weights_give_the_same_products_and_do_not_outlast_their_use():
    layer, x = torch.nn.Linear(300, 256), torch.randn(5, 1, 300)
    plain = layer(x)
    products.use_onednn(layer)
    with products.prepacked(layer, passes=99):
        assert layer.packed is not None
        torch.testing.assert_close(layer(x), plain, atol=1e-4, rtol=1e-4)
    layer.weight.zero_()
    torch.testing.assert_close(layer(x), layer.bias.expand_as(plain))


def test_the_lean_adapter_layer_has_pefts_outputs_and_gradients():
    model = disturbed(tiny_model(), conditioner="adapter_gates")
    layer = next(each for each in model.modules() if type(each) is LeanLinear)
    x = torch.randn(2, 3, layer.in_features, requires_grad=True)

    def output_and_gradients():
        output, learned = layer(x), [e for e in layer.parameters() if e.requires_grad]
        return output, torch.autograd.grad(output.square().sum(), [x, *learned])

    ours, layer.__class__ = output_and_gradients(), lora.Linear
    torch.testing.assert_close(ours, output_and_gradients())
