"""Steering vectors: the mean difference that a value makes to a layer's states (Rimsky et al.)."""

from collections.abc import Sequence
from itertools import groupby, islice
from operator import itemgetter

import torch
from torch import Tensor

from unbraid.model.conditioning.layer_vectors import LayerVectors
from unbraid.model.features.extraction import read_states
from unbraid.model.steering.setup import Setup, examples_of

MOST_PROMPTS, MOST_SAMPLES = 40, 8


class PlainVectors(LayerVectors):
    def unit(self, states: Tensor) -> float:
        return 1.0


def mean_differences(setup: Setup) -> list[Tensor]:
    """For each axis, [values, layers, width]. Only responses to one prompt are compared."""
    by_prompt = itemgetter("prompt_id")
    sets = (
        list(islice(own, MOST_SAMPLES))
        for _, own in groupby(sorted(setup.training, key=by_prompt), by_prompt)
    )
    varied = sorted(sets, key=lambda own: -len({row["code"] for row in own}))[:MOST_PROMPTS]
    rows = [row for own in varied for row in own]
    states = read_states(setup.base, examples_of(rows), setup.tokens_per_pass)["layer"][:, 1:]
    values, sizes = torch.tensor([row["values"] for row in rows]), list(map(len, varied))
    differences = []
    for axis, count in enumerate(setup.sizes):
        has = _centred(torch.eye(count)[values[:, axis]], sizes)
        totals = torch.einsum("rv,rlw->vlw", has, states)
        differences.append(totals / has.square().sum(0).clamp(min=1)[:, None, None])
    return differences


def at_one_layer(differences: Tensor, layer: int, scale: float) -> Tensor:
    """[values, the conditioner's width]."""
    vectors = torch.zeros_like(differences)
    vectors[:, layer] = scale * differences[:, layer]
    return vectors.flatten(1)


def _centred(values: Tensor, sizes: Sequence[int]) -> Tensor:
    return torch.cat([each - each.mean(0) for each in values.split(list(sizes))])
