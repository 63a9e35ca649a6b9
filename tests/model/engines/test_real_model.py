"""On SmolLM2-135M-Instruct, which these tests download."""

import pyarrow as pa
import pytest
import torch
from support import CPU, SMOL
from transformers import TemperatureLogitsWarper, TopKLogitsWarper

from unbraid.analysis.calibration import CALIBRATION_LIMIT, calibration
from unbraid.errors import UserError
from unbraid.model.backbone.batches import Example, collate
from unbraid.model.backbone.loading import load_base
from unbraid.model.backbone.logits import COLUMNS, in_chunks, pick, score, scores_of
from unbraid.model.backbone.passes import predicting_states
from unbraid.model.backbone.text import check_context, encode_prompts
from unbraid.model.engines.interface import Ending, Request
from unbraid.model.engines.with_transformers import TransformersSampler
from unbraid.model.folders.base_folders import locate

ROWS, TOKENS = 48, 20


@pytest.fixture(scope="module")
def smol():
    return load_base(locate(SMOL, None)[0])


@pytest.fixture(scope="module")
def samples(smol):
    model, tokenizer = smol
    prompt = tokenizer.encode("Yesterday,")
    requests = [Request(prompt, seed) for seed in range(ROWS)]
    completions = TransformersSampler(model, Ending([]), ROWS).sample(requests, TOKENS)
    return [Example(prompt, completion.response_ids) for completion in completions]


def test_the_built_in_sampler_is_calibrated(smol, samples):
    assert abs(calibration([pa.Table.from_pylist(score(smol[0], samples, 1000))])) < 3


@torch.no_grad()
def test_the_check_fails_for_a_biased_sampler(smol, samples):
    """Tokens are drawn again after the same prefixes, which saves generating."""
    model, _ = smol
    torch.manual_seed(0)
    states = predicting_states(model, collate(samples, CPU))
    for bias in (TemperatureLogitsWarper(0.9), TopKLogitsWarper(50)):

        def redrawn(log_probs, _, bias=bias):
            tokens = pick(bias(None, log_probs).softmax(1), torch.rand(len(log_probs)))
            return scores_of(log_probs, tokens)

        scores = [[column.tolist()] for column in in_chunks(model, states, redrawn)]
        assert calibration([pa.table(scores, COLUMNS)]) < -CALIBRATION_LIMIT, bias


def test_a_prompt_goes_through_the_chat_template_once(smol):
    _, tokenizer = smol
    turns = [{"role": "user", "content": "Hi {{ there }}"}]
    expected = tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
    assert encode_prompts(tokenizer, ["Hi {{ there }}"]) == [expected]


def test_a_prompt_beyond_the_context_is_refused(smol):
    with pytest.raises(UserError, match=r"8190 tokens.*context of 8192"):
        check_context(smol[0], ["long"], [[1] * 8190], max_new_tokens=8)
