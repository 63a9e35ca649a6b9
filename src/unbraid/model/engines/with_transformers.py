"""The built-in sampler.

It has its own loop because `generate` applies top-k and the model's generation config, shares one
random stream between rows, and runs finished rows until the last one ends.
"""

import random
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.defaults import TOKENS_PER_PASS
from unbraid.model.backbone.hidden_states import captured_states, capturing_states
from unbraid.model.backbone.logits import MAX_LOGITS, pick, scores_of
from unbraid.model.backbone.products import prepacked
from unbraid.model.backbone.step_features import StepFeatures
from unbraid.model.conditioning.base import Condition
from unbraid.model.engines.decoders import Cohort, assign_rows, decoder_for, rows_that_fit
from unbraid.model.engines.interface import (
    Completion,
    Draw,
    Ending,
    Guidance,
    Recorder,
    Redraw,
    Request,
)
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
    tokens_per_pass: int = TOKENS_PER_PASS  # of the prompts that are read at once

    @torch.inference_mode()
    def sample(
        self,
        requests: Sequence[Request],
        max_new_tokens: int,
        greedy: bool = False,
        condition: Condition | Guidance | None = None,
        redraw: Redraw | None = None,
    ) -> list[Completion]:
        """Return a completion for each request, sampled at its temperature without truncation.

        `greedy` takes the likeliest token instead. `condition` has a row for each request. The
        further draws that `redraw` asks for join the running batch, and only it sees them.
        """
        run = _Run(self, requests, max_new_tokens, greedy, condition, redraw)
        with prepacked(self.model, max_new_tokens):
            done = dict(track(run.completions(), "sampling", len(requests)))
        return [done[number] for number in range(len(requests))]


@dataclass
class _Running:
    """A response that is being drawn."""

    slot: int
    stream: random.Random
    ids: list[int] = field(default_factory=list)
    scores: list[list[float]] = field(default_factory=list)
    log_weight: float = 0.0


class _Run:
    """The state of one call of `sample`."""

    def __init__(
        self,
        sampler: TransformersSampler,
        requests: Sequence[Request],
        max_new_tokens: int,
        greedy: bool,
        condition: Condition | Guidance | None,
        redraw: Redraw | None,
    ) -> None:
        self._sampler, self._requests, self._greedy = sampler, requests, greedy
        self._guidance = condition if isinstance(condition, Guidance) else None
        device, on_passes = sampler.model.device, None
        if isinstance(condition, Condition):
            on_passes = replace(condition, vectors=condition.vectors.to(device))
        self._decoder = decoder_for(sampler.model, on_passes, max_new_tokens)
        self._starts, self._redraw = _starts(requests, on_passes), redraw
        longest = max((len(request.prompt_ids) for request in requests), default=0)
        size = min(sampler.batch_size, rows_that_fit(sampler.model, longest + max_new_tokens))
        self._size, self._free_slots = size, list(range(size))
        self._tilter = self._guidance.tilter(size) if self._guidance else None
        self._waiting, self._running = deque[Draw](), dict[Draw, _Running]()

    def completions(self) -> Iterator[tuple[int, Completion]]:
        """Yield each request's number and its first draw's completion, as soon as that ends."""
        redraw, cohorts, ended = self._redraw, list[Cohort](), list[tuple[Draw, Completion]]()
        self._wait([*map(Draw, range(len(self._requests))), *(redraw([]) if redraw else [])])
        while self._waiting or cohorts:
            passes = [self._pass(cohorts)] if cohorts else []
            needed = min(len(self._waiting), FREE_SHARE * self._size)
            has_room = (
                len(self._free_slots) >= needed if self._decoder.mixes_cohorts else not cohorts
            )
            if self._waiting and has_room:
                cohorts.append(self._cohort())
                passes.append(self._pass(cohorts[-1:]))
            draws, rows, first_row = list[Draw](), list[int](), 0
            for cohort in cohorts:
                draws += cohort.row_of
                rows += [first_row + row for row in cohort.row_of.values()]
                first_row += len(cohort.leaders)
            self._step(draws, rows, *(_joined(each) for each in zip(*passes, strict=True)))
            for draw, completion in [each for cohort in cohorts for each in self._branch(cohort)]:
                ended += [(draw, completion)] if redraw else []
                if not draw.attempt:
                    yield draw.request, completion
            cohorts = [cohort for cohort in cohorts if cohort.row_of]
            # Checking costs less in bulk, so it waits until a new cohort could make use of it.
            if redraw and ended and len(ended) >= FREE_SHARE * len(self._running):
                self._wait(redraw(ended))
                ended = []

    def _wait(self, draws: Sequence[Draw]) -> None:
        # Sorting puts prompts of similar length into one cohort, and equal prompts side by side.
        self._waiting += sorted(draws, key=lambda draw: self._starts[draw.request])

    def _cohort(self) -> Cohort:
        """Start as many waiting draws as have a slot, and whose prompts fit in one pass."""
        cohort, row_of, tokens = Cohort({}, [], []), dict[Start, int](), 0
        while self._waiting and self._free_slots:
            if (start := self._starts[request := self._waiting[0].request]) not in row_of:
                if row_of and (tokens + start[0]) > self._sampler.tokens_per_pass:
                    break
                row_of[start], tokens = len(row_of), tokens + start[0]
                cohort.leaders.append(request)
            cohort.row_of[draw := self._waiting.popleft()] = row_of[start]
            stream = random.Random(draw.as_request(self._requests).seed)
            self._running[draw] = _Running(self._free_slots.pop(), stream)
        if self._guidance:
            pairs = [(self._running[draw].slot, draw.request) for draw in cohort.row_of]
            self._guidance.start(*torch.tensor(pairs, device=self._sampler.model.device).T)
        return cohort

    def _pass(self, cohorts: list[Cohort]) -> tuple[Tensor, Tensor]:
        """Run one pass. Return each row's logits and, if they are needed, its hidden states."""
        needs_states = bool(self._guidance and self._guidance.reads_hidden_states)
        with capturing_states(self._sampler.model, needs_states) as outputs:
            if cohorts[0].age:
                logits, places = self._decoder.advance(cohorts)
            else:
                prompts = [self._requests[number].prompt_ids for number in cohorts[0].leaders]
                logits, places = self._decoder.start(cohorts[0], prompts)
        return logits, captured_states(outputs, places) if outputs else logits[:, :0]

    def _step(self, draws: list[Draw], rows: list[int], logits: Tensor, states: Tensor) -> None:
        """Draw the next token of each of these responses. `rows` gives their rows in the pass."""
        recorder, tilter, running = self._sampler.recorder, self._tilter, self._running
        # One copy to the device and one back are the step's only waits for a GPU.
        table = [
            [
                row,
                running[e].slot,
                running[e].stream.random(),
                self._requests[e.request].temperature,
            ]
            for row, e in zip(rows, draws, strict=True)
        ]
        columns = torch.tensor(table, dtype=torch.float64, device=logits.device).T
        (places, slots), uniforms, temperatures = columns[:2].long(), columns[2], columns[3].float()
        at_once = max(1, LOGITS_AT_ONCE[logits.device.type] // logits.shape[1])
        log_probs, all_features = logits.float(), []
        for some in log_probs.split(at_once):
            some.copy_(some.log_softmax(1))
            all_features += [StepFeatures.of(some)] if recorder or tilter else []
        if all_features:
            features = StepFeatures.joined(all_features)
            features = (features._replace(states=states) if states.numel() else features).at(places)
        if recorder:
            recorder.add([draw.request for draw in draws], features)
        tilts, results = tilter.tilts(slots, features) if tilter else None, []
        for span in (slice(first, first + at_once) for first in range(0, len(rows), at_once)):
            own = weights = log_probs[places[span]]
            if tilts is not None:
                weights = own.scatter_add(1, features.candidates[span].long(), tilts[span])
            chances = (weights / temperatures[span, None]).softmax(1)
            tokens = weights.argmax(1) if self._greedy else pick(chances, uniforms[span])
            at = tokens[:, None]
            log_weights = (own.gather(1, at) - chances.gather(1, at).log())[:, 0]
            scores = scores_of(own, tokens) if self._sampler.keeps_scores else []
            results.append(torch.stack([tokens.float(), log_weights, *scores], 1))
        result = torch.cat(results)
        if tilter:
            tilter.follow(slots, result[:, 0].long())
        for draw, (token, log_weight, *its_scores) in zip(draws, result.tolist(), strict=True):
            running[draw].ids.append(int(token))
            running[draw].scores += [its_scores] if its_scores else []
            running[draw].log_weight += log_weight if tilter else 0

    def _branch(self, cohort: Cohort) -> Iterator[tuple[Draw, Completion]]:
        """Yield the responses that have ended, and give each distinct continuation a cache row."""
        cohort.age, branch_of = cohort.age + 1, {}
        for draw, row in cohort.row_of.items():
            finished = self._sampler.ending.is_reached((own := self._running[draw]).ids)
            if finished or cohort.age == self._decoder.max_new_tokens:
                self._free_slots.append(self._running.pop(draw).slot)
                scores = list(map(list, zip(*own.scores, strict=True))) or None
                yield draw, Completion(own.ids, finished, scores, own.log_weight)
            else:
                branch_of[draw] = row, own.ids[-1]
        leader_of = {branch: draw.request for draw, branch in branch_of.items()}
        new_row_of = dict(zip(leader_of, assign_rows([row for row, _ in leader_of]), strict=True))
        branches = sorted(leader_of, key=new_row_of.__getitem__)
        parents = [row for row, _ in branches]
        if parents and parents != list(range(len(cohort.leaders))):
            self._decoder.reorder(cohort, parents)
        cohort.row_of = {draw: new_row_of[branch] for draw, branch in branch_of.items()}
        cohort.leaders = [leader_of[branch] for branch in branches]
        cohort.next_tokens = [token for _, token in branches]


def _joined(parts: Sequence[Tensor]) -> Tensor:
    """Concatenate tensors, without copying if there is only one."""
    return parts[0] if len(parts) == 1 else torch.cat([part.to(parts[-1].dtype) for part in parts])


def _starts(requests: Sequence[Request], condition: Condition | None) -> list[Start]:
    prompts = [tuple(request.prompt_ids) for request in requests]
    vectors = condition.row_keys() if condition else [b""] * len(requests)
    return list(zip(map(len, prompts), prompts, vectors, strict=True))
