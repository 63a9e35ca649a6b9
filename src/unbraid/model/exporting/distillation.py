"""Distil a generator under one z into a LoRA adapter, if it is not an adapter already."""

import random
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import torch
from peft import PeftModel, get_peft_model_state_dict, set_peft_model_state_dict
from torch import Tensor

from unbraid.defaults import TOKENS_PER_PASS
from unbraid.errors import UserError
from unbraid.model.backbone.adapters import unwrap, with_adapter
from unbraid.model.backbone.batches import collate, examples_of, group_by_length
from unbraid.model.backbone.logits import in_chunks, log_probs_from, score, surprisal_of
from unbraid.model.backbone.passes import predicting_states
from unbraid.model.factorization import Factorization
from unbraid.model.steering.generator import CheckedGenerator, Sampling
from unbraid.model.training.optimizers import Descent, Muon
from unbraid.progress import track
from unbraid.storage.tables import Row

BATCH, HELD_OUT, MOST_HELD_OUT_PROMPTS = 8, 128, 32
# The adapter that a guide is distilled into. The lower layers get none, which saves their backward
# pass.
RANK, LEARNING_RATE, FROZEN_SHARE = 16, 1e-3, 0.5


@dataclass(frozen=True)
class Teacher(ABC):
    """A generator under one z, which the student adapter imitates."""

    generator: CheckedGenerator
    z: Tensor
    asked: Mapping[int, int]  # the values of axes that its responses are checked for
    max_new_tokens: int

    @abstractmethod
    def student(self) -> tuple[PeftModel, float]:
        """Return the student's initial adapter, and its learning rate."""

    @abstractmethod
    def loss(self, student: PeftModel, rows: Sequence[Row]) -> Tensor:
        """Return the student's loss on these responses of the teacher's, summed over tokens."""

    def kl(self, student: PeftModel, rows: Sequence[Row]) -> float:
        """Estimate the KL from the teacher to the student, in nats a response."""
        return self.mean_loss(student, rows)

    def respond(self, prompts: Sequence[Row], first_seed: int) -> list[Row]:
        count, how = len(prompts), Sampling(self.max_new_tokens)
        seeds, z = range(first_seed, first_seed + count), self.z.expand(count, -1)
        drawn = self.generator.draw(prompts, z, [self.asked] * count, seeds, how).chosen()
        return [prompt | row for prompt, row in zip(prompts, drawn, strict=True)]

    def mean_loss(self, student: PeftModel, rows: Sequence[Row]) -> float:
        """Compute the loss a response. If gradients are on, backpropagate it."""
        total = 0.0
        for some in group_by_length(list(map(len, examples_of(rows))), TOKENS_PER_PASS // 2):
            loss = self.loss(student, [rows[row] for row in some]) / len(rows)
            if loss.requires_grad:
                loss.backward()
            total += loss.item()
        return total


class Distilled(NamedTuple):
    student: PeftModel
    kl: float  # from the teacher on held-out prompts, in nats a response
    held_out: list[Row]  # the teacher's responses to those prompts


def distilled(teacher: Teacher, prompts: Sequence[Row], steps: int) -> Distilled:
    """Train for `steps` on most of the prompts, and measure the result on the others."""
    rng, count = random.Random(0), min(MOST_HELD_OUT_PROMPTS, len(prompts) // 5)
    shuffled = rng.sample(prompts, len(prompts))
    asked = [shuffled[count + n % (len(prompts) - count)] for n in range(steps * BATCH // 2)]
    with torch.no_grad():
        drawn = teacher.respond([shuffled[n % count] for n in range(HELD_OUT)] + asked, 0)
    held_out = drawn[:HELD_OUT]
    tests, hits = ([e for e in some if e["is_hit"]] for some in (held_out, drawn[HELD_OUT:]))
    if not (tests and hits):
        raise UserError("The generator gave no response with this strategy. Ask for fewer axes.")
    torch.manual_seed(0)
    student, rate = teacher.student()
    learned = [weight for weight in student.eval().parameters() if weight.requires_grad]
    descent, order = Descent([Muon(learned, rate)], steps), list[Row]()
    while len(order) < steps * BATCH:
        order += rng.sample(hits, len(hits))
    for step in track(range(steps), "distilling"):
        with torch.enable_grad():
            teacher.mean_loss(student, order[step * BATCH : (step + 1) * BATCH])
        descent.step()
    with torch.no_grad():
        return Distilled(student, teacher.kl(student, tests), held_out)


@dataclass(frozen=True)
class TrainedTeacher(Teacher):
    """A trained generator. The student starts as a copy of its adapter, but gets no z."""

    model: Factorization

    def student(self) -> tuple[PeftModel, float]:
        settings = self.model.settings
        student = with_adapter(self.model.base, settings["lora_rank"], settings["lora_alpha"])
        weights = get_peft_model_state_dict(self.model.generator, save_embedding_layers=False)
        set_peft_model_state_dict(student, weights)
        return student, settings["learning_rate"]

    def loss(self, student: PeftModel, rows: Sequence[Row]) -> Tensor:
        batch = collate(examples_of(rows), self.model.device)
        with torch.no_grad():
            states = self.model.predicting_states(batch, self.z.expand(len(rows), -1))

        def kl(log_probs: Tensor, span: slice) -> list[Tensor]:
            target = log_probs_from(unwrap(self.model.generator), states[span]).detach()
            return [(target.exp() * (target - log_probs)).sum(1)]

        return in_chunks(unwrap(student), predicting_states(unwrap(student), batch), kl)[0].sum()


@dataclass(frozen=True)
class GuidedTeacher(Teacher):
    """A guide with its check. Only whole responses show the check, so the student learns those."""

    def student(self) -> tuple[PeftModel, float]:
        return with_adapter(self.generator.model.base, RANK, RANK, FROZEN_SHARE), LEARNING_RATE

    def loss(self, student: PeftModel, rows: Sequence[Row]) -> Tensor:
        batch, model = collate(examples_of(rows), student.device), unwrap(student)

        def surprisal(log_probs: Tensor, span: slice) -> list[Tensor]:
            return [surprisal_of(log_probs, batch.targets[span])]

        return in_chunks(model, predicting_states(model, batch), surprisal)[0].sum()

    def kl(self, student: PeftModel, rows: Sequence[Row]) -> float:
        """A hit's probability is the guide's, divided by the chance of a hit.

        The harmonic number of the misses before a hit estimates minus the log of that chance.
        """
        scores = score(self.generator.model.base, examples_of(rows), TOKENS_PER_PASS)
        log_teacher = [
            -sum(own["surprisal"])
            - row.get("log_weight", 0)
            + sum(1 / n for n in range(1, row["first_misses"] + 1))
            for row, own in zip(rows, scores, strict=True)
        ]
        return max(0.0, fmean(log_teacher) + self.mean_loss(student, rows))
