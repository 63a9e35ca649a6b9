import torch
from peft.tuners import lora
from support import CPU, disturbed, factorization, posterior, prior, random_examples

from unbraid.model.backbone.adapters import FoldedLinear
from unbraid.model.backbone.batches import Example, collate
from unbraid.model.backbone.logits import token_losses

EXAMPLES = random_examples(6)
BATCH = collate(EXAMPLES, CPU)
Z = torch.randn(6, 3, generator=torch.Generator().manual_seed(0))


def test_the_generator_starts_as_the_base_model(any_model):
    model = factorization(any_model)
    torch.testing.assert_close(model.token_losses(BATCH, Z), token_losses(any_model, BATCH))


def test_once_trained_z_reaches_every_response_token(llama):
    model = disturbed(llama)
    differs = model.token_losses(BATCH, Z) != model.token_losses(BATCH, -Z)
    assert torch.equal(differs, BATCH.in_response)


def test_the_router_cannot_see_the_response_and_the_posterior_can(any_model):
    model = disturbed(any_model)
    other = collate([Example(e.prompt_ids, [5] * 9) for e in EXAMPLES], CPU)
    torch.testing.assert_close(prior(model, BATCH).mean, prior(model, other).mean)
    assert (posterior(model, BATCH).mean != posterior(model, other).mean).all()


def test_a_row_gets_the_same_alone_as_in_a_padded_batch(any_model):
    model = disturbed(any_model)

    def results(batch, z):
        losses = model.token_losses(batch, z).sum(1, keepdim=True)
        return torch.cat([prior(model, batch).mean, posterior(model, batch).mean, losses], dim=1)

    alone = [results(collate([e], CPU), z[None]) for e, z in zip(EXAMPLES, Z, strict=True)]
    torch.testing.assert_close(torch.cat(alone), results(BATCH, Z), atol=1e-4, rtol=1e-4)


def test_folded_adapters_match_pefts_own(llama):
    model = disturbed(llama)

    def loss_and_gradients():
        loss = model.token_losses(BATCH, posterior(model, BATCH).mean).mean()
        adapters = [weight for name, weight in model.learned().items() if "lora_" in name]
        return loss, torch.autograd.grad(loss, adapters)

    fast = loss_and_gradients()
    folded = [module for module in model.modules() if type(module) is FoldedLinear]
    assert folded
    for module in folded:
        module.__class__ = lora.Linear
    torch.testing.assert_close(fast, loss_and_gradients(), atol=1e-4, rtol=1e-4)
