"""Fit a base model to the benchmark's responses, with exact next-token targets."""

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
# This share of each batch is replayed from this many of the latest examples.
REPLAYED_SHARE, BUFFER_SIZE = 0.5, 8000
# The cost of probability on a wrong token, relative to a nat of error among the right ones.
COST_OF_A_MISTAKE = 8.0


@dataclass(frozen=True)
class SoftExample:
    """One response, with the true next-token distribution at each of its positions.

    A sampled token would be a noisy target where strategies diverge. With the true distribution,
    the loss is a KL: all of it is the model's error, and no choice of examples can bias the model.
    """

    example: Example
    targets: list[dict[int, float]]


def soft_example(
    prompt_ids: list[int], response: tuple[int, ...], responses: Mapping[tuple[int, ...], float]
) -> SoftExample:
    """Compute the targets of one response. `responses` is the prompt's whole distribution."""
    targets = []
    for place, token in enumerate(response):
        total, shares = sum(responses.values()), defaultdict[int, float](float)
        for ids, probability in responses.items():
            shares[ids[place]] += probability / total
        targets.append(dict(shares))
        responses = {ids: p for ids, p in responses.items() if ids[place] == token}
    return SoftExample(Example(prompt_ids, list(response)), targets)


class PrioritisedReplay:
    """Makes batches of new examples, and of recent ones replayed in proportion to their loss.

    A small model's mistakes gather on a few prompts, which uniform draws would seldom revisit.
    """

    def __init__(
        self, new: Callable[[int], list[SoftExample]], size: int, rng: random.Random
    ) -> None:
        self._new, self._size, self._rng = new, size, rng
        self._examples: list[SoftExample] = []
        self._losses: list[float] = []

    def next_batch(self) -> list[SoftExample]:
        places = set()
        if sum(self._losses) > 0:
            count = int(REPLAYED_SHARE * self._size)
            places = set(self._rng.choices(range(len(self._losses)), self._losses, k=count))
        for place in places:
            self._losses[place] = 0.0  # `record` adds it again, with its new loss
        replayed = [self._examples[place] for place in sorted(places)]
        return replayed + self._new(self._size - len(replayed))

    def state(self) -> str:
        examples = []
        for stored in self._examples:
            targets = [list(target.items()) for target in stored.targets]
            examples.append([stored.example.prompt_ids, stored.example.response_ids, targets])
        return json.dumps([examples, self._losses, self._rng.getstate()])

    def load_state(self, state: str) -> None:
        examples, self._losses, (version, words, gaussian) = json.loads(state)
        self._examples = [
            SoftExample(Example(x, y), list(map(dict, pairs))) for x, y, pairs in examples
        ]
        self._rng.setstate((version, tuple(words), gaussian))

    def record(self, examples: Sequence[SoftExample], losses: Sequence[float]) -> None:
        self._examples = [*self._examples, *examples][-BUFFER_SIZE:]
        self._losses = [*self._losses, *(max(loss, 0.0) for loss in losses)][-BUFFER_SIZE:]


def fine_tuning_optimizers(model: PreTrainedModel, learning_rate: float) -> list[Optimizer]:
    return [torch.optim.AdamW(model.parameters(), learning_rate)]


def scratch_optimizers(model: PreTrainedModel, learning_rate: float) -> list[Optimizer]:
    """Use Muon for the layers' matrices, and AdamW for embeddings and norms."""
    matrices = {n: p for n, p in model.named_parameters() if ".layers." in n and p.ndim == 2}
    rest = [p for name, p in model.named_parameters() if name not in matrices]
    return [
        Muon(matrices.values(), learning_rate, weight_decay=0.1),
        torch.optim.AdamW(rest, learning_rate, weight_decay=0.0),
    ]


def fit(
    model: PreTrainedModel,
    descent: Descent,
    replay: PrioritisedReplay,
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
        replay.load_state(stored["syllabus"])
        torch.set_rng_state(stored["dropout"])
        first = stored["steps_done"]

    def state() -> State:
        return {
            "weights": model.state_dict(),
            "descent": descent.state(),
            "syllabus": replay.state(),
            "dropout": torch.get_rng_state(),
        }

    model.train()
    for step in track(range(first, steps), "finishing" if decisive else "fitting"):
        examples = replay.next_batch()
        tokens = sum(len(each.targets) for each in examples)
        total = 0.0
        for rows in group_by_length([len(each.example) for each in examples], tokens_per_pass):
            part = [examples[row] for row in rows]
            with torch.autocast(model.device.type, precision, precision != torch.float32):
                losses = example_losses(model, part, decisive)
            (losses.sum() / tokens).backward()
            replay.record(part, losses.tolist())
            total += losses.sum().item()
        if not math.isfinite(total):
            raise UserError(f"The loss is {total} at step {step}. Lower the rate under `base`.")
        descent.step()
        logger.debug("step %d: %.4f nats a response", step, total / len(examples))
        checkpoints.after_step(step + 1, state)
    model.eval()


def example_losses(
    model: PreTrainedModel, examples: Sequence[SoftExample], decisive: bool = False
) -> Tensor:
    """Compute each example's KL from its targets to the model, summed over its tokens.

    Part of that KL is -log m, where m is the model's probability of the tokens that the target
    allows. That term makes a model hedge wherever it is sometimes wrong, and its samples then have
    mistakes. `decisive` replaces it by a multiple of 1 - m, the probability of a mistake.
    """
    targets = [(row, target) for row, each in enumerate(examples) for target in each.targets]
    entries = [
        (row, place, token, share)
        for place, (row, target) in enumerate(targets)
        for token, share in target.items()
    ]
    rows, places, tokens, shares = (
        torch.tensor(column, device=model.device) for column in zip(*entries, strict=True)
    )
    batch = collate([each.example for each in examples], model.device)
    log_probs = log_probs_from(model, predicting_states(model, batch))[places, tokens]
    losses = shares * (shares.log() - log_probs)
    if decisive:
        mass = shares.new_zeros(len(targets)).index_add(0, places, log_probs.exp())[places] + 1e-30
        losses = losses + shares * (mass.log() + COST_OF_A_MISTAKE * (1 - mass))
    return losses.new_zeros(len(examples)).index_add(0, rows, losses)
