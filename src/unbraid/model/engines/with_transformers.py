"""The built-in sampler.

It has its own loop because `generate` applies top-k and the model's generation config, shares one
random stream between rows, and runs finished rows until the last one ends.
"""

import random
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.model.backbone.logits import COLUMNS, MAX_LOGITS, pick, scores_of
from unbraid.model.backbone.products import prepacked
from unbraid.model.backbone.step_features import StepFeatures, captured_states, capturing_states
from unbraid.model.conditioning.base import Condition
from unbraid.model.engines.decoders import Cohort, assign_rows, decoder_for, rows_that_fit
from unbraid.model.engines.interface import Completion, Ending, Guidance, Recorder, Request
from unbraid.progress import track

# A new cohort starts once this share of the batch is free. A lower share makes many small ones.
FREE_SHARE = 1 / 3
# On a CPU, this many logits stay in the processor's cache from one operation to the next.
LOGITS_AT_ONCE = MAX_LOGITS | {"cpu": 2**18}
# What a response starts from: its prompt's length, its prompt's tokens, and its z's key.
Start = tuple[int, tuple[int, ...], bytes]


@dataclass(frozen=True)
class TransformersSampler:
    model: PreTrainedModel
    ending: Ending
    batch_size: int
    keeps_scores: bool = False  # whether completions carry their tokens' COLUMNS
    recorder: Recorder | None = None

    @torch.inference_mode()
    def sample(
        self,
        requests: Sequence[Request],
        max_new_tokens: int,
        greedy: bool = False,
        condition: Condition | Guidance | None = None,
    ) -> list[Completion]:
        """Return a completion for each request, sampled at its temperature without truncation.

        `greedy` takes the likeliest token instead. `condition` has a row for each request.
        """
        run = _Run(self, requests, max_new_tokens, greedy, condition)
        with prepacked(self.model, max_new_tokens):
            done = dict(track(run.completions(), "sampling", len(requests)))
        return [done[number] for number in range(len(requests))]


class _Run:
    """The state of one call of `sample`. A request's number is its index."""

    def __init__(
        self,
        sampler: TransformersSampler,
        requests: Sequence[Request],
        max_new_tokens: int,
        greedy: bool,
        condition: Condition | Guidance | None,
    ) -> None:
        self._sampler, self._requests, self._greedy = sampler, requests, greedy
        self._guidance = condition if isinstance(condition, Guidance) else None
        device, on_passes = sampler.model.device, None
        if isinstance(condition, Condition):
            on_passes = replace(condition, vectors=condition.vectors.to(device))
        self._decoder = decoder_for(sampler.model, on_passes, max_new_tokens)
        self._starts = _starts(requests, on_passes)
        self._streams = [random.Random(request.seed) for request in requests]
        self._temperatures = torch.tensor([each.temperature for each in requests], device=device)
        self._responses: list[list[int]] = [[] for _ in requests]
        self._scores: list[list[list[float]]] = [[] for _ in requests]

    def completions(self) -> Iterator[tuple[int, Completion]]:
        """Yield each request's number and its completion, as soon as that ends."""
        # Sorting puts prompts of similar length into one cohort, and equal prompts side by side.
        waiting = deque(sorted(range(len(self._requests)), key=self._starts.__getitem__))
        longest = max((len(request.prompt_ids) for request in self._requests), default=0)
        fitting = rows_that_fit(self._sampler.model, longest + self._decoder.max_new_tokens)
        size, cohorts = min(self._sampler.batch_size, fitting), list[Cohort]()
        while waiting or cohorts:
            passes = [self._pass(cohorts)] if cohorts else []
            free = size - sum(len(cohort.row_of) for cohort in cohorts)
            needed = min(len(waiting), FREE_SHARE * size) if self._decoder.mixes_cohorts else size
            if waiting and free >= needed:
                cohorts.append(self._cohort([waiting.popleft() for _ in range(free) if waiting]))
                passes.append(self._pass(cohorts[-1:]))
            numbers, rows, first_row = list[int](), list[int](), 0
            for cohort in cohorts:
                numbers += cohort.row_of
                rows += [first_row + row for row in cohort.row_of.values()]
                first_row += len(cohort.leaders)
            logits, states = (_joined(each) for each in zip(*passes, strict=True))
            tokens = self._draw(numbers, rows, logits, states)
            for number, token in zip(numbers, tokens, strict=True):
                self._responses[number].append(token)
            for cohort in cohorts:
                yield from self._branch(cohort)
            cohorts = [cohort for cohort in cohorts if cohort.row_of]

    def _cohort(self, numbers: list[int]) -> Cohort:
        leader_of = {self._starts[number]: number for number in numbers}
        row_of = {start: row for row, start in enumerate(leader_of)}
        return Cohort({n: row_of[self._starts[n]] for n in numbers}, list(leader_of.values()), [])

    def _pass(self, cohorts: list[Cohort]) -> tuple[Tensor, Tensor]:
        """Run one pass. Return each row's logits and, if they are needed, its hidden states."""
        needs_states = bool(self._guidance or self._sampler.recorder)
        with capturing_states(self._sampler.model) if needs_states else nullcontext() as outputs:
            if cohorts[0].age:
                logits, places = self._decoder.advance(cohorts)
            else:
                prompts = [self._requests[number].prompt_ids for number in cohorts[0].leaders]
                logits, places = self._decoder.start(cohorts[0], prompts)
        return logits, captured_states(outputs, places) if outputs else logits[:, :0]

    def _draw(
        self, numbers: list[int], rows: list[int], logits: Tensor, states: Tensor
    ) -> list[int]:
        """Draw the next token of each of these requests. `rows` gives their rows in the pass."""
        device, recorder, tilts = logits.device, self._sampler.recorder, None
        asked, places = (torch.tensor(each, device=device) for each in (numbers, rows))
        at_once = max(1, LOGITS_AT_ONCE[device.type] // logits.shape[1])
        log_probs, all_features = logits.float(), []
        for some, their_states in zip(log_probs.split(at_once), states.split(at_once), strict=True):
            some.copy_(some.log_softmax(1))
            all_features += [StepFeatures.of(their_states, some)] if states.numel() else []
        if all_features:
            features = StepFeatures.joined(all_features).at(places)
            if recorder:
                recorder.add(numbers, features)
            if self._guidance:
                tilts = self._guidance.tilts(asked, features)
        uniforms = torch.tensor([self._streams[n].random() for n in numbers], dtype=torch.float64)
        drawn, scores = [], []
        for span in (slice(first, first + at_once) for first in range(0, len(rows), at_once)):
            own = weights = log_probs[places[span]]
            if tilts is not None:
                weights = own.scatter_add(1, features.candidates[span].long(), tilts[span])
            weights = weights / self._temperatures[asked[span], None]
            drawn.append(
                weights.argmax(1) if self._greedy else pick(weights.softmax(1), uniforms[span])
            )
            if self._sampler.keeps_scores:
                scores += torch.stack(scores_of(own, drawn[-1]), 1).tolist()
        for number, its_scores in zip(numbers, scores, strict=False):
            self._scores[number].append(its_scores)
        if self._guidance:
            self._guidance.follow(asked, torch.cat(drawn))
        return list(torch.cat(drawn).tolist())

    def _branch(self, cohort: Cohort) -> Iterator[tuple[int, Completion]]:
        """Yield the responses that have ended, and give each distinct continuation a cache row."""
        cohort.age, branch_of = cohort.age + 1, {}
        for number, row in cohort.row_of.items():
            finished = self._sampler.ending.is_reached(response := self._responses[number])
            if finished or cohort.age == self._decoder.max_new_tokens:
                scores = [[each[n] for each in self._scores[number]] for n in range(len(COLUMNS))]
                self._scores[number].clear()
                yield number, Completion(response, finished, scores if scores[0] else None)
            else:
                branch_of[number] = row, response[-1]
        leader_of = {branch: number for number, branch in branch_of.items()}
        new_row_of = dict(zip(leader_of, assign_rows([row for row, _ in leader_of]), strict=True))
        branches = sorted(leader_of, key=new_row_of.__getitem__)
        parents = [row for row, _ in branches]
        if parents and parents != list(range(len(cohort.leaders))):
            self._decoder.reorder(cohort, parents)
        cohort.row_of = {number: new_row_of[branch] for number, branch in branch_of.items()}
        cohort.leaders = [leader_of[branch] for branch in branches]
        cohort.next_tokens = [token for _, token in branches]


def _joined(parts: Sequence[Tensor]) -> Tensor:
    """Concatenate tensors, without copying if there is only one."""
    return parts[0] if len(parts) == 1 else torch.cat([part.to(parts[-1].dtype) for part in parts])


def _starts(requests: Sequence[Request], condition: Condition | None) -> list[Start]:
    prompts = [tuple(request.prompt_ids) for request in requests]
    vectors = condition.row_keys() if condition else [b""] * len(requests)
    return list(zip(map(len, prompts), prompts, vectors, strict=True))
