"""Settings that save memory leave the gradients as they were."""

from functools import cache

import pytest
import torch
from support import ARCHITECTURES, disturbed, random_examples, tiny_model, variant

from unbraid.model.backbone.adapters import unwrap
from unbraid.model.backbone.memory import enable_checkpointing
from unbraid.model.training.data import Draw
from unbraid.model.training.loop import add_gradients
from unbraid.model.training.objective import Step

DRAW = Draw(random_examples(12), torch.randn(12, 3, generator=torch.Generator().manual_seed(0)))
pytestmark = [
    pytest.mark.parametrize("architecture", ARCHITECTURES),
    pytest.mark.parametrize("codes", [0, 3], ids=["gaussian", "categorical"]),
]


def gradient(architecture, codes, tokens_per_pass=10**6, dtype=torch.float32, prepare=None):
    model = disturbed(tiny_model(architecture).to(dtype), codes=codes and {"only": codes}, by=0.03)
    for adapter in model.adapters().values() if prepare else ():
        prepare(unwrap(adapter))
    add_gradients(model, DRAW, Step(variant("warm_start"), 1.0, 0.1), tokens_per_pass)
    return torch.cat([weight.grad.flatten() for weight in model.learned().values()])


@cache
def plain_gradient(architecture, codes):
    return gradient(architecture, codes)


def test_accumulation(architecture, codes):
    whole, split = plain_gradient(architecture, codes), gradient(architecture, codes, 40)
    torch.testing.assert_close(split, whole, atol=1e-5, rtol=1e-3)


def test_checkpointing(architecture, codes):
    def with_passes_counted(setting):
        passes = []

        def prepare(model):
            setting(model)
            layer = next(each for name, each in model.named_modules() if name.endswith(".0.mlp"))
            layer.register_forward_pre_hook(lambda *_: passes.append(1))

        return gradient(architecture, codes, prepare=prepare), len(passes)

    (plain, once), (recomputed, twice) = map(with_passes_counted, (id, enable_checkpointing))
    assert twice > once
    torch.testing.assert_close(recomputed, plain)


def test_bfloat16(architecture, codes):
    full, half = (
        plain_gradient(architecture, codes),
        gradient(architecture, codes, dtype=torch.bfloat16),
    )
    assert half.dtype == torch.float32
    assert 0 < (half - full).norm() < 0.1 * full.norm()
