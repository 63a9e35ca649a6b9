"""How long a run will take here, from its arithmetic and a moment's timing of this machine."""

import time
from collections.abc import Sequence
from itertools import takewhile
from statistics import fmean

import torch
from transformers import PreTrainedModel

from unbraid.model.backbone.loading import Loading
from unbraid.model.backbone.products import onednn_is_faster, use_onednn
from unbraid.model.features.extraction import PROMPT_TOKENS_IN_GRADIENTS
from unbraid.pipeline.plan import Plan
from unbraid.settings.schema import Config
from unbraid.storage.tables import Row

# The share of a bare matrix product's speed that a model reaches. Fitted on SmolLM2-135M on a CPU.
EFFICIENCY = 0.55
# In forward passes. The frozen weights need no gradient.
WITH_BACKWARD = 2.3
TYPICAL_CODES = 3
SECONDS_TO_START_A_JOB, SECONDS_TO_ASSIGN = 8, 40


def estimate(
    config: Config,
    model: PreTrainedModel,
    prompts: Sequence[Row],
    ids: Sequence[list[int]],
    threads: int,
) -> str:
    until_preview, rest = _tokens(config, prompts, ids)
    loading = Loading.of(config["compute"])
    weights = sum(each.numel() for each in model.parameters())
    a_second = EFFICIENCY * _operations_a_second(model, loading, threads) / (2 * weights)
    groups, jobs = len({row["group"] for row in prompts}), len(Plan(config).jobs)
    first = until_preview / a_second + 4 * SECONDS_TO_START_A_JOB + groups * SECONDS_TO_ASSIGN
    whole = first + rest / a_second + (5 + 2 * jobs) * SECONDS_TO_START_A_JOB
    where = "this GPU" if loading.device.type == "cuda" else f"{threads} of this machine's cores"
    if not jobs:
        return (
            f"Estimated time on {where}: about {_rounded(first)}, or less if responses end early."
        )
    return (
        f"Estimated time on {where}: about {_rounded(whole)}, and {_rounded(first)} for the "
        "preview alone. It is less if responses end early, nothing is found, or parts are done."
    )


def _tokens(
    config: Config, prompts: Sequence[Row], ids: Sequence[list[int]]
) -> tuple[float, float]:
    """The work up to the preview and after it, counted in tokens of a forward pass."""
    whole_prompt = fmean(map(len, ids))
    shared = takewhile(lambda tokens: len(set(tokens)) == 1, zip(*ids, strict=False))
    prompt = whole_prompt - len(list(shared))
    response, each = config["sample"]["max_new_tokens"], config["sample"]["per_prompt"]
    generate, plan = config["generate"], Plan(config)
    groups = len({row["group"] for row in prompts})
    training, held_out = (
        sum(r["split"] == s for r in prompts) for s in ("train", generate["split"])
    )
    clustered = min(training, groups * config["assign"]["most_prompts"]) * each
    clustered = len(prompts) * each if plan.finds_axes and plan.axes_use_model else clustered
    first = len(prompts) * (whole_prompt + each * response)
    first += 2 * clustered * (PROMPT_TOKENS_IN_GRADIENTS + response)

    draws = groups * generate["draws"] * (4 if plan.has_labels else 1)
    draws += 5 * held_out * plan.has_labels
    # The built-in sampler's scores are kept, except where held-out ones need float32.
    rescored = len(prompts) if plan.vllm else (len(prompts) - training)
    rest = rescored * (prompt + each * response) + draws * (whole_prompt + response)
    rest += _steered_responses(config, plan, held_out, groups) * (whole_prompt + response)
    for name, _ in plan.jobs:
        row, scored = plan.variants[name], min(groups * generate["scored_samples"], held_out * each)
        a_sample = WITH_BACKWARD * (2 * prompt + response)
        a_sample += (prompt + response) * (row["trust_base_above"] < 1 or row["guided_share"] > 0)
        if plan.has_codes(name):
            a_sample += (1 - row["assigned_share"]) * (prompt + TYPICAL_CODES * response)
            centres, passes = 2 * TYPICAL_CODES, TYPICAL_CODES
        else:
            a_sample += WITH_BACKWARD * (prompt + response)
            centres, passes = 8, generate["importance_draws"] + 1
        rest += row["steps"] * row["batch_size"] * a_sample + draws * (whole_prompt + response)
        rest += centres * held_out * (whole_prompt + generate["repeats"] * response)
        rest += scored * (prompt + passes * response)
    return first, rest


def _steered_responses(config: Config, plan: Plan, held_out: int, groups: int) -> int:
    """A response that is also scored, for its plausibility, counts twice."""
    steering = config["steering"]
    prompts = min(held_out, groups * steering["prompts"])
    asked = 2 * TYPICAL_CODES * prompts * steering["repeats"]
    count = len(plan.steered_jobs) * (asked + prompts * plan.explored)
    if plan.steered_jobs:
        count += len(steering["temperatures"]) * prompts * plan.explored
    if plan.steered_jobs and steering["rivals"]:
        settings = 6 + len(steering["vector_depths"]) * len(steering["vector_scales"])
        count += 3 * asked + 2 * TYPICAL_CODES * settings * groups * steering["tuning_prompts"]
    return count


def _operations_a_second(model: PreTrainedModel, loading: Loading, threads: int) -> float:
    torch.set_num_threads(threads)
    width = model.config.get_text_config().hidden_size
    rows = torch.ones(512, width).to(loading.device, loading.dtype)
    layer = torch.nn.Linear(width, 3 * width, bias=False).to(rows).requires_grad_(False)
    if onednn_is_faster():
        use_onednn(layer)
    fastest, deadline = float("inf"), time.monotonic() + 0.5
    while fastest == float("inf") or time.monotonic() < deadline:
        start = time.perf_counter()
        float(layer(rows)[0, 0])  # waits for a GPU
        fastest = min(fastest, time.perf_counter() - start)
    return float(2 * len(rows) * layer.weight.numel() / fastest)


def _rounded(seconds: float) -> str:
    minutes = max(2, round(seconds / 60))
    return f"{minutes} minutes" if minutes < 120 else f"{minutes / 60:.0f} hours"
