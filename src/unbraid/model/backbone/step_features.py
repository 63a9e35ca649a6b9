"""What the frozen model offers at each decoding step: some hidden states, and its top tokens.

A guide's head reads nothing else of the model, and the sampler computes all of it anyway.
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

# The hidden states are read after these shares of the layers. Changing either constant would break
# stored heads.
DEPTHS = (0.5, 0.75, 1.0)
CANDIDATES = 48


class StepFeatures(NamedTuple):
    """The head's input at some decoding steps. Every tensor has a row for each position."""

    states: Tensor  # [positions, depths * width], normalised, in float16
    candidates: Tensor  # [positions, candidates]: the likeliest tokens, the likeliest first
    log_probs: Tensor  # [positions, candidates]

    @classmethod
    def of(cls, states: Tensor, log_probs: Tensor) -> "StepFeatures":
        """Build the features from `captured_states` and all tokens' log-probabilities."""
        top = _likeliest(log_probs)
        return cls(states, top.indices.int(), top.values)

    @classmethod
    def joined(cls, parts: Sequence["StepFeatures"]) -> "StepFeatures":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def at(self, positions: Tensor | slice | list[int]) -> "StepFeatures":
        return StepFeatures(*(each[positions] for each in self))

    def to(self, device: torch.device | str) -> "StepFeatures":
        return StepFeatures(*(each.to(device) for each in self))

    def split(self, lengths: Sequence[int]) -> list["StepFeatures"]:
        parts = zip(*(each.split(list(lengths)) for each in self), strict=True)
        return [StepFeatures(*part) for part in parts]


def bytes_per_position(model: PreTrainedModel) -> int:
    return int(2 * len(DEPTHS) * model.config.get_text_config().hidden_size + 8 * CANDIDATES)


@contextmanager
def capturing_states(model: PreTrainedModel) -> Iterator[dict[int, Tensor]]:
    """Capture the latest pass's output at each of DEPTHS, as [tokens, width], by its index."""
    layers, outputs = decoder_layers(model), dict[int, Tensor]()

    def keep(depth: int, output: Any) -> None:
        states = output[0] if isinstance(output, tuple) else output
        # Gemma 3n has several streams, of which the first is the main one.
        outputs[depth] = (states[0] if states.ndim == 4 else states).flatten(0, 1)

    watched = [layers[max(0, round(depth * len(layers)) - 1)] for depth in DEPTHS]
    with hooked([(layer, partial(keep, depth)) for depth, layer in enumerate(watched)]):
        yield outputs


def captured_states(outputs: dict[int, Tensor], tokens: Tensor) -> Tensor:
    """Select and normalise some tokens' hidden states from what `capturing_states` captured."""
    return torch.cat([normalised(outputs[n][tokens]) for n in range(len(DEPTHS))], 1).half()


@torch.no_grad()
def read_step_features(
    model: PreTrainedModel, examples: Sequence[Example], tokens_per_pass: int
) -> list[StepFeatures]:
    """Compute, for each example, the features before every response token. They go to the CPU."""
    found: dict[int, StepFeatures] = {}
    for rows in group_by_prompt(examples, tokens_per_pass):
        batch = collate([examples[row] for row in rows], model.device)
        with capturing_states(model) as outputs:
            reading = read(model, batch.ids, batch.lengths - 1)
        numbers = torch.arange(len(reading.states), device=model.device)
        tokens = replace(reading, states=numbers).predicting(batch)
        log_probs, candidates = in_chunks(
            model, reading.states[tokens], lambda each, _: list(_likeliest(each))
        )
        features = StepFeatures(captured_states(outputs, tokens), candidates.int(), log_probs).to(
            "cpu"
        )
        lengths = [len(examples[row].response_ids) for row in rows]
        found.update(zip(rows, features.split(lengths), strict=True))
    return [found[row] for row in range(len(examples))]


def _likeliest(log_probs: Tensor) -> Any:
    return log_probs.topk(min(CANDIDATES, log_probs.shape[1]))
