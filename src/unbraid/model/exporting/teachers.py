"""The two kinds of generator that an adapter can be distilled from."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from peft import PeftModel, get_peft_model_state_dict, set_peft_model_state_dict
from torch import Tensor

from unbraid.model.backbone.adapters import unwrap, with_adapter
from unbraid.model.backbone.batches import Example, collate
from unbraid.model.backbone.logits import in_chunks, log_probs_from
from unbraid.model.backbone.outlooks import Outlook
from unbraid.model.backbone.passes import predicting_states
from unbraid.model.engines.interface import Guidance, Request
from unbraid.model.exporting.distillation import TOKENS_PER_PASS, Lesson, Teacher
from unbraid.model.factorization import Factorization
from unbraid.model.guiding.axis_values import OPEN
from unbraid.model.guiding.guided import Guided
from unbraid.model.guiding.head import option_shares

# A guide's adapter. It leaves the lower layers alone, which spares their backward pass.
RANK, LEARNING_RATE, FROZEN_SHARE = 16, 2e-3, 0.5


@dataclass(frozen=True)
class TrainedTeacher(Teacher):
    """A trained generator. The student starts as its adapter, and has to do without its z."""

    model: Factorization

    def student(self) -> tuple[PeftModel, float]:
        settings = self.model.settings
        student = with_adapter(self.model.base, settings["lora_rank"], settings["lora_alpha"])
        weights = get_peft_model_state_dict(self.model.generator, save_embedding_layers=False)
        set_peft_model_state_dict(student, weights)
        return student, settings["learning_rate"]

    def lessons(self, requests: Sequence[Request], for_training: bool) -> list[Lesson]:
        model, condition = (
            self.model.generator,
            self.model.condition(self.z.expand(len(requests), -1)),
        )
        drawn = self.responder.respond(model, requests, self.max_new_tokens, False, condition)
        pairs = zip(requests, drawn, strict=True)
        return [Lesson(Example(request.prompt_ids, row["response_ids"])) for request, row in pairs]

    def kl(self, student: PeftModel, lessons: Sequence[Lesson]) -> Tensor:
        batch = collate([each.example for each in lessons], self.model.device)
        with torch.no_grad():
            states = self.model.predicting_states(batch, self.z.expand(len(lessons), -1))

        def kl(log_probs: Tensor, span: slice) -> list[Tensor]:
            target = log_probs_from(unwrap(self.model.generator), states[span]).detach()
            return [(target.exp() * (target - log_probs)).sum(1)]

        return in_chunks(unwrap(student), predicting_states(unwrap(student), batch), kl)[0].sum()


@dataclass(frozen=True)
class GuidedTeacher(Teacher):
    """A guide. Its targets are the chances of its candidates, and of all other tokens together."""

    model: Guided

    def student(self) -> tuple[PeftModel, float]:
        return with_adapter(self.model.base, RANK, RANK, FROZEN_SHARE), LEARNING_RATE

    def lessons(self, requests: Sequence[Request], for_training: bool) -> list[Lesson]:
        # A student will miss some turns, and must learn what to do then. So half of the responses
        # that it learns from are steered only half as hard as their targets say.
        obedience = torch.tensor([1, 0.5 if for_training else 1]).repeat(len(requests))
        guide = self.model.condition(self.z.expand(len(requests), -1))
        noting = _Noting(guide, obedience[: len(requests)].to(self.model.base.device))
        drawn = self.responder.respond(
            self.model.base, requests, self.max_new_tokens, False, noting
        )
        return [
            Lesson(
                Example(request.prompt_ids, row["response_ids"]),
                tuple(map(torch.stack, zip(*notes, strict=True))),
            )
            for request, row, notes in zip(requests, drawn, noting.notes, strict=True)
        ]

    def kl(self, student: PeftModel, lessons: Sequence[Lesson]) -> Tensor:
        batch = collate([each.example for each in lessons], self.model.base.device)
        candidates, targets = map(torch.cat, zip(*(each.targets for each in lessons), strict=True))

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


class _Noting(Guidance):
    """Notes each request's candidates and targets, and follows the guide by its `obedience`."""

    def __init__(self, guide: Guidance, obedience: Tensor) -> None:
        self._guide, self._obedience = guide, obedience
        self.notes: list[list[tuple[Tensor, Tensor]]] = [[] for _ in obedience]

    def tilts(self, requests: Tensor, outlook: Outlook) -> Tensor:
        tilts = self._guide.tilts(requests, outlook)
        targets = (option_shares(outlook).log() + torch.nn.functional.pad(tilts, (0, 1))).softmax(1)
        for request, *note in zip(requests.tolist(), outlook.candidates, targets, strict=True):
            self.notes[request].append((note[0], note[1]))
        return tilts * self._obedience[requests, None]

    def follow(self, requests: Tensor, tokens: Tensor) -> None:
        self._guide.follow(requests, tokens)
