"""Guided targets, where the exact ones are known."""

import random

import pytest
import torch
from support import CPU

from unbraid.model.backbone.batches import Example, collate
from unbraid.model.training.guidance import Guide


def test_targets_are_the_base_models_given_the_value():
    rng = random.Random(0)
    responses = [rng.choices([1, 2, 3], k=2) for _ in range(3000)]
    # The value is whether a 3 appears.
    examples = [Example([n // 6], ids, code=int(3 in ids)) for n, ids in enumerate(responses)]
    asked = [
        Example([0], [1, 1], code=0),
        Example([0], [1, 3], code=1),
        Example([0], [3, 1], code=1),
    ]
    is_open = torch.tensor([[False], [False], [False], [True]])
    tilt = Guide(examples, [[2]]).tilt(collate([*asked, asked[0]], CPU), is_open)
    base = torch.tensor([[0, 1, 1, 1]] * 8) / 3
    threes = torch.cat([tilt(base[:3], slice(0, 3)), tilt(base[3:], slice(3, 8))])[:, 3]
    assert threes.tolist() == pytest.approx([0, 0, 0.6, 1, 0.6, 1 / 3, 1 / 3, 1 / 3], abs=0.12)


def test_strength_is_the_power_of_the_tilt():
    rng = random.Random(0)
    responses = [rng.choices([1, 2, 3], k=2) for _ in range(600)]
    examples = [Example([n // 6], ids, code=int(3 in ids)) for n, ids in enumerate(responses)]
    batch, base = collate([Example([0], [3], code=1)], CPU), torch.tensor([[0, 1, 1, 1]]) / 3
    once, twice = (
        Guide(examples, [[2]], strength).tilt(batch, torch.tensor([[False]]))(base, slice(0, 1))
        for strength in (1, 2)
    )
    assert once[0, 3] > 0.5
    torch.testing.assert_close(twice, once**2 / (once**2).sum())
