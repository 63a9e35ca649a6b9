"""Steering vectors: the mean difference that a value makes to a layer's states (Rimsky et al.)."""

from collections.abc import Sequence
from itertools import groupby, islice
from operator import itemgetter

import torch
from torch import Tensor

from unbraid.model.backbone.batches import examples_of
from unbraid.model.conditioning.layer_vectors import LayerVectors
from unbraid.model.features.extraction import read_states
from unbraid.model.steering.setup import Setup

MOST_PROMPTS, MOST_SAMPLES = 40, 8


class PlainVectors(LayerVectors):
    """Adds vectors at their own size, where `LayerVectors` scales them to the hidden state."""

    def unit(self, states: Tensor) -> float:
        return 1.0


def mean_differences(setup: Setup) -> list[Tensor]:
    """For each axis, how far each value moves the states: [values, layers, width].

    Responses are compared only within a prompt, on the prompts that show the most codes.
    """
    by_prompt = itemgetter("prompt_id")
    sets = (
        list(islice(samples, MOST_SAMPLES))
        for _, samples in groupby(sorted(setup.training, key=by_prompt), by_prompt)
    )
    varied = sorted(sets, key=lambda samples: -len({row["code"] for row in samples}))[:MOST_PROMPTS]
    rows = [row for samples in varied for row in samples]
    states = read_states(setup.base, examples_of(rows), setup.tokens_per_pass)["layer"][:, 1:]
    values, sizes = torch.tensor([row["values"] for row in rows]), list(map(len, varied))
    differences = []
    for axis, count in enumerate(setup.sizes):
        indicators = _centred(torch.eye(count)[values[:, axis]], sizes)
        totals = torch.einsum("rv,rlw->vlw", indicators, states)
        differences.append(totals / indicators.square().sum(0).clamp(min=1)[:, None, None])
    return differences


def at_one_layer(differences: Tensor, layer: int, scale: float) -> Tensor:
    """Make the conditioner's vectors, [values, its width], which are zero outside `layer`."""
    vectors = torch.zeros_like(differences)
    vectors[:, layer] = scale * differences[:, layer]
    return vectors.flatten(1)


def _centred(values: Tensor, sizes: Sequence[int]) -> Tensor:
    return torch.cat([part - part.mean(0) for part in values.split(list(sizes))])
