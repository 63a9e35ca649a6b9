"""Train an adapter to imitate the generator under one z, for conditioners that are no adapter."""

import random
from collections.abc import Sequence
from pathlib import Path

import torch
from peft import PeftModel, get_peft_model_state_dict, set_peft_model_state_dict
from torch import Tensor

from unbraid.defaults import MAX_NEW_TOKENS
from unbraid.errors import UserError
from unbraid.model.backbone.adapters import unwrap, with_adapter
from unbraid.model.backbone.batches import Example, collate, group_by_length
from unbraid.model.backbone.logits import in_chunks, log_probs_from
from unbraid.model.backbone.passes import predicting_states
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder
from unbraid.model.factorization import Factorization
from unbraid.model.training.optimizers import Descent, Muon
from unbraid.progress import track
from unbraid.reading.groups import UNGROUPED
from unbraid.storage.tables import read_settings, read_table

BATCH, HELD_OUT, TOKENS_PER_PASS = 8, 32, 1024


def prompts_of_the_run(
    folder: Path, group: str, given: Sequence[list[int]] | None
) -> tuple[list[list[int]], int]:
    """Return the prompts to distil on, by default the run's, and the run's `max_new_tokens`."""
    samples = folder.resolve().parent.parent.parent / "samples.parquet"
    sample = read_settings(samples, "samples")["sample"] if samples.exists() else {}
    if given is None and samples.exists():
        rows = read_table(samples, "samples", ["group", "prompt_ids"]).to_pylist()
        given = [row["prompt_ids"] for row in rows if group in (row["group"], UNGROUPED)]
    prompts = sorted(map(list, set(map(tuple, given or []))))
    if len(prompts) < 5:
        raise UserError("This model has to be distilled, on at least 5 prompts. Give --prompts.")
    return prompts, sample.get("max_new_tokens", MAX_NEW_TOKENS)


def distilled(
    model: Factorization,
    responder: Responder,
    z: Tensor,
    prompts: list[list[int]],
    max_new_tokens: int,
    steps: int,
) -> tuple[PeftModel, float]:
    """Return the adapter, and its KL from the generator on held-out prompts, in nats a response."""
    rng, held_out = random.Random(0), min(HELD_OUT, len(prompts) // 5)
    shuffled = rng.sample(prompts, len(prompts))
    asked = (shuffled[:held_out] * HELD_OUT)[:HELD_OUT]
    asked += rng.choices(shuffled[held_out:], k=steps * BATCH // 2)
    with torch.no_grad():
        requests = [Request(ids, seed) for seed, ids in enumerate(asked)]
        condition = model.condition(z.expand(len(asked), -1))
        drawn = responder.respond(model.generator, requests, max_new_tokens, False, condition)
    examples = [Example(ids, row["response_ids"]) for ids, row in zip(asked, drawn, strict=True)]
    settings = model.settings
    student = with_adapter(model.base, settings["lora_rank"], settings["lora_alpha"])
    weights = get_peft_model_state_dict(model.generator, save_embedding_layers=False)
    set_peft_model_state_dict(student, weights)
    learned = [weight for weight in student.eval().parameters() if weight.requires_grad]
    descent = Descent([Muon(learned, settings["learning_rate"])], steps)
    for _ in track(range(steps), "distilling"):
        with torch.enable_grad():
            _mean_kl(model, student, z, rng.choices(examples[HELD_OUT:], k=BATCH))
        descent.step()
    with torch.no_grad():
        return student, _mean_kl(model, student, z, examples[:HELD_OUT])


def _mean_kl(model: Factorization, student: PeftModel, z: Tensor, examples: list[Example]) -> float:
    """Measure the KL from the generator to the student. If gradients are on, backpropagate it."""
    total = 0.0
    for rows in group_by_length(list(map(len, examples)), TOKENS_PER_PASS):
        batch = collate([examples[row] for row in rows], model.device)
        with torch.no_grad():
            teacher = model.predicting_states(batch, z.expand(len(rows), -1))

        def kl(log_probs: Tensor, span: slice, teacher: Tensor = teacher) -> list[Tensor]:
            target = log_probs_from(unwrap(model.generator), teacher[span]).detach()
            return [(target.exp() * (target - log_probs)).sum(1)]

        (by_token,) = in_chunks(unwrap(student), predicting_states(unwrap(student), batch), kl)
        loss = by_token.sum() / len(examples)
        if loss.requires_grad:
            loss.backward()
        total += loss.item()
    return total
