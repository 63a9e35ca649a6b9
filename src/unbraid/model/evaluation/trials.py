"""Which responses to generate for evaluation, and with which z.

With x the prompt of a draw, and x' another of its group:

    marginal   on x, with a fresh z from the router
    pair       on x and on x', with one z from the router on x
    repeat     on x again, with the pair's z
    spread     on every prompt, with router draws far apart; `draw` is their rank
    centre     on every prompt, with each centre of the router's draws; `draw` is its number
"""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.model.backbone.batches import Example
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder
from unbraid.seeds import stable_seed
from unbraid.storage.tables import Row

if TYPE_CHECKING:
    # Only for types, so that an edit of training does not redo the base model's generations.
    from unbraid.model.factorization import Factorization

SPREAD = 5


@dataclass(frozen=True)
class Trial:
    kind: str
    draw: int
    prompt: Row
    z: Tensor | None
    repeat: int = 0  # tells apart trials that are otherwise the same

    def seed(self, variant: str, seed: int) -> int:
        again = [self.repeat] if self.repeat else []
        return stable_seed(variant, seed, self.kind, self.draw, self.prompt["prompt_id"], *again)


class Choices:
    """Chooses z for one group's prompts, which are identified by index.

    This class is for the base model, which has no z, so that every sample is independent.
    """

    def from_router(self, prompts: Sequence[int]) -> Sequence[Tensor | None]:
        return [None] * len(prompts)

    def spread(self, prompt: int, count: int) -> Sequence[Tensor | None]:
        return [None] * count

    def centres(self) -> Sequence[Tensor]:
        return []


class LatentChoices(Choices):
    def __init__(
        self, model: Factorization, prompts: Sequence[Row], seed: int, tokens_per_pass: int
    ) -> None:
        self._latent, self._rng = model.latent, torch.Generator().manual_seed(seed)
        group = model.latent.group_index(prompts[0]["group"])
        examples = [Example(row["prompt_ids"], [], group=group) for row in prompts]
        self._prior = model.prior(examples, tokens_per_pass)

    def from_router(self, prompts: Sequence[int]) -> Sequence[Tensor]:
        return list(self._latent.draw(self._prior, prompts, self._rng))

    def spread(self, prompt: int, count: int) -> Sequence[Tensor]:
        return list(self._latent.spread(self._prior, prompt, count, self._rng))

    def centres(self) -> Sequence[Tensor]:
        return list(self._latent.centres(self._prior, self._rng))


def marginal_trials(prompts: Sequence[Row], choices: Choices, draws: int) -> list[Trial]:
    indices = [draw % len(prompts) for draw in range(draws)]
    latents = choices.from_router(indices)
    return [Trial("marginal", d, prompts[indices[d]], latents[d]) for d in range(draws)]


def pair_trials(prompts: Sequence[Row], choices: Choices, draws: int) -> list[Trial]:
    """List the pairs, each with its repeat. Every variant gets the same pairs of prompts."""
    count, trials = len(prompts), []
    rng = random.Random(stable_seed("pairs", prompts[0]["prompt_id"]))
    for draw, z in enumerate(choices.from_router([draw % count for draw in range(draws)])):
        first, second = prompts[draw % count], prompts[(draw + rng.randrange(1, count)) % count]
        trials += [
            Trial("pair", draw, first, z),
            Trial("pair", draw, second, z),
            Trial("repeat", draw, first, z),
        ]
    return trials


def all_trials(
    prompts: Sequence[Row], choices: Choices, draws: int, repeats: int = 1, labelled: bool = True
) -> list[Trial]:
    """List one group's trials of every kind. A centre is tried `repeats` times on each prompt.

    Without labels there are no spreads. Pairs then need a classifier to judge them, so they are
    left out unless there are at least two centres.
    """
    trials = marginal_trials(prompts, choices, draws)
    if labelled:
        trials += pair_trials(prompts, choices, draws)
    centres = choices.centres()
    for index, prompt in enumerate(prompts):
        spread = choices.spread(index, SPREAD) if labelled else []
        trials += [Trial("spread", rank, prompt, z) for rank, z in enumerate(spread)]
        for repeat in range(repeats):
            trials += [Trial("centre", n, prompt, z, repeat) for n, z in enumerate(centres)]
    if not labelled and len(centres) > 1 and len(prompts) > 1:
        trials += pair_trials(prompts, choices, draws)
    return trials


def run_trials(
    responder: Responder,
    model: Factorization | PreTrainedModel,
    trials: Sequence[Trial],
    variant: str,
    seed: int,
    max_new_tokens: int,
) -> list[Row]:
    """Generate each trial's response, as a row of the generations table."""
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
