"""Fit a small Llama on the benchmark's traces, or fine-tune a pretrained model on them."""

from __future__ import annotations

import random
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from transformers import GenerationConfig, PreTrainedModel, PreTrainedTokenizerBase

from unbraid.model.base import load_base, locate, pick_device
from unbraid.model.small_llama import small_llama, word_tokenizer
from unbraid.model.text import PLAIN_TEMPLATE, encode_prompts
from unbraid.seeds import stable_seed
from unbraid.tables import write_manifest
from unbraid.tasks.benchmark import VOCABULARY, draw_prompt, trace_distribution
from unbraid.tasks.family import Size
from unbraid.training.language_model import fine_tuning_optimizers, fit, scratch_optimizers
from unbraid.training.lessons import Lesson, Syllabus, lesson

if TYPE_CHECKING:
    from unbraid.config.schema import Base, Compute

FINISHING_RATE = 0.125  # of the learning rate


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
        optimizers, rate = scratch_optimizers, base["learning_rate"]
    else:
        model, tokenizer = load_base(locate(base["model"], base["revision"])[0], device)
        optimizers, rate = fine_tuning_optimizers, base["fine_tune_learning_rate"]
    tokenizer.chat_template = PLAIN_TEMPLATE
    end = tokenizer.eos_token_id
    rng = random.Random(stable_seed(seed, "traces"))
    weights = {str(name): weight for name, weight in base["family_weights"].items()}

    def new_lessons(count: int) -> list[Lesson]:
        prompts = [draw_prompt(sizes, weights, rng) for _ in range(count)]
        known = [trace_distribution(prompt, strategy_weights, separators) for prompt in prompts]
        texts = [trace for traces in known for trace in traces]
        encoded = iter(tokenizer(texts, add_special_tokens=False)["input_ids"])
        lessons = []
        for prompt_ids, traces in zip(encode_prompts(tokenizer, prompts), known, strict=True):
            responses = {(*next(encoded), end): share for share in traces.values()}
            lessons.append(lesson(prompt_ids, rng.choice(list(responses)), responses))
        return lessons

    syllabus = Syllabus(new_lessons, base["batch_size"], rng)
    finishing, most_tokens = (
        int(base["finishing_share"] * base["steps"]),
        compute["tokens_per_pass"],
    )
    fit(model, optimizers(model, rate), syllabus, base["steps"] - finishing, most_tokens)
    if finishing:
        gentle = optimizers(model, FINISHING_RATE * rate)
        fit(model, gentle, syllabus, finishing, most_tokens, decisive=True)
    # So that a plain `generate` samples from the model's own distribution too.
    model.generation_config = GenerationConfig(
        do_sample=True, top_k=0, eos_token_id=end, pad_token_id=end
    )
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)
    traces = {"sizes": sizes, "strategy_weights": strategy_weights, "separators": separators}
    write_manifest(out, "base", {"base": base, **traces, "seed": seed}, pin=None)
