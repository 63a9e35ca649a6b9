"""The one loop that trains every variant."""

from __future__ import annotations

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.distributions import kl_divergence
from torch.optim import Optimizer

from unbraid.errors import UserError
from unbraid.model.batches import Batch, Example, collate, group_by_length
from unbraid.model.factorization import Factorization
from unbraid.progress import track
from unbraid.training.objective import beta_at, objective, reconstruction
from unbraid.training.optimizers import Descent, Muon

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
    stream = _shuffled_forever(examples, generator)
    descent = Descent(_optimizers(model, settings), settings["steps"])
    size = settings["batch_size"]
    for step in track(range(settings["steps"]), "training"):
        chosen = list(islice(stream, size))
        noise = torch.randn(size, settings["latent_dimensions"], generator=generator)
        beta = beta_at(step, settings)
        record = defaultdict(float, step=step + 1, beta=beta)
        for rows in group_by_length([len(example) for example in chosen], tokens_per_pass):
            batch = collate([chosen[row] for row in rows], model.device)
            r, kl = objective_terms(model, batch, noise[rows].to(model.device), scale, settings)
            (objective(r, kl, beta).sum() / size).backward()
            b = batch.surprisal
            base_r = reconstruction(b, b, batch.in_response, scale, settings)
            for name, values in {
                "reconstruction": r,
                "base_reconstruction": base_r,
                "kl": kl,
            }.items():
                record[name] += values.sum().item() / size
        if not all(map(math.isfinite, record.values())):
            raise UserError(
                f"The loss stopped being a number at step {step + 1}. "
                "Lower this variant's learning rates."
            )
        descent.step()
        logger.debug("step %(step)d: R %(reconstruction).4f, KL %(kl).4f, beta %(beta).4g", record)
        yield record


def objective_terms(
    model: Factorization, batch: Batch, noise: Tensor, scale: float, settings: Training
) -> tuple[Tensor, Tensor]:
    """R and KL(q || r) for each row. `noise` is the standard normal draw behind each z."""
    posterior = model.infer(batch)
    losses = model.token_losses(batch, posterior.mean + posterior.stddev * noise)
    return (
        reconstruction(losses, batch.surprisal, batch.in_response, scale, settings),
        kl_divergence(posterior, model.route(batch)),
    )


def _optimizers(model: Factorization, settings: Training) -> list[Optimizer]:
    adapters = [p for name, p in model.learned().items() if "lora_" in name]
    adapter_optimizer = Muon if settings["optimizer"] == "muon" else torch.optim.AdamW
    heads = [
        {"params": model.latent.router.parameters(), "lr": settings["router_learning_rate"]},
        {"params": model.latent.posterior.parameters(), "lr": settings["posterior_learning_rate"]},
        {"params": model.latent.projection.parameters(), "lr": settings["latent_learning_rate"]},
    ]
    return [
        adapter_optimizer(adapters, lr=settings["learning_rate"], weight_decay=0.0),
        torch.optim.AdamW(heads, weight_decay=0.0),
    ]


def _shuffled_forever(examples: Sequence[Example], generator: torch.Generator) -> Iterator[Example]:
    while True:
        for index in torch.randperm(len(examples), generator=generator).tolist():
            yield examples[index]
