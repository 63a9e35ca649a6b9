"""Train an adapter to imitate a generator under one z, where that generator is no adapter."""

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from peft import PeftModel
from torch import Tensor

from unbraid.defaults import MAX_NEW_TOKENS
from unbraid.errors import UserError
from unbraid.model.backbone.batches import Example, group_by_length
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder
from unbraid.model.lengths import cap_of
from unbraid.model.training.optimizers import Descent, Muon
from unbraid.progress import track
from unbraid.reading.groups import UNGROUPED
from unbraid.storage.tables import among, read_table

BATCH, HELD_OUT, TOKENS_PER_PASS = 8, 64, 1024


class Lesson(NamedTuple):
    example: Example
    targets: tuple[Tensor, ...] = ()  # whatever its teacher has noted for each token


@dataclass(frozen=True)
class Teacher(ABC):
    """A generator under one z."""

    z: Tensor
    responder: Responder
    max_new_tokens: int

    @abstractmethod
    def student(self) -> tuple[PeftModel, float]:
        """Make the adapter as it starts, and say at what rate it should learn."""

    @abstractmethod
    def lessons(self, requests: Sequence[Request], for_training: bool) -> list[Lesson]:
        """Answer these requests."""

    @abstractmethod
    def kl(self, student: PeftModel, lessons: Sequence[Lesson]) -> Tensor:
        """The KL from the teacher to the student, summed over these lessons' tokens."""

    def control(self, examples: Sequence[Example]) -> float | None:
        """The share of these responses that follow z, if the teacher can tell."""
        return None


class Distilled(NamedTuple):
    student: PeftModel
    kl: float  # from the teacher on held-out prompts, in nats a response
    control: float | None  # on those prompts
    teachers_control: float | None


def prompts_of_the_run(
    folder: Path, group: str, given: Sequence[list[int]] | None
) -> tuple[list[list[int]], int]:
    """Return the prompts to distil on, and the run's `max_new_tokens`.

    By default they are the run's training prompts, so that its test prompts can judge the adapter.
    """
    samples = folder.resolve().parent.parent.parent / "samples.parquet"
    if given is None and samples.exists():
        columns, is_training = ["split", "group", "prompt_ids"], among("split", ["train"])
        rows = read_table(samples, "samples", columns, is_training).to_pylist()
        given = [row["prompt_ids"] for row in rows if group in (row["group"], UNGROUPED)]
    prompts = sorted(map(list, set(map(tuple, given or []))))
    if len(prompts) < 5:
        raise UserError("This model has to be distilled, on at least 5 prompts. Give --prompts.")
    return prompts, cap_of(samples) if samples.exists() else MAX_NEW_TOKENS


def distilled(teacher: Teacher, prompts: list[list[int]], steps: int) -> Distilled:
    """Train for `steps` on most of the prompts, and measure the result on the others."""
    rng, count = random.Random(0), min(HELD_OUT // 2, len(prompts) // 5)
    shuffled = rng.sample(prompts, len(prompts))
    held_out = [Request(shuffled[seed % count], seed) for seed in range(HELD_OUT)]
    others = shuffled[count:]
    asked = [Request(others[n % len(others)], HELD_OUT + n) for n in range(steps * BATCH // 2)]
    with torch.no_grad():
        lessons, tests = teacher.lessons(asked, True), teacher.lessons(held_out, False)
    torch.manual_seed(0)
    student, rate = teacher.student()
    learned = [weight for weight in student.eval().parameters() if weight.requires_grad]
    descent = Descent([Muon(learned, rate)], steps)
    twice = rng.sample(lessons, len(lessons)) + rng.sample(lessons, len(lessons))
    for step in track(range(steps), "distilling"):
        with torch.enable_grad():
            _mean_kl(teacher, student, twice[step * BATCH : (step + 1) * BATCH])
        descent.step()
    with torch.no_grad():
        kl, control = _mean_kl(teacher, student, tests), None
        if (teachers := teacher.control([each.example for each in tests])) is not None:
            drawn = teacher.responder.respond(student, held_out, teacher.max_new_tokens)
            pairs = zip(held_out, drawn, strict=True)
            control = teacher.control([Example(a.prompt_ids, b["response_ids"]) for a, b in pairs])
    return Distilled(student, kl, control, teachers)


def _mean_kl(teacher: Teacher, student: PeftModel, lessons: Sequence[Lesson]) -> float:
    """Measure the KL from the teacher to the student. If gradients are on, backpropagate it."""
    total = 0.0
    for rows in group_by_length([len(each.example) for each in lessons], TOKENS_PER_PASS):
        loss = teacher.kl(student, [lessons[row] for row in rows]) / len(lessons)
        if loss.requires_grad:
            loss.backward()
        total += loss.item()
    return total
