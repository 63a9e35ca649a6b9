"""Every way for z to reach the generator keeps the same contract."""

import pytest
import torch
from peft import PeftModel
from support import CPU, disturbed, factorization, random_examples, tiny_model

from unbraid.model.backbone import packing
from unbraid.model.backbone.adapters import save_adapter, unwrap
from unbraid.model.backbone.batches import Example, collate
from unbraid.model.backbone.logits import log_probs_from, token_losses
from unbraid.model.backbone.memory import enable_checkpointing
from unbraid.model.conditioning.registry import CONDITIONERS
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder
from unbraid.model.latents.categorical import pair
from unbraid.model.training.data import Draw
from unbraid.model.training.loop import add_gradients
from unbraid.model.training.objective import Step
from unbraid.research.benchmark.small_llama import word_tokenizer

EXAMPLES = random_examples(4) * 2
BATCH = collate(EXAMPLES, CPU)
Z = pair(BATCH.groups, torch.tensor([0, 1, 0, 1, 0, 0, 1, 1]))
every_conditioner = pytest.mark.parametrize("conditioner", CONDITIONERS)


def model_with(conditioner, architecture="llama"):
    return disturbed(tiny_model(architecture), codes={"only": 2}, by=0.3, conditioner=conditioner)


def gradient(model):
    add_gradients(model, Draw(EXAMPLES, torch.zeros(8, 3)), Step(model.settings, 1.0, 0.1), 1000)
    return torch.cat([weight.grad.flatten() for weight in model.learned().values()])


@pytest.mark.parametrize("conditioner", sorted(set(CONDITIONERS) - {"extra_position"}))
@torch.no_grad()
def test_the_generator_starts_as_the_base_model(llama, conditioner):
    model = factorization(llama, conditioner=conditioner)
    torch.testing.assert_close(
        model.token_losses(BATCH, torch.ones(8, 3)), token_losses(llama, BATCH)
    )


@every_conditioner
@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_rows_that_share_a_pass_get_the_gradient_of_padded_ones(
    conditioner, architecture, monkeypatch
):
    packed = gradient(model_with(conditioner, architecture))
    monkeypatch.setattr(packing, "PACKABLE", set())
    torch.testing.assert_close(
        gradient(model_with(conditioner, architecture)), packed, atol=1e-3, rtol=1e-2
    )


@every_conditioner
def test_gradient_checkpointing_repeats_the_pass_under_the_same_z(conditioner):
    model = model_with(conditioner)
    enable_checkpointing(unwrap(model.generator))
    torch.testing.assert_close(gradient(model), gradient(model_with(conditioner)))


@every_conditioner
@torch.no_grad()
def test_the_generator_samples_what_it_scores_and_z_matters(conditioner):
    model = model_with(conditioner)
    responder = Responder(word_tokenizer(list("abcdefghi")), 32)
    requests = [Request(each.prompt_ids, 0) for each in EXAMPLES]
    drawn = responder.respond(model.generator, requests, 6, True, model.condition(Z))
    batch = collate(
        [Example(a.prompt_ids, b["response_ids"]) for a, b in zip(requests, drawn, strict=True)],
        CPU,
    )
    log_probs = log_probs_from(unwrap(model.generator), model.predicting_states(batch, Z))
    assert torch.equal(log_probs.argmax(1), batch.targets)
    other = pair(batch.groups, 1 - Z[:, 1])
    assert (model.token_losses(batch, Z) - model.token_losses(batch, other)).abs().max() > 1e-3


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
@torch.no_grad()
def test_under_one_z_gates_are_a_plain_peft_adapter(architecture, tmp_path):
    model, z = model_with("adapter_gates", architecture), pair(BATCH.groups, 1)
    weights = model.conditioner.as_adapter(unwrap(model.generator), model.latent.embed(z)[0])
    save_adapter(model.generator, tmp_path, replaced=weights)
    plain = PeftModel.from_pretrained(tiny_model(architecture), tmp_path)
    log_probs = plain(input_ids=BATCH.ids).logits[:, :-1].log_softmax(-1)
    losses = -log_probs.gather(-1, BATCH.ids[:, 1:, None])[..., 0] * BATCH.in_response[:, 1:]
    torch.testing.assert_close(losses, model.token_losses(BATCH, z)[:, 1:], atol=1e-4, rtol=1e-4)
