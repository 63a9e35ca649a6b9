"""Distil a generator under one z into a LoRA adapter, if it is not an adapter already."""

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from peft import PeftModel, get_peft_model_state_dict, set_peft_model_state_dict
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.defaults import MAX_NEW_TOKENS
from unbraid.errors import UserError
from unbraid.model.backbone.adapters import unwrap, with_adapter
from unbraid.model.backbone.batches import Example, collate, group_by_length
from unbraid.model.backbone.logits import in_chunks, log_probs_from
from unbraid.model.backbone.passes import predicting_states
from unbraid.model.backbone.step_features import StepFeatures
from unbraid.model.conditioning.base import Condition
from unbraid.model.engines.interface import Guidance, Request
from unbraid.model.engines.responder import Responder
from unbraid.model.factorization import Factorization
from unbraid.model.guiding.axis_values import OPEN
from unbraid.model.guiding.guided import Guided
from unbraid.model.guiding.head import option_shares
from unbraid.model.samples import cap_of
from unbraid.model.training.optimizers import Descent, Muon
from unbraid.progress import track
from unbraid.reading.groups import UNGROUPED
from unbraid.storage.tables import among, read_table

BATCH, HELD_OUT, TOKENS_PER_PASS = 8, 64, 1024
# The adapter that a guide is distilled into. The lower layers get none, which saves their backward
# pass.
RANK, LEARNING_RATE, FROZEN_SHARE = 16, 2e-3, 0.5


class Rollout(NamedTuple):
    example: Example
    targets: tuple[Tensor, ...] = ()  # what the teacher recorded for each token


@dataclass(frozen=True)
class Teacher(ABC):
    """A generator under one z, which the student adapter imitates."""

    z: Tensor
    responder: Responder
    max_new_tokens: int

    @abstractmethod
    def student(self) -> tuple[PeftModel, float]:
        """Return the student's initial adapter, and its learning rate."""

    @abstractmethod
    def rollouts(self, requests: Sequence[Request], for_training: bool) -> list[Rollout]:
        """Generate the teacher's response to each request."""

    @abstractmethod
    def kl(self, student: PeftModel, rollouts: Sequence[Rollout]) -> Tensor:
        """Return the KL from the teacher to the student, summed over the responses' tokens."""

    def control(self, examples: Sequence[Example]) -> float | None:
        """Return the share of these responses that follow z, or None if the teacher cannot tell."""
        return None

    def sample(
        self,
        model: PreTrainedModel | PeftModel,
        requests: Sequence[Request],
        condition: Condition | Guidance | None = None,
    ) -> list[Example]:
        drawn = self.responder.respond(model, requests, self.max_new_tokens, False, condition)
        pairs = zip(requests, drawn, strict=True)
        return [Example(request.prompt_ids, row["response_ids"]) for request, row in pairs]


class Distilled(NamedTuple):
    student: PeftModel
    kl: float  # from the teacher on held-out prompts, in nats a response
    control: float | None  # on the held-out prompts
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
        rollouts, tests = teacher.rollouts(asked, True), teacher.rollouts(held_out, False)
    torch.manual_seed(0)
    student, rate = teacher.student()
    learned = [weight for weight in student.eval().parameters() if weight.requires_grad]
    descent = Descent([Muon(learned, rate)], steps)
    twice = rng.sample(rollouts, len(rollouts)) + rng.sample(rollouts, len(rollouts))
    for step in track(range(steps), "distilling"):
        with torch.enable_grad():
            _mean_kl(teacher, student, twice[step * BATCH : (step + 1) * BATCH])
        descent.step()
    with torch.no_grad():
        kl, control = _mean_kl(teacher, student, tests), None
        if (teachers_control := teacher.control([each.example for each in tests])) is not None:
            control = teacher.control(teacher.sample(student, held_out))
    return Distilled(student, kl, control, teachers_control)


def _mean_kl(teacher: Teacher, student: PeftModel, rollouts: Sequence[Rollout]) -> float:
    """Measure the KL from the teacher to the student. If gradients are on, backpropagate it."""
    total = 0.0
    for rows in group_by_length([len(each.example) for each in rollouts], TOKENS_PER_PASS):
        loss = teacher.kl(student, [rollouts[row] for row in rows]) / len(rollouts)
        if loss.requires_grad:
            loss.backward()
        total += loss.item()
    return total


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

    def rollouts(self, requests: Sequence[Request], for_training: bool) -> list[Rollout]:
        condition = self.model.condition(self.z.expand(len(requests), -1))
        return list(map(Rollout, self.sample(self.model.generator, requests, condition)))

    def kl(self, student: PeftModel, rollouts: Sequence[Rollout]) -> Tensor:
        batch = collate([each.example for each in rollouts], self.model.device)
        with torch.no_grad():
            states = self.model.predicting_states(batch, self.z.expand(len(rollouts), -1))

        def kl(log_probs: Tensor, span: slice) -> list[Tensor]:
            target = log_probs_from(unwrap(self.model.generator), states[span]).detach()
            return [(target.exp() * (target - log_probs)).sum(1)]

        return in_chunks(unwrap(student), predicting_states(unwrap(student), batch), kl)[0].sum()


@dataclass(frozen=True)
class GuidedTeacher(Teacher):
    """A guide. The targets are its probabilities of the candidates, and of all other tokens."""

    model: Guided

    def student(self) -> tuple[PeftModel, float]:
        return with_adapter(self.model.base, RANK, RANK, FROZEN_SHARE), LEARNING_RATE

    def rollouts(self, requests: Sequence[Request], for_training: bool) -> list[Rollout]:
        # A student will sometimes stray, and must learn to recover. So half of the training
        # responses are steered at half the tilt, while their targets keep the full tilt.
        obedience = torch.tensor([1, 0.5 if for_training else 1]).repeat(len(requests))
        guide = self.model.condition(self.z.expand(len(requests), -1))
        recording = _RecordingGuidance(guide, obedience[: len(requests)].to(self.model.base.device))
        examples = self.sample(self.model.base, requests, recording)
        targets = (
            tuple(map(torch.stack, zip(*records, strict=True))) for records in recording.records
        )
        return list(map(Rollout, examples, targets))

    def kl(self, student: PeftModel, rollouts: Sequence[Rollout]) -> Tensor:
        batch = collate([each.example for each in rollouts], self.model.base.device)
        candidates, targets = map(torch.cat, zip(*(each.targets for each in rollouts), strict=True))

        def kl(log_probs: Tensor, span: slice) -> list[Tensor]:
            own = log_probs.gather(1, candidates[span].long())
            rest = (1 - own.exp().sum(1, keepdim=True)).clamp(min=1e-6).log()
            target = targets[span]
            return [(target.xlogy(target) - target * torch.cat([own, rest], 1)).sum(1)]

        return in_chunks(unwrap(student), predicting_states(unwrap(student), batch), kl)[0].sum()

    def control(self, examples: Sequence[Example]) -> float | None:
        group, asked = int(self.z[0]), self.z[1:]
        examples = [Example(each.prompt_ids, each.response_ids, group=group) for each in examples]
        read = self.model.posterior(examples, TOKENS_PER_PASS)["chances"].argmax(2)
        return float(((read == asked) | (asked == OPEN)).all(1).float().mean())


class _RecordingGuidance(Guidance):
    """Records each request's candidates and targets, and scales the tilts by `obedience`."""

    def __init__(self, guide: Guidance, obedience: Tensor) -> None:
        self._guide, self._obedience = guide, obedience
        self.records: list[list[tuple[Tensor, Tensor]]] = [[] for _ in obedience]

    def tilts(self, requests: Tensor, features: StepFeatures) -> Tensor:
        tilts = self._guide.tilts(requests, features)
        targets = (option_shares(features).log() + torch.nn.functional.pad(tilts, (0, 1))).softmax(
            1
        )
        for request, *record in zip(requests.tolist(), features.candidates, targets, strict=True):
            self.records[request].append((record[0], record[1]))
        return tilts * self._obedience[requests, None]

    def follow(self, requests: Tensor, tokens: Tensor) -> None:
        self._guide.follow(requests, tokens)
