"""Fit a small Llama on the benchmark's traces, or fine-tune a pretrained model on them."""

import random
from dataclasses import replace
from pathlib import Path

import torch
from transformers import GenerationConfig, PreTrainedModel, PreTrainedTokenizerBase

from unbraid.model.backbone.loading import Loading, load_base
from unbraid.model.backbone.memory import enable_checkpointing
from unbraid.model.backbone.text import PLAIN_TEMPLATE, encode_prompts
from unbraid.model.folders.base_folders import locate
from unbraid.model.folders.checkpoints import Checkpoints
from unbraid.model.training.optimizers import Descent
from unbraid.research.benchmark.family import Size
from unbraid.research.benchmark.fitting import (
    PrioritisedReplay,
    SoftExample,
    fine_tuning_optimizers,
    fit,
    scratch_optimizers,
    soft_example,
)
from unbraid.research.benchmark.small_llama import small_llama, word_tokenizer
from unbraid.research.benchmark.traces import draw_prompt, trace_distribution, vocabulary
from unbraid.seeds import stable_seed
from unbraid.settings.schema import Base, Compute
from unbraid.storage.tables import write_manifest

FINISHING_RATE = 0.125  # of the learning rate


def run(
    out: Path,
    scratch: Path,
    *,
    base: Base,
    sizes: dict[str, Size],
    strategy_weights: dict[str, list[float]],
    separators: list[str],
    seed: int,
    compute: Compute,
    buried: bool = False,
) -> None:
    loading = Loading.of(compute)
    torch.manual_seed(seed)
    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    if base["model"] is None:
        tokenizer = word_tokenizer(vocabulary(sizes, separators, buried))
        model = small_llama(tokenizer, base["layers"], base["width"], base["heads"])
        model.to(loading.device)
        optimizers, rate = scratch_optimizers, base["learning_rate"]
    else:
        source, _ = locate(base["model"], base["revision"])
        in_float32 = replace(loading, dtype=torch.float32, downcasts_large_models=False)
        model, tokenizer = load_base(source, in_float32)
        optimizers, rate = fine_tuning_optimizers, base["fine_tune_learning_rate"]
    tokenizer.chat_template = PLAIN_TEMPLATE
    end = tokenizer.eos_token_id
    rng = random.Random(stable_seed(seed, "traces"))
    weights = {str(name): weight for name, weight in base["family_weights"].items()}

    def new_examples(count: int) -> list[SoftExample]:
        prompts = [draw_prompt(sizes, weights, rng) for _ in range(count)]
        known = [trace_distribution(p, strategy_weights, separators, buried) for p in prompts]
        texts = [trace for traces in known for trace in traces]
        encoded = iter(tokenizer(texts, add_special_tokens=False)["input_ids"])
        examples = []
        for prompt_ids, traces in zip(encode_prompts(tokenizer, prompts), known, strict=True):
            responses = {(*next(encoded), end): share for share in traces.values()}
            examples.append(soft_example(prompt_ids, rng.choice(list(responses)), responses))
        return examples

    replay = PrioritisedReplay(new_examples, base["batch_size"], rng)
    if compute["gradient_checkpointing"]:
        enable_checkpointing(model)
    finishing = int(base["finishing_share"] * base["steps"])
    phases = [(False, base["steps"] - finishing, rate), (True, finishing, FINISHING_RATE * rate)]
    pass_size = compute["tokens_per_pass"]
    for decisive, steps, phase_rate in phases:
        # A job that resumes in the finishing phase skips the first.
        if steps and (decisive or not (scratch / "finishing").exists()):
            file = scratch / ("finishing" if decisive else "fitting")
            descent = Descent(optimizers(model, phase_rate), steps)
            with Checkpoints(file, compute["checkpoint_seconds"]) as saved:
                fit(model, descent, replay, steps, pass_size, saved, decisive, loading.dtype)
    # So that a plain `generate` samples from the model's own distribution too.
    model.generation_config = GenerationConfig(
        do_sample=True, top_k=0, eos_token_id=end, pad_token_id=end
    )
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)
    traces = {"sizes": sizes, "strategy_weights": strategy_weights, "separators": separators}
    write_manifest(out, "base", {"base": base, **traces, "buried": buried, "seed": seed}, pin=None)
