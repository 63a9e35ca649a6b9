"""The one loop that trains every variant."""

from __future__ import annotations

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import torch
from torch.optim import Optimizer

from unbraid.errors import UserError
from unbraid.model.batches import Example, collate, group_by_length
from unbraid.model.factorization import Factorization
from unbraid.progress import track
from unbraid.training.objective import beta_at, objective, reconstruction
from unbraid.training.optimizers import Descent, Muon
from unbraid.training.terms import Step, objective_terms

if TYPE_CHECKING:
    from unbraid.config.schema import Training

logger = logging.getLogger(__name__)


def train(
    model: Factorization,
    examples: Sequence[Example],
    scale: float,
    settings: Training,
    seed: int,
    tokens_per_pass: int,
) -> Iterator[dict[str, float]]:
    """Minimise J, yielding each step's record once the step is taken."""
    generator = torch.Generator().manual_seed(seed)
    everything = _stream(examples, settings["equal_groups"], generator)
    assigned = _stream(
        [e for e in examples if e.code is not None], settings["equal_groups"], generator
    )
    descent = Descent(_optimizers(model, settings), settings["steps"])
    size = settings["batch_size"]
    for number in track(range(settings["steps"]), "training"):
        step = Step(settings, scale, beta_at(number, settings), number < assigned_steps(settings))
        chosen = list(islice(assigned if step.follows_assignments else everything, size))
        noise = torch.randn(size, settings["latent_dimensions"], generator=generator)
        record = defaultdict(float, step=number + 1, beta=step.beta)
        for rows in group_by_length([len(example) for example in chosen], tokens_per_pass):
            batch = collate([chosen[row] for row in rows], model.device)
            terms = objective_terms(model, batch, noise[rows].to(model.device), step)
            j = objective(terms.reconstruction, terms.kl, step.beta, settings["free_nats"])
            ((j + terms.side_loss).sum() / size).backward()
            for name, values in {
                "reconstruction": terms.reconstruction,
                "base_reconstruction": reconstruction(batch.surprisal, batch, scale, settings),
                "kl": terms.kl,
            }.items():
                record[name] += values.sum().item() / size
        if not all(map(math.isfinite, record.values())):
            raise UserError(
                f"The loss stopped being a number at step {number + 1}. "
                "Lower this variant's learning rates."
            )
        descent.step()
        logger.debug("step %(step)d: R %(reconstruction).4f, KL %(kl).4f, beta %(beta).4g", record)
        yield record


def assigned_steps(settings: Training) -> int:
    """How many steps follow the first assignment, before the posterior takes over."""
    return (
        0
        if settings["start"] == "random"
        else round(settings["assigned_share"] * settings["steps"])
    )


def _optimizers(model: Factorization, settings: Training) -> list[Optimizer]:
    rates = {
        "router": settings["router_learning_rate"],
        "group_reader": settings["latent_learning_rate"],
        "posterior": settings["posterior_learning_rate"],
        "latent": settings["latent_learning_rate"],
        "bend": settings["latent_learning_rate"] / 3,
    }
    adapters, heads = [], []
    for name, weight in model.learned().items():
        if "lora_" in name:
            adapters.append(weight)
        else:
            heads.append({"params": [weight], "lr": rates[name.partition(".")[0]]})
    adapter_optimizer = Muon if settings["optimizer"] == "muon" else torch.optim.AdamW
    return [
        adapter_optimizer(adapters, lr=settings["learning_rate"], weight_decay=0.0),
        torch.optim.AdamW(heads, weight_decay=0.0),
    ]


def _stream(
    examples: Sequence[Example], equal_groups: bool, generator: torch.Generator
) -> Iterator[Example]:
    """Endless. With `equal_groups` the groups take turns, however many samples each has.

    A group with more assigned codes has more to learn: it gets a turn for each code but the first.
    """
    pools = defaultdict(list)
    for example in examples:
        pools[example.group if equal_groups else 0].append(example)
    turns = []
    for pool in pools.values():
        last_code = max(example.code or 0 for example in pool)
        turns += [_shuffled_forever(pool, generator)] * max(1, last_code)
    for turn in zip(*turns, strict=True):
        yield from turn


def _shuffled_forever(examples: Sequence[Example], generator: torch.Generator) -> Iterator[Example]:
    while True:
        for index in torch.randperm(len(examples), generator=generator).tolist():
            yield examples[index]
