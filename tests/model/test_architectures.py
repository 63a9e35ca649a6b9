"""A tiny random model of each architecture, and each stage's work on it beside the plain code's."""

import random

import pytest
import torch
from support import CPU, disturbed, random_examples, variant
from transformers import AutoConfig, AutoModelForCausalLM

from unbraid.errors import UserError
from unbraid.model.backbone import loading, memory
from unbraid.model.backbone.adapters import unwrap
from unbraid.model.backbone.batches import Example, collate
from unbraid.model.backbone.logits import log_probs_from, pick, score, token_losses
from unbraid.model.backbone.memory import checkpoint_if_memory_is_short, enable_checkpointing
from unbraid.model.backbone.precision import in_float32
from unbraid.model.backbone.text import check_context, encode_prompts, encode_responses
from unbraid.model.engines import decoders
from unbraid.model.engines.interface import Ending, Request
from unbraid.model.engines.with_transformers import TransformersSampler
from unbraid.model.engines.with_vllm import vllm_applies_whole
from unbraid.model.features.extraction import read_features
from unbraid.model.training.data import Draw
from unbraid.model.training.loop import add_gradients
from unbraid.model.training.objective import Step
from unbraid.research.benchmark.small_llama import word_tokenizer

TEXT = {"vocab_size": 12, "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2}
TEXT |= {
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 8,
    "initializer_range": 0.3,
}
TEXT |= {
    "bos_token_id": None,
    "pad_token_id": None,
    "eos_token_id": 0,
    "max_position_embeddings": 64,
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 24}
LINEAR = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
}
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 8, "mamba_d_state": 8, "mamba_chunk_size": 4}
WINDOWS = {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]}
PER_LAYER = WINDOWS | {
    "vocab_size_per_layer_input": 12,
    "hidden_size_per_layer_input": 4,
    "num_kv_shared_layers": 0,
}
VISION = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
}
TINY = {
    "qwen3": TEXT,
    "phi3": TEXT,
    "qwen3_moe": TEXT | EXPERTS,
    "mixtral": TEXT | {"num_local_experts": 4},
    "gemma3": {
        "text_config": TEXT | WINDOWS,
        "vision_config": VISION | {"image_size": 8, "patch_size": 4},
        "mm_tokens_per_image": 4,
    },
    "qwen3_5": {
        "text_config": TEXT | LINEAR,
        "vision_config": {"depth": 1, "hidden_size": 8, "num_heads": 1},
    },
    "qwen3_5_text": TEXT | LINEAR,
    "qwen3_next": TEXT | LINEAR | EXPERTS | {"shared_expert_intermediate_size": 24},
    "lfm2": TEXT | {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False},
    "granitemoehybrid": TEXT
    | MAMBA
    | {
        "layer_types": ["mamba", "attention"],
        "num_local_experts": 0,
        "shared_intermediate_size": 32,
    },
    "falcon_h1": TEXT | MAMBA | {"mamba_d_ssm": 32},
    "gemma3n_text": TEXT
    | PER_LAYER
    | {"laurel_rank": 4, "activation_sparsity_pattern": [0.0, 0.0]},
    "gemma4_text": TEXT | PER_LAYER | {"global_head_dim": 8},
}
EXAMPLES = random_examples(6)


def tiny(architecture):
    torch.manual_seed(0)
    config = AutoConfig.for_model(architecture, **TINY[architecture])
    return AutoModelForCausalLM.from_config(config).eval()


@torch.no_grad()
def plain_log_probs(model, ids):
    return model(input_ids=torch.tensor([ids])).logits[0].log_softmax(-1)


def sampling(model):
    """Rows of several lengths, which share their beginnings and part."""
    requests = [Request(e.prompt_ids, seed) for e in EXAMPLES for seed in range(3)]
    for request, drawn in zip(
        requests, TransformersSampler(model, Ending([0]), 32).sample(requests, 5), strict=True
    ):
        stream = random.Random(request.seed)
        uniforms = torch.tensor([stream.random() for _ in drawn.response_ids])
        log_probs = plain_log_probs(model, request.prompt_ids + drawn.response_ids[:-1])
        assert pick(log_probs[-len(uniforms) :].exp(), uniforms).tolist() == drawn.response_ids


def scoring(model):
    for example, row in zip(EXAMPLES, score(model, EXAMPLES, 1000), strict=True):
        log_probs = plain_log_probs(model, example.prompt_ids + example.response_ids[:-1])
        count = len(example.response_ids)
        plain = -log_probs[-count:][range(count), example.response_ids]
        torch.testing.assert_close(torch.tensor(row["surprisal"]), plain, atol=1e-4, rtol=1e-3)


def features(model):
    together, alone = (read_features(model, EXAMPLES, size) for size in (1000, 1))
    torch.testing.assert_close(together, alone, atol=1e-3, rtol=1e-3)
    assert len(together["gains"].unique(dim=0)) == len(EXAMPLES)


def training(model):
    def gradient(tokens_per_pass):
        factorization = disturbed(model, codes={"only": 2}, by=0.03)
        draw = Draw(EXAMPLES, torch.zeros(len(EXAMPLES), 3))
        add_gradients(factorization, draw, Step(variant("warm_start"), 1.0, 0.1), tokens_per_pass)
        return torch.cat([weight.grad.flatten() for weight in factorization.learned().values()])

    torch.testing.assert_close(gradient(1000), gradient(1), atol=1e-4, rtol=1e-2)


def checkpointed_features(model):
    plain = read_features(model, EXAMPLES, 1000)
    enable_checkpointing(model)
    torch.testing.assert_close(read_features(model, EXAMPLES, 1000), plain)


def lasting_steering(model):
    steering(model, "layer_vectors")
    steering(model, "adapter_gates")


@torch.no_grad()
def comparing_in_bfloat16(model):
    model, batch = model.to(torch.bfloat16), collate(EXAMPLES, CPU)
    with in_float32(model):
        widened = token_losses(model, batch)
    torch.testing.assert_close(widened, token_losses(model.float(), batch), atol=1e-3, rtol=1e-3)


@torch.no_grad()
def steering(model, conditioner="embedding_shift"):
    """The generator samples what it scores."""
    factorization, z = (
        disturbed(model, by=0.05, conditioner=conditioner),
        torch.full((len(EXAMPLES), 3), 8.0),
    )
    generator, requests = (
        unwrap(factorization.generator),
        [Request(e.prompt_ids, 0) for e in EXAMPLES],
    )
    drawn = TransformersSampler(generator, Ending([]), 32).sample(
        requests, 4, True, factorization.condition(z)
    )
    batch = collate(
        [Example(r.prompt_ids, d.response_ids) for r, d in zip(requests, drawn, strict=True)], CPU
    )
    assert torch.equal(
        log_probs_from(generator, factorization.predicting_states(batch, z)).argmax(1),
        batch.targets,
    )


@pytest.mark.parametrize(
    "check",
    [
        sampling,
        scoring,
        features,
        checkpointed_features,
        training,
        steering,
        lasting_steering,
        comparing_in_bfloat16,
    ],
)
@pytest.mark.parametrize("architecture", TINY)
def test_each_stage_agrees_with_the_plain_code(architecture, check):
    check(tiny(architecture))


def test_a_wrappers_context_is_its_text_models():
    with pytest.raises(UserError, match="context of 64"):
        check_context(tiny("gemma3"), ["long"], [[1] * 60], 8)


@pytest.mark.parametrize(
    ("architecture", "is_whole"), [("qwen3", True), ("qwen3_moe", False), ("gemma3", False)]
)
def test_vllm_gets_no_adapter_that_it_would_apply_in_part(architecture, is_whole):
    assert vllm_applies_whole(disturbed(tiny(architecture)).generator) == is_whole


def test_features_reach_the_experts():
    assert read_features(tiny("qwen3_moe"), EXAMPLES, 1000)["gains"].shape[1] == 2 * 16


def test_a_batch_is_no_larger_than_its_cache_has_room_for(monkeypatch):
    a_row = 100 * 2 * 2 * 8 * 4  # tokens, layers, keys and values, their width, and bytes
    monkeypatch.setattr(decoders, "free_memory", lambda _: 7.5 * a_row / decoders.MAX_MEMORY_SHARE)
    model = tiny("qwen3")
    assert (
        decoders.rows_that_fit(model, 100)
        == decoders.rows_that_fit(unwrap(disturbed(model).generator), 100)
        == 7
    )


def test_a_response_ends_with_the_chats_own_token():
    tokenizer = word_tokenizer(["a"])
    tokenizer.add_tokens(["<turn>"], special_tokens=True)
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }}<turn>{% endfor %}"
    assert tokenizer.decode(encode_responses(tokenizer, ["a"])[0]) == "a<turn>"


def test_a_template_takes_arguments_and_a_fixed_date_and_can_be_left_out():
    tokenizer = word_tokenizer([*"a+-0123456789"])
    tokenizer.chat_template = "{{ strftime_now('%Y') }}{{ messages[0].content }}"
    tokenizer.chat_template += "{{ '-' if enable_thinking is false else '+' }}"
    settings = {"apply": True, "arguments": {"enable_thinking": False}, "date": "2001-02-03"}

    def written(**changes):
        return tokenizer.decode(encode_prompts(tokenizer, ["a"], None, settings | changes)[0])

    assert (written(), written(arguments={}), written(apply=False)) == ("2001a-", "2001a+", "a")


def test_long_rope_is_refused_where_it_would_depend_on_the_batch():
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
    config = AutoConfig.for_model(
        "phi3", **TEXT, original_max_position_embeddings=16, rope_parameters=rope
    )
    with pytest.raises(UserError, match="context of 16"):
        check_context(AutoModelForCausalLM.from_config(config), ["long"], [[1] * 12], 8)


def test_an_old_transformers_is_refused_only_for_the_models_that_it_gets_wrong(
    monkeypatch, tmp_path
):
    monkeypatch.setattr(loading, "_is_old", lambda: True)
    (stored := word_tokenizer(["add"])).save_pretrained(tmp_path)
    loading.check_tokenizer(stored, tmp_path)
    loading.check_attention(AutoConfig.for_model("llama"))
    with pytest.raises(UserError, match="splits text otherwise"):
        loading.check_tokenizer(word_tokenizer(["def"]), tmp_path)
    with pytest.raises(UserError, match="soft cap"):
        loading.check_attention(AutoConfig.for_model("gemma2"))


@pytest.mark.parametrize(("free", "is_on"), [(10**9, False), (10**5, True)])
def test_layers_are_checkpointed_when_memory_is_short(monkeypatch, free, is_on):
    monkeypatch.setattr(memory, "free_memory", lambda _: free)
    checkpoint_if_memory_is_short(model := tiny("qwen3"), 100)
    assert model.model.layers[0].training == is_on
