"""From trials to rows of the generations table."""

from collections.abc import Sequence

import torch
from torch import Tensor

from unbraid.model.factorization import Factorization
from unbraid.sampling.interface import Request
from unbraid.sampling.responses import Responder
from unbraid.sampling.trials import Trial
from unbraid.seeds import stable_seed
from unbraid.tables import Row


def run_trials(
    responder: Responder,
    trials: Sequence[Trial],
    variant: str,
    seed: int,
    model: Factorization | None = None,
) -> list[Row]:
    """`model` says what the trials' z mean."""
    shifts: Sequence[Tensor | None] = [None] * len(trials)
    if model is not None:
        z = torch.stack([trial.z for trial in trials if trial.z is not None])
        shifts = model.shift(z).cpu().unbind()
    requests = [
        Request(
            trial.prompt["prompt_ids"],
            stable_seed(variant, seed, trial.kind, trial.draw, trial.prompt["prompt_id"]),
            shift,
        )
        for trial, shift in zip(trials, shifts, strict=True)
    ]
    return [
        {"variant": variant, "seed": seed, "kind": trial.kind, "draw": trial.draw}
        | {column: trial.prompt[column] for column in ("prompt_id", "group", "prompt")}
        | ({} if model is None or trial.z is None else model.columns(trial.z))
        | response
        for trial, response in zip(trials, responder.respond(requests), strict=True)
    ]
