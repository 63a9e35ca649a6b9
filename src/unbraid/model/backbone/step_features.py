"""What the frozen model shows before each token: some hidden states, and the likeliest tokens.

A guide's head reads nothing else of the model. The sampler computes all of it anyway.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.model.backbone.batches import Example, collate, group_by_prompt
from unbraid.model.backbone.hooks import decoder_layers, hooked
from unbraid.model.backbone.logits import in_chunks
from unbraid.model.backbone.passes import normalised, read

# The states are those after these shares of the layers. Stored heads depend on both constants.
DEPTHS = (0.5, 0.75, 1.0)
CANDIDATES = 48


class Outlook(NamedTuple):
    """Each tensor has a row for each position at which a token is to be chosen."""

    states: Tensor  # [positions, depths * width], normalised, in float16
    candidates: Tensor  # [positions, candidates]: the likeliest tokens, the likeliest first
    log_probs: Tensor  # theirs

    @classmethod
    def of(cls, states: Tensor, log_probs: Tensor) -> "Outlook":
        """Make it from `watched_states` and the log-probabilities of the whole vocabulary."""
        top = _likeliest(log_probs)
        return cls(states, top.indices.int(), top.values)

    @classmethod
    def joined(cls, parts: Sequence["Outlook"]) -> "Outlook":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def at(self, positions: Tensor | slice | list[int]) -> "Outlook":
        return Outlook(*(each[positions] for each in self))

    def to(self, device: torch.device | str) -> "Outlook":
        return Outlook(*(each.to(device) for each in self))

    def split(self, lengths: Sequence[int]) -> list["Outlook"]:
        parts = zip(*(each.split(list(lengths)) for each in self), strict=True)
        return [Outlook(*part) for part in parts]


def bytes_per_position(model: PreTrainedModel) -> int:
    return int(2 * len(DEPTHS) * model.config.get_text_config().hidden_size + 8 * CANDIDATES)


@contextmanager
def watching(model: PreTrainedModel) -> Iterator[dict[int, Tensor]]:
    """Keep the watched layers' outputs in the latest pass, as [tokens, width] by their depth."""
    layers, outputs = decoder_layers(model), dict[int, Tensor]()

    def keep(depth: int, output: Any) -> None:
        states = output[0] if isinstance(output, tuple) else output
        # Gemma 3n has several streams, of which the first is the main one.
        outputs[depth] = (states[0] if states.ndim == 4 else states).flatten(0, 1)

    watched = [layers[max(0, round(depth * len(layers)) - 1)] for depth in DEPTHS]
    with hooked([(layer, partial(keep, depth)) for depth, layer in enumerate(watched)]):
        yield outputs


def watched_states(outputs: dict[int, Tensor], tokens: Tensor) -> Tensor:
    """The states of an `Outlook` at these tokens of a pass, from what `watching` kept."""
    return torch.cat([normalised(outputs[n][tokens]) for n in range(len(DEPTHS))], 1).half()


@torch.no_grad()
def read_outlooks(
    model: PreTrainedModel, examples: Sequence[Example], tokens_per_pass: int
) -> list[Outlook]:
    """For each example, the outlook before each token of its response, on the CPU."""
    found: dict[int, Outlook] = {}
    for rows in group_by_prompt(examples, tokens_per_pass):
        batch = collate([examples[row] for row in rows], model.device)
        with watching(model) as outputs:
            reading = read(model, batch.ids, batch.lengths - 1)
        numbers = torch.arange(len(reading.states), device=model.device)
        tokens = replace(reading, states=numbers).predicting(batch)
        log_probs, candidates = in_chunks(
            model, reading.states[tokens], lambda each, _: list(_likeliest(each))
        )
        outlook = Outlook(watched_states(outputs, tokens), candidates.int(), log_probs).to("cpu")
        lengths = [len(examples[row].response_ids) for row in rows]
        found.update(zip(rows, outlook.split(lengths), strict=True))
    return [found[row] for row in range(len(examples))]


def _likeliest(log_probs: Tensor) -> Any:
    return log_probs.topk(min(CANDIDATES, log_probs.shape[1]))
