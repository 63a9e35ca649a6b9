"""Whether a strategy is better, and whether spreading over them pays. See docs/payoff.md.

Frames have a row for each response, with `prompt_id`, `is_right`, `answer`, `length` and `values`.
"""

from collections.abc import Iterator, Sequence
from random import Random

import numpy as np
import polars as pl

from unbraid.evaluation.bootstrap import Bootstrap
from unbraid.evaluation.sampling_plans import Plan, Response, independent, spread
from unbraid.storage.tables import Row

INDEPENDENT, RESAMPLED, RANDOM = "independent", "spread by resampling", "random partition"
MOST_K = 64
Plans = dict[str, Plan]  # by prompt


def best_code(rows: pl.DataFrame) -> int:
    """Against the same prompts' other responses, since not every code is tried on each."""
    lead = pl.col("is_right") - pl.col("is_right").mean().over("prompt_id")
    leads = rows.with_columns(lead=lead).group_by("code").agg(pl.mean("lead"))
    return int(leads.sort("lead", "code", descending=[True, False])["code"][0])


def by_prompt(rows: pl.DataFrame, axis: int) -> pl.DataFrame:
    """For each value, the prompts that have responses with it and without."""
    counts = rows.group_by("prompt_id", axis_value=pl.col("values").list.get(axis)).agg(
        right=pl.sum("is_right"), responses=pl.len()
    )
    return (
        counts.with_columns(
            others_right=pl.sum("right").over("prompt_id") - pl.col("right"),
            other_responses=pl.sum("responses").over("prompt_id") - pl.col("responses"),
        )
        .filter(pl.col("other_responses") > 0)
        .sort("axis_value", "prompt_id")
    )


def advantages(counts: pl.DataFrame, bootstrap: Bootstrap) -> Iterator[Row]:
    for own in counts.partition_by("axis_value"):
        with_it, without = (
            bootstrap.mean((own[right] / own[total]).to_list(), own["prompt_id"])
            for right, total in [("right", "responses"), ("others_right", "other_responses")]
        )
        metrics = {"right_with": with_it, "right_without": without, "advantage": with_it - without}
        for name, each in metrics.items():
            yield {"axis_value": own["axis_value"][0], "metric": name} | each.to_row()


def responses_of(rows: pl.DataFrame) -> dict[str, list[Response]]:
    return {
        own["prompt_id"][0]: [
            Response(is_right, answer, length, tuple(values))
            for is_right, answer, length, values in own[
                "is_right", "answer", "length", "values"
            ].rows()
        ]
        for own in rows.partition_by("prompt_id")
    }


def resampled_plans(rows: pl.DataFrame, rng: Random) -> dict[str, Plans]:
    plans: dict[str, Plans] = {INDEPENDENT: {}, RESAMPLED: {}, RANDOM: {}}
    for prompt, own in responses_of(rows).items():
        strata = [each.values for each in own]
        plans[INDEPENDENT][prompt] = independent(own)
        plans[RESAMPLED][prompt] = spread(own, strata)
        plans[RANDOM][prompt] = spread(own, rng.sample(strata, len(strata)))
    return plans


def generated_plans(rows: pl.DataFrame) -> Plans:
    """In the order in which `explore` gave its codes. Rows without one are independent."""
    rows = rows.sort("prompt_id", "draw")
    codes = dict(rows.group_by("prompt_id").agg("code").rows())
    return {p: Plan(own, codes[p], codes[p]) for p, own in responses_of(rows).items()}


def counts_tried(plans: Plans) -> list[int]:
    """Powers of two, as far as half of the prompts have responses."""
    most = min(MOST_K, int(np.median([len(plan.responses) for plan in plans.values()])))
    return [2**power for power in range(most.bit_length())]


def curve(
    plans: Plans, baseline: Plans, counts: Sequence[int], bootstrap: Bootstrap, rng: Random
) -> Iterator[Row]:
    """On the prompts that have enough responses for every k, so that the points compare."""
    prompts = [
        prompt
        for prompt, plan in plans.items()
        if prompt in baseline and min(len(plan.order), len(baseline[prompt].order)) >= counts[-1]
    ]
    ours, theirs = ([each[prompt] for prompt in prompts] for each in (plans, baseline))
    has_answers = any(each.answer for plan in ours for each in plan.responses)
    for k in counts if prompts else ():
        passes = np.array([plan.pass_at(k) for plan in ours])
        lengths = [plan.length_at(k) for plan in ours]
        metrics: dict[str, Sequence[float]] = {
            "pass": passes.tolist(),
            "distinct": [plan.distinct_at(k) for plan in ours],
            "length": lengths,
            "gain": (passes - [plan.pass_at(k) for plan in theirs]).tolist(),
        }
        if has_answers:
            metrics["majority"] = [plan.majority_at(k, rng) for plan in ours]
        affordable = sum(lengths) / max(sum(plan.length_at(1) for plan in theirs), 1)
        if affordable <= min(len(plan.order) for plan in theirs) + 1e-9:
            at_that_price = [_between(plan, affordable) for plan in theirs]
            metrics["gain_at_equal_length"] = (passes - at_that_price).tolist()
        for name, values in metrics.items():
            yield {"k": k, "metric": name} | bootstrap.mean(values, prompts).to_row()


def _between(plan: Plan, k: float) -> float:
    """Pass@k for a k that is a mean: sometimes the whole number below, and else the one above."""
    below = int(k)
    return (below + 1 - k) * plan.pass_at(below) + (k - below) * plan.pass_at(below + 1)
