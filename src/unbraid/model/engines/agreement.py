"""Whether vLLM runs the generator that we trained. It skips what it does not know, silently."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from peft import PeftModel

from unbraid.model.backbone.adapters import unwrap
from unbraid.model.backbone.batches import Example, collate
from unbraid.model.backbone.logits import token_losses
from unbraid.model.backbone.reference import MOST_GAP
from unbraid.model.conditioning.base import Condition
from unbraid.model.engines.interface import Request
from unbraid.model.engines.with_vllm import VllmSampler

RESPONSES, TOKENS = 4, 16


@torch.no_grad()
def disagreement(
    sampler: VllmSampler, model: PeftModel, requests: Sequence[Request], condition: Condition | None
) -> str | None:
    """`requests` are as the caller gave them: any extra position is added here."""
    some = [replace(each, temperature=1.0) for each in requests[:RESPONSES]]
    condition = condition and condition.select(slice(RESPONSES))
    drawn = sampler.with_log_probs(as_asked(some, condition), TOKENS, False, condition)
    examples = [Example(each.prompt_ids, ids) for each, (ids, _) in zip(some, drawn, strict=True)]
    batch, inner = collate(examples, model.device), unwrap(model)
    theirs = torch.tensor([each for _, log_probs in drawn for each in log_probs])
    ours = -token_losses(inner, batch, condition)[batch.in_response].cpu()
    if (gap := float((ours - theirs).abs().mean())) > MOST_GAP:
        return f"vLLM's log-probabilities differ from the generator's by {gap:.2f} nats a token"
    return None


def as_asked(requests: Sequence[Request], condition: Condition | None) -> Sequence[Request]:
    if condition and condition.conditioner.adds_a_position:
        return [replace(e, prompt_ids=[*e.prompt_ids, e.prompt_ids[-1]]) for e in requests]
    return requests
