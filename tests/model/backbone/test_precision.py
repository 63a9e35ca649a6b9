"""Rounding to bfloat16 must not look like information, or like a faulty sampler."""

import pyarrow as pa
import torch
from support import CPU, disturbed, tiny_model

from unbraid.analysis.calibration import CALIBRATION_LIMIT, calibration
from unbraid.model.backbone.batches import Example, collate
from unbraid.model.backbone.logits import token_losses
from unbraid.model.latents.categorical import pair
from unbraid.pipeline.stages.generate import infer


def test_nearly_identical_codes_carry_nothing():
    model = disturbed(tiny_model().to(torch.bfloat16), codes={"only": 2}, by=0.02)
    codes = model.latent.embeddings.data[0]
    codes[1] = codes[0] + 3e-3 * torch.randn_like(codes[0])
    examples = [Example([1, 2], torch.randint(12, (60,)).tolist()) for _ in range(8)]
    batch = collate(examples, CPU)

    def gap(losses):
        first, second = (losses(pair(batch.groups, code)).sum(1) for code in (0, 1))
        return (first - second).abs().mean()

    with torch.no_grad():
        inner = model.generator.get_base_model()
        rounded = gap(lambda z: token_losses(inner, batch, model.condition(z)))
        assert gap(lambda z: model.token_losses(batch, z)) < rounded / 3
    assert max(row["kl"] for row in infer(model, examples, 2, 0, 1000)) < 1e-3
    assert {each.dtype for each in model.base.parameters()} == {torch.bfloat16}
    assert not any(each.is_inference() for each in model.base.parameters())


def test_a_faint_bias_raises_no_alarm_however_many_tokens_there_are():
    def of(bias):
        part = {"surprisal": 1 + bias, "entropy": 1.0, "surprisal_variance": 2.0}
        return calibration([pa.table({n: [[e] * 100_000] for n, e in part.items()})] * 400)

    assert abs(of(0.002)) < CALIBRATION_LIMIT < abs(of(-0.02))
