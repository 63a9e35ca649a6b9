"""Plain next-token training of a base model, on responses only."""

import json
import logging
import math
import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim import Optimizer
from transformers import PreTrainedModel

from unbraid.errors import UserError
from unbraid.model.backbone.batches import Example, collate, group_by_length
from unbraid.model.backbone.logits import log_probs_from
from unbraid.model.backbone.passes import predicting_states
from unbraid.model.folders.checkpoints import Checkpoints, State
from unbraid.model.training.optimizers import Descent, Muon
from unbraid.progress import track

logger = logging.getLogger(__name__)
# This share of each batch is drawn again from this many of the latest lessons.
REVIEWED_SHARE, REMEMBERED = 0.5, 8000
# The weight of a wrong token's chance, against a nat of error in the shares of the right ones.
COST_OF_A_MISTAKE = 8.0


@dataclass(frozen=True)
class Lesson:
    """One response, and for each of its tokens the true distribution given those before it.

    A sampled token would be a noisy target where strategies part. With the true distribution, a
    loss is a KL: all of it is the model's error, and no choice of lessons can bias the model.
    """

    example: Example
    targets: list[dict[int, float]]


def lesson(
    prompt_ids: list[int], response: tuple[int, ...], responses: Mapping[tuple[int, ...], float]
) -> Lesson:
    """Make the lesson for one response. `responses` is the prompt's whole distribution."""
    targets = []
    for place, token in enumerate(response):
        total, shares = sum(responses.values()), defaultdict[int, float](float)
        for ids, probability in responses.items():
            shares[ids[place]] += probability / total
        targets.append(dict(shares))
        responses = {ids: p for ids, p in responses.items() if ids[place] == token}
    return Lesson(Example(prompt_ids, list(response)), targets)


class Syllabus:
    """Batches of new lessons, and of recent ones drawn again in proportion to their loss.

    A small model's mistakes gather on few prompts, which uniform draws would seldom revisit.
    """

    def __init__(self, new: Callable[[int], list[Lesson]], size: int, rng: random.Random) -> None:
        self._new, self._size, self._rng = new, size, rng
        self._lessons: list[Lesson] = []
        self._losses: list[float] = []

    def next_batch(self) -> list[Lesson]:
        places = set()
        if sum(self._losses) > 0:
            count = int(REVIEWED_SHARE * self._size)
            places = set(self._rng.choices(range(len(self._losses)), self._losses, k=count))
        for place in places:
            self._losses[place] = 0.0  # it returns with its new loss
        reviewed = [self._lessons[place] for place in sorted(places)]
        return reviewed + self._new(self._size - len(reviewed))

    def state(self) -> str:
        lessons = []
        for stored in self._lessons:
            targets = [list(target.items()) for target in stored.targets]
            lessons.append([stored.example.prompt_ids, stored.example.response_ids, targets])
        return json.dumps([lessons, self._losses, self._rng.getstate()])

    def load_state(self, state: str) -> None:
        lessons, self._losses, (version, words, gaussian) = json.loads(state)
        self._lessons = [Lesson(Example(x, y), list(map(dict, pairs))) for x, y, pairs in lessons]
        self._rng.setstate((version, tuple(words), gaussian))

    def record(self, lessons: Sequence[Lesson], losses: Sequence[float]) -> None:
        self._lessons = [*self._lessons, *lessons][-REMEMBERED:]
        self._losses = [*self._losses, *(max(loss, 0.0) for loss in losses)][-REMEMBERED:]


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
