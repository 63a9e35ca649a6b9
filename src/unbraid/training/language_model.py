"""Plain next-token training of a base model, on responses only."""

import logging
import math
from collections.abc import Callable

import torch
from torch.optim import Optimizer
from transformers import PreTrainedModel

from unbraid.errors import UserError
from unbraid.model.batches import Example, collate, group_by_length
from unbraid.model.passes import token_losses
from unbraid.progress import track
from unbraid.training.optimizers import Descent, Muon

logger = logging.getLogger(__name__)


def scratch_optimizers(model: PreTrainedModel, learning_rate: float) -> list[Optimizer]:
    """Muon for the layers' matrices, and AdamW for embeddings and norms."""
    matrices = {n: p for n, p in model.named_parameters() if ".layers." in n and p.ndim == 2}
    rest = [p for name, p in model.named_parameters() if name not in matrices]
    return [
        Muon(matrices.values(), learning_rate, weight_decay=0.1),
        torch.optim.AdamW(rest, learning_rate, weight_decay=0.0),
    ]


def fit(
    model: PreTrainedModel,
    optimizers: list[Optimizer],
    next_examples: Callable[[], list[Example]],
    steps: int,
    tokens_per_pass: int,
) -> None:
    descent = Descent(optimizers, steps)
    model.train()
    for step in track(range(steps), "fitting"):
        examples = next_examples()
        tokens = sum(len(example.response_ids) for example in examples)
        total = 0.0
        for rows in group_by_length([len(example) for example in examples], tokens_per_pass):
            loss = token_losses(model, collate([examples[i] for i in rows], model.device)).sum()
            (loss / tokens).backward()
            total += loss.item()
        if not math.isfinite(total):
            raise UserError(f"The loss is {total} at step {step}. Lower the rate under `base`.")
        descent.step()
        logger.debug("step %d: %.4f nats a response", step, total / len(examples))
    model.eval()
