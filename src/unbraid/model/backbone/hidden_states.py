"""The hidden states that the heads of release 0.5 read, in place of the logits."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.model.backbone.hooks import decoder_layers, hooked
from unbraid.model.backbone.passes import normalised

DEPTHS = (0.5, 0.75, 1.0)  # the states are read after these shares of the layers


@contextmanager
def capturing_states(model: PreTrainedModel, is_wanted: bool) -> Iterator[dict[int, Tensor]]:
    """Capture the latest pass's output at each of DEPTHS, as [tokens, width], by its index."""
    outputs = dict[int, Tensor]()

    def keep(depth: int, output: Any) -> None:
        states = output[0] if isinstance(output, tuple) else output
        # Gemma 3n has several streams, of which the first is the main one.
        outputs[depth] = (states[0] if states.ndim == 4 else states).flatten(0, 1)

    layers = list(decoder_layers(model)) if is_wanted else []
    watched = [layers[max(0, round(depth * len(layers)) - 1)] for depth in DEPTHS if is_wanted]
    with hooked([(layer, partial(keep, depth)) for depth, layer in enumerate(watched)]):
        yield outputs


def captured_states(outputs: dict[int, Tensor], tokens: Tensor) -> Tensor:
    """Select and normalise some tokens' hidden states from what `capturing_states` captured."""
    return torch.cat([normalised(outputs[n][tokens]) for n in range(len(DEPTHS))], 1).half()
