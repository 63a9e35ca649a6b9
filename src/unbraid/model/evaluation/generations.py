"""Generate the responses of evaluation's trials, as rows of the generations table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from transformers import PreTrainedModel

from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder
from unbraid.model.evaluation.trials import Trial
from unbraid.storage.tables import Row

if TYPE_CHECKING:
    from unbraid.model.factorization import Factorization


def run_trials(
    responder: Responder,
    model: Factorization | PreTrainedModel,
    trials: Sequence[Trial],
    variant: str,
    seed: int,
    max_new_tokens: int,
) -> list[Row]:
    rows = [
        {"variant": variant, "seed": seed, "kind": trial.kind, "draw": trial.draw}
        | {column: trial.prompt[column] for column in ("prompt_id", "group", "prompt")}
        for trial in trials
    ]
    requests = [Request(trial.prompt["prompt_ids"], trial.seed(variant, seed)) for trial in trials]
    if isinstance(model, PreTrainedModel):
        responses = responder.respond(model, requests, max_new_tokens)
    else:
        latents = torch.stack([trial.z for trial in trials if trial.z is not None])
        rows = [row | model.latent.columns(z) for row, z in zip(rows, latents, strict=True)]
        condition = model.condition(latents)
        responses = responder.respond(model.generator, requests, max_new_tokens, False, condition)
    return [row | response for row, response in zip(rows, responses, strict=True)]
