"""Fit a small Llama on the benchmark's traces, or fine-tune a pretrained model on them."""

from __future__ import annotations

import random
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from transformers import GenerationConfig, PreTrainedModel, PreTrainedTokenizerBase

from unbraid.model.base import load_base, locate, pick_device
from unbraid.model.batches import Example
from unbraid.model.small_llama import small_llama, word_tokenizer
from unbraid.model.text import PLAIN_TEMPLATE, encode_prompts
from unbraid.seeds import stable_seed
from unbraid.tables import write_manifest
from unbraid.tasks.benchmark import VOCABULARY, draw_traces
from unbraid.tasks.family import Size
from unbraid.training.language_model import fit, scratch_optimizers

if TYPE_CHECKING:
    from unbraid.config.schema import Base, Compute


def run(
    out: Path,
    *,
    base: Base,
    sizes: dict[str, Size],
    strategy_weights: dict[str, list[float]],
    separators: list[str],
    seed: int,
    compute: Compute,
) -> None:
    device = pick_device(compute["device"])
    torch.manual_seed(seed)
    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    if base["model"] is None:
        tokenizer = word_tokenizer(list(dict.fromkeys([*VOCABULARY, *separators])))
        model = small_llama(tokenizer, base["layers"], base["width"], base["heads"]).to(device)
        optimizers = scratch_optimizers(model, base["learning_rate"])
    else:
        model, tokenizer = load_base(locate(base["model"], base["revision"])[0], device)
        optimizers = [torch.optim.AdamW(model.parameters(), base["fine_tune_learning_rate"])]
    tokenizer.chat_template = PLAIN_TEMPLATE
    end = tokenizer.eos_token_id
    rng = random.Random(stable_seed(seed, "traces"))
    weights = {str(name): weight for name, weight in base["family_weights"].items()}

    def next_examples() -> list[Example]:
        drawn = draw_traces(sizes, weights, base["batch_size"], rng, strategy_weights, separators)
        prompts, traces = zip(*drawn, strict=True)
        responses = tokenizer(list(traces), add_special_tokens=False)["input_ids"]
        pairs = zip(encode_prompts(tokenizer, prompts), responses, strict=True)
        return [Example(prompt, [*response, end]) for prompt, response in pairs]

    fit(model, optimizers, next_examples, base["steps"], compute["tokens_per_pass"])
    # So that a plain `generate` samples from the model's own distribution too.
    model.generation_config = GenerationConfig(
        do_sample=True, top_k=0, eos_token_id=end, pad_token_id=end
    )
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)
    traces = {"sizes": sizes, "strategy_weights": strategy_weights, "separators": separators}
    write_manifest(out, "base", {"base": base, **traces, "seed": seed}, pin=None)
