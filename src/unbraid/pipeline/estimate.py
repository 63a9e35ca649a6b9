"""Estimate a run's duration from its count of operations and a short timing of this machine."""

import time
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from statistics import fmean

import torch
from transformers import PreTrainedModel

from unbraid.axes.chosen import LEADING_FOUND_AXES
from unbraid.model.backbone.loading import LARGE_BYTES, Loading
from unbraid.model.backbone.products import onednn_is_faster, use_onednn
from unbraid.model.features.extraction import PROMPT_TOKENS_IN_GRADIENTS
from unbraid.pipeline.plan import Plan
from unbraid.settings.schema import Config
from unbraid.storage.tables import Row

# The share of a bare matrix product's speed that a model reaches. Fitted on SmolLM2-135M on a CPU.
EFFICIENCY = {torch.float32: 0.55, torch.bfloat16: 0.33}
# The cost of a training pass, in forward passes. The frozen weights need no gradient.
WITH_BACKWARD = 2.3
TIMINGS = 10
TYPICAL_CODES, TYPICAL_DRAWS, RIVALS_DRAWS = 3, 1.3, 2.5
SECONDS_TO_START_A_JOB, SECONDS_TO_ASSIGN = 8, 40


def estimate(
    config: Config,
    model: PreTrainedModel,
    prompts: Sequence[Row],
    ids: Sequence[list[int]],
    response: float,
    threads: int | None = None,
) -> str:
    """Say in a sentence how long the run will take.

    `ids` are the prompts' tokens, and `response` is the expected number of tokens in a response.
    """
    threads = threads or torch.get_num_threads()
    plan, loading = Plan(config), Loading.of(config["compute"])
    groups = len({row["group"] for row in prompts})
    tokens = _tokens(config, plan, prompts, ids, groups, response)
    weights = sum(weight.numel() for weight in model.parameters())
    tokens_a_second = _operations_a_second(model, loading, threads) / (2 * weights)
    jobs = 9 + 2 * len(plan.jobs) if plan.jobs else 4
    seconds = tokens / tokens_a_second + jobs * SECONDS_TO_START_A_JOB
    seconds += groups * SECONDS_TO_ASSIGN * (plan.axes_use_model or bool(plan.trained_jobs))
    minutes = max(2, round(seconds / 60))
    duration = f"{minutes} minutes" if minutes < 120 else f"{minutes / 60:.0f} hours"
    where = "this GPU" if loading.device.type == "cuda" else f"{threads} of this machine's cores"
    return (
        f"Estimated time on {where}: about {duration} for responses of {response:.0f} tokens, "
        "or less if nothing is found, or parts are done."
    )


def _tokens(
    config: Config,
    plan: Plan,
    prompts: Sequence[Row],
    ids: Sequence[list[int]],
    groups: int,
    response: float,
) -> float:
    """Count the run's work in tokens of a forward pass."""
    whole_prompt = fmean(map(len, ids))
    shared = takewhile(lambda tokens: len(set(tokens)) == 1, zip(*ids, strict=False))
    prompt = whole_prompt - len(list(shared))  # packing reads a shared beginning only once
    per_prompt = config["sample"]["per_prompt"]
    generate, splits = config["generate"], Counter(row["split"] for row in prompts)
    held_out = splits[generate["split"]]
    clustered = min(splits["train"], groups * config["assign"]["most_prompts"])
    clustered *= bool(plan.cluster_tables)
    clustered = len(prompts) if plan.finds_axes and plan.axes_use_model else clustered
    total = len(prompts) * (whole_prompt + per_prompt * response)
    total += 2 * clustered * per_prompt * (PROMPT_TOKENS_IN_GRADIENTS + response)
    if not plan.jobs:
        return total

    draws = groups * generate["draws"] * (4 if plan.has_labels else 1)
    draws = (draws + 5 * held_out * plan.has_labels) * bool(plan.trained_jobs)
    # The built-in sampler keeps its scores and a guide's states. After vLLM, each takes a pass.
    rescored = len(prompts) * (1 + bool(plan.guided_jobs)) if plan.vllm else 0
    total += rescored * (prompt + per_prompt * response) + draws * (whole_prompt + response)
    total += _steered_responses(config, plan, held_out, groups) * (whole_prompt + response)
    scored = min(groups * generate["scored_samples"], held_out * per_prompt)
    for name, _ in plan.trained_jobs:
        row = plan.variants[name]
        a_sample = WITH_BACKWARD * (2 * prompt + response)
        a_sample += (prompt + response) * (row["trust_base_above"] < 1 or row["guided_share"] > 0)
        if plan.has_codes(name):
            a_sample += (1 - row["assigned_share"]) * (prompt + TYPICAL_CODES * response)
            centres = passes = TYPICAL_CODES
        else:
            a_sample += WITH_BACKWARD * (prompt + response)
            centres, passes = 8, generate["importance_draws"] + 1
        total += row["steps"] * row["batch_size"] * a_sample + draws * (whole_prompt + response)
        # Without labels, only a trained model answers the pairs and their repeats.
        total += 3 * draws * (not plan.has_labels) * (whole_prompt + response)
        total += centres * held_out * (whole_prompt + generate["repeats"] * response)
        total += scored * (prompt + passes * response)
    return total


def _steered_responses(config: Config, plan: Plan, held_out: int, groups: int) -> float:
    """Count the responses of the steering comparison. One that is also scored counts twice."""
    steering = config["steering"]
    prompts = min(held_out, groups * steering["prompts"])
    values = 2 * (LEADING_FOUND_AXES + len(config["define"])) if plan.guided_jobs else TYPICAL_CODES
    each = max(TYPICAL_DRAWS, steering["draws"]) + len(steering["dial"]) if plan.guided_jobs else 2
    count = len(plan.steered_jobs) * prompts * (each * values * steering["repeats"] + plan.explored)
    if plan.steered_jobs and steering["rivals"]:
        settings = 6 + len(steering["vector_depths"]) * len(steering["vector_scales"])
        tested = min(prompts, groups * steering["rival_prompts"]) * steering["repeats"]
        count += len(steering["temperatures"]) * prompts * plan.explored
        count += values * (
            3 * (1 + RIVALS_DRAWS) * tested + 2 * settings * groups * steering["tuning_prompts"]
        )
    return float(count)


def _operations_a_second(model: PreTrainedModel, loading: Loading, threads: int) -> float:
    torch.set_num_threads(threads)
    width = model.config.get_text_config().hidden_size
    is_large = 2 * sum(weight.numel() for weight in model.parameters()) > LARGE_BYTES
    dtype = torch.bfloat16 if loading.downcasts_large_models and is_large else loading.dtype
    rows = torch.ones(512, width).to(loading.device, dtype)
    layer = torch.nn.Linear(width, 3 * width, bias=False).to(rows).requires_grad_(False)
    if onednn_is_faster():
        use_onednn(layer)
    # The first products load libraries and start threads, which may take a hundred times as long.
    seconds = []
    for _ in range(TIMINGS):
        start = time.perf_counter()
        float(layer(rows)[0, 0])  # waits for a GPU
        seconds.append(time.perf_counter() - start)
    return EFFICIENCY[dtype] * float(2 * len(rows) * layer.weight.numel() / min(seconds))
