"""On SmolLM2-135M-Instruct, which these tests download."""

import pyarrow as pa
import pytest
import torch
from support import SMOL

from unbraid.analysis.calibration import CALIBRATION_LIMIT, calibration
from unbraid.errors import UserError
from unbraid.model.backbone.batches import Example
from unbraid.model.backbone.loading import load_base
from unbraid.model.backbone.reference import score
from unbraid.model.backbone.text import check_context, encode_prompts
from unbraid.model.engines.interface import Ending, Request
from unbraid.model.engines.with_transformers import TransformersSampler
from unbraid.model.folders.base_folders import locate

ROWS, TOKENS = 96, 20


@pytest.fixture(scope="module")
def smol():
    return load_base(locate(SMOL, None)[0])


def calibration_of(model, prompt, responses):
    scores = score(model, [Example(prompt, ids) for ids in responses], 1000)
    return calibration([pa.Table.from_pylist(scores)])


def test_the_built_in_sampler_is_calibrated(smol):
    model, tokenizer = smol
    prompt = tokenizer.encode("Yesterday,")
    requests = [Request(prompt, seed) for seed in range(ROWS)]
    completions = TransformersSampler(model, Ending([]), ROWS).sample(requests, TOKENS)
    assert abs(calibration_of(model, prompt, [each.response_ids for each in completions])) < 3


@pytest.mark.parametrize("bias", [{"temperature": 0.9, "top_k": 0}, {"top_k": 50}])
def test_the_check_fails_for_a_biased_sampler(smol, bias):
    model, tokenizer = smol
    prompt = tokenizer.encode("Yesterday,")
    torch.manual_seed(0)
    ids = model.generate(
        torch.tensor([prompt] * ROWS),
        do_sample=True,
        max_new_tokens=TOKENS,
        eos_token_id=None,
        **bias,
    )
    assert calibration_of(model, prompt, ids[:, len(prompt) :].tolist()) < -CALIBRATION_LIMIT


def test_a_prompt_goes_through_the_chat_template_once(smol):
    _, tokenizer = smol
    turns = [{"role": "user", "content": "Hi {{ there }}"}]
    expected = tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
    assert encode_prompts(tokenizer, ["Hi {{ there }}"]) == [expected]


def test_a_prompt_beyond_the_context_is_refused(smol):
    with pytest.raises(UserError, match=r"8190 tokens.*context of 8192"):
        check_context(smol[0], ["long"], [[1] * 8190], max_new_tokens=8)
