"""The peak memory of one training step with a large vocabulary and long responses."""

from collections.abc import Iterator

import plain
import torch
from settings import CONFIG, in_a_new_process
from transformers import LlamaConfig, LlamaForCausalLM

from unbraid.model.backbone.adapters import unwrap
from unbraid.model.backbone.batches import Example
from unbraid.model.backbone.memory import enable_checkpointing
from unbraid.model.factorization import Factorization
from unbraid.model.training.data import Draw
from unbraid.model.training.loop import add_gradients
from unbraid.model.training.objective import Step

VOCABULARY, PROMPT, RESPONSE, BATCH = 150_000, 32, 512, 6
# SmolLM2-135M's, but a third as deep, so that the baseline fits in 16 GB.
SHAPE = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 10}
HEADS = {"num_attention_heads": 9, "num_key_value_heads": 3}
WAYS = {
    "the defaults": (CONFIG["compute"]["tokens_per_pass"], False),
    "the whole batch in one pass": (10**6, False),
    "gradient_checkpointing": (CONFIG["compute"]["tokens_per_pass"], True),
}


def measure() -> Iterator[str]:
    _, baseline = in_a_new_process(_one_step, None, False)
    for name, way in WAYS.items():
        _, peak = in_a_new_process(_one_step, *way)
        yield f"| {name} | {baseline:,} | {peak:,} | {peak / baseline:.2f} |"


def _one_step(tokens_per_pass: int | None, recomputes: bool) -> None:
    torch.manual_seed(0)
    config = LlamaConfig(vocab_size=VOCABULARY, tie_word_embeddings=True, **SHAPE, **HEADS)
    settings = CONFIG["variants"]["global_token"]
    model = Factorization(LlamaForCausalLM(config), settings, {})
    rows = torch.randint(VOCABULARY, (BATCH, PROMPT + RESPONSE)).tolist()
    examples = [Example(row[:PROMPT], row[PROMPT:], [1.0] * RESPONSE) for row in rows]
    draw, step = Draw(examples, torch.randn(BATCH, 4)), Step(settings, 1.0, 0.1)
    if tokens_per_pass is None:
        plain.add_gradients(plain.with_pefts_own_layers(model), draw, step)
        return
    for adapter in model.adapters().values() if recomputes else ():
        enable_checkpointing(unwrap(adapter))
    add_gradients(model, draw, step, tokens_per_pass)
