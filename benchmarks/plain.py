"""The baseline: the same work in plain transformers and peft.

Padded batches, default attention, logits at every position, the reference model in every step,
and `generate`. The objective's arithmetic and the optimizers are unbraid's own.
"""

from collections.abc import Sequence

import torch
from peft.tuners import lora
from torch import Tensor
from torch.distributions import kl_divergence
from transformers import PreTrainedModel

from unbraid.model.backbone.adapters import unwrap
from unbraid.model.backbone.batches import Batch, Example, collate
from unbraid.model.backbone.logits import pick
from unbraid.model.backbone.passes import normalised
from unbraid.model.factorization import Factorization
from unbraid.model.latents.categorical import categorical_kl, pair
from unbraid.model.latents.gaussian import from_head
from unbraid.model.training.data import Draw
from unbraid.model.training.objective import Step, best_posterior, reconstruction


def with_pefts_own_layers(model: Factorization) -> Factorization:
    for module in model.modules():
        if isinstance(module, lora.Linear):
            module.__class__ = lora.Linear
    return model


@torch.inference_mode()
def sample(
    model: PreTrainedModel, prompts: Sequence[list[int]], each: int, cap: int, end: int
) -> int:
    """Returns the number of response tokens."""
    width = max(map(len, prompts))
    ids = model.generate(
        torch.tensor([[end] * (width - len(p)) + p for p in prompts]).to(model.device),
        attention_mask=torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in prompts]).to(
            model.device
        ),
        do_sample=True,
        top_k=0,
        num_return_sequences=each,
        max_new_tokens=cap,
        eos_token_id=end,
        pad_token_id=end,
    )[:, width:]
    return int(((ids != end).sum(1) + 1).clamp(max=cap).sum())


@torch.inference_mode()
def score(model: PreTrainedModel, examples: Sequence[Example], rows: int) -> list[list[float]]:
    """Compute only the surprisals. unbraid also works out their means and variances."""
    scores = []
    for first in range(0, len(examples), rows):
        batch = collate(examples[first : first + rows], model.device)
        losses = _losses(_log_probs(model, batch), batch)
        scores += [row[mask].tolist() for row, mask in zip(losses, batch.in_response, strict=True)]
    return scores


def add_gradients(model: Factorization, draw: Draw, step: Step) -> float:
    """Returns the mean reconstruction term."""
    batch, generator = collate(draw.examples, model.device), unwrap(model.generator)
    latent = model.latent
    with torch.no_grad():
        reference = _log_probs(model.base, batch)
        batch = Batch(**vars(batch) | {"surprisal": _losses(reference, batch)})
        reference = reference if step.settings["trust_base_above"] < 1 else None
    rows, width = torch.arange(len(batch.ids)), int(batch.prompt_lengths.max())
    states = _states(generator, batch.ids[:, :width], batch.prompt_lengths)
    states = normalised(states[rows, batch.prompt_lengths - 1])

    def terms(z: Tensor, reference: Tensor | None) -> Tensor:
        shift = latent.embed(z) * model.conditioner.embedding_size
        log_probs = _log_probs(generator, batch, shift)
        losses = _losses(log_probs, batch)
        if reference is not None:
            base = reference.exp()
            is_sure = base.amax(-1) > step.settings["trust_base_above"]
            soft = -(base * log_probs).sum(-1) * batch.in_response[:, 1:]
            losses = torch.nn.functional.pad(torch.where(is_sure, soft, losses[:, 1:]), (1, 0))
        return reconstruction(losses, batch, step.scale, step.settings)

    if step.settings["latent"] == "gaussian":
        read = _states(unwrap(latent.reader), batch.ids, batch.lengths)
        mean = (batch.response_shares[..., None] * read).sum(1)
        q = latent.distribution(from_head(latent.posterior_head(normalised(mean))))
        router = latent.distribution(from_head(latent.router(states)))
        z, kl = q.mean + q.stddev * draw.noise, kl_divergence(q, router)
    else:
        assert len(latent.codes) == 1
        log_router = latent.router(states).log_softmax(1)
        shares = torch.eye(log_router.shape[1]).to(log_router)[batch.codes]
        if not step.follows_assignments:
            with torch.no_grad():
                by_code = [terms(pair(batch.groups, k), None) for k in range(len(shares.T))]
                shares = best_posterior(torch.stack(by_code, 1), log_router, step.beta)
        z = pair(batch.groups, pick(shares, torch.special.ndtr(draw.noise[:, 0].double())))
        kl = categorical_kl(shares, log_router)
    r = terms(z, reference)
    (r + step.beta * kl).mean().backward()
    return r.mean().item()


def _mask(ids: Tensor, lengths: Tensor) -> Tensor:
    return (torch.arange(ids.shape[1]).to(ids) < lengths[:, None]).long()


def _states(model: PreTrainedModel, ids: Tensor, lengths: Tensor) -> Tensor:
    output = model.base_model(ids, attention_mask=_mask(ids, lengths), use_cache=False)
    return output.last_hidden_state


def _log_probs(model: PreTrainedModel, batch: Batch, shift: Tensor | None = None) -> Tensor:
    embeddings = model.get_input_embeddings()(batch.ids)
    if shift is not None:
        is_last = (
            torch.arange(batch.ids.shape[1]).to(batch.ids) == batch.prompt_lengths[:, None] - 1
        )
        embeddings = embeddings + is_last[..., None] * shift[:, None].to(embeddings)
    mask = _mask(batch.ids, batch.lengths)
    logits = model(inputs_embeds=embeddings, attention_mask=mask, use_cache=False).logits
    return logits[:, :-1].float().log_softmax(-1)


def _losses(log_probs: Tensor, batch: Batch) -> Tensor:
    losses = -log_probs.gather(-1, batch.ids[:, 1:, None])[..., 0]
    return torch.nn.functional.pad(losses, (1, 0)) * batch.in_response
