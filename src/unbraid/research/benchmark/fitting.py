"""Plain next-token training of a base model, on responses only."""

import logging
import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim import Optimizer
from transformers import PreTrainedModel

from unbraid.errors import UserError
from unbraid.model.backbone.batches import collate, group_by_length
from unbraid.model.backbone.logits import log_probs_from
from unbraid.model.backbone.passes import predicting_states
from unbraid.model.folders.checkpoints import Checkpoints, State
from unbraid.model.training.optimizers import Descent, Muon
from unbraid.progress import track
from unbraid.research.benchmark.lessons import Lesson, Syllabus

logger = logging.getLogger(__name__)
# The weight of a wrong token's chance, against a nat of error in the shares of the right ones.
COST_OF_A_MISTAKE = 8.0


def fine_tuning_optimizers(model: PreTrainedModel, learning_rate: float) -> list[Optimizer]:
    return [torch.optim.AdamW(model.parameters(), learning_rate)]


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
    descent: Descent,
    syllabus: Syllabus,
    steps: int,
    tokens_per_pass: int,
    checkpoints: Checkpoints,
    decisive: bool,
    precision: torch.dtype,
) -> None:
    """Train, or resume training. The weights stay in float32, whatever the passes' `precision`."""
    first = 0
    if stored := checkpoints.stored:
        model.load_state_dict(stored["weights"])
        descent.load_state(stored["descent"])
        syllabus.load_state(stored["syllabus"])
        torch.set_rng_state(stored["dropout"])
        first = stored["steps_done"]

    def state() -> State:
        return {
            "weights": model.state_dict(),
            "descent": descent.state(),
            "syllabus": syllabus.state(),
            "dropout": torch.get_rng_state(),
        }

    model.train()
    for step in track(range(first, steps), "finishing" if decisive else "fitting"):
        lessons = syllabus.next_batch()
        tokens = sum(len(lesson.targets) for lesson in lessons)
        total = 0.0
        for rows in group_by_length([len(lesson.example) for lesson in lessons], tokens_per_pass):
            part = [lessons[row] for row in rows]
            with torch.autocast(model.device.type, precision, precision != torch.float32):
                losses = lesson_losses(model, part, decisive)
            (losses.sum() / tokens).backward()
            syllabus.record(part, losses.tolist())
            total += losses.sum().item()
        if not math.isfinite(total):
            raise UserError(f"The loss is {total} at step {step}. Lower the rate under `base`.")
        descent.step()
        logger.debug("step %d: %.4f nats a response", step, total / len(lessons))
        checkpoints.after_step(step + 1, state)
    model.eval()


def lesson_losses(
    model: PreTrainedModel, lessons: Sequence[Lesson], decisive: bool = False
) -> Tensor:
    """For each lesson, the KL from its targets to the model, summed over its tokens.

    Part of that KL is -log m, where m is the mass on tokens that the target allows. It has a
    model hedge wherever it is sometimes wrong, and samples then follow the hedge. `decisive` puts
    1 - m in its place, which is the chance of a mistake itself.
    """
    targets = [(row, target) for row, lesson in enumerate(lessons) for target in lesson.targets]
    entries = [
        (row, place, token, share)
        for place, (row, target) in enumerate(targets)
        for token, share in target.items()
    ]
    rows, places, tokens, shares = (
        torch.tensor(column, device=model.device) for column in zip(*entries, strict=True)
    )
    batch = collate([lesson.example for lesson in lessons], model.device)
    log_probs = log_probs_from(model, predicting_states(model, batch))[places, tokens]
    losses = shares * (shares.log() - log_probs)
    if decisive:
        mass = shares.new_zeros(len(targets)).index_add(0, places, log_probs.exp())[places] + 1e-30
        losses = losses + shares * (mass.log() + COST_OF_A_MISTAKE * (1 - mass))
    return losses.new_zeros(len(lessons)).index_add(0, rows, losses)
