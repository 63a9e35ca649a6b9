"""Whether k responses that differ in strategy pass more often than k independent ones.

Frames have a row for each scored response, with `prompt_id`, `is_right`, `answer`, `length` and
`values`. See docs/compare.md.
"""

from collections.abc import Iterator, Sequence
from random import Random
from statistics import fmean

import numpy as np
import polars as pl

from unbraid.analysis.intervals import SHARE, Scale, mean_with_interval
from unbraid.analysis.sampling_plans import MOST_K, Plan, Response, independent, spread
from unbraid.seeds import stable_seed
from unbraid.storage.tables import Row

INDEPENDENT, RESAMPLED, RANDOM = "independent", "spread by resampling", "random partition"
SHUFFLES = 4
Plans = dict[str, Plan]  # by prompt
COUNT = Scale(0, np.inf, 0)
FIELDS = ["is_right", "answer", "length", "values"]


def resampled_curves(rows: pl.DataFrame, comparisons: int) -> Iterator[Row]:
    """For independent draws, for the most varied k of each prompt's responses, and its control."""
    baseline = independent_plans(rows)
    counts = counts_tried(baseline)
    for row in curve(baseline, baseline, counts, comparisons):
        yield {"method": INDEPENDENT} | row
    # To pick all of a prompt's responses is to pick none.
    most = np.median([len(plan.responses) for plan in baseline.values()])
    varied = {p: spread(e.responses) for p, e in baseline.items() if len(e.responses) >= counts[-1]}
    shuffles = [
        {prompt: plan.shuffled(Random(stable_seed(prompt, n))) for prompt, plan in varied.items()}
        for n in range(SHUFFLES + 1)
    ]
    if any(len(set(plan.strata)) > 1 for plan in varied.values()):
        for method, plans in {RESAMPLED: varied, RANDOM: shuffles[0]}.items():
            found = curve(
                plans, baseline, [k for k in counts if k < most], comparisons, shuffles[1:]
            )
            yield from ({"method": method} | row for row in found)


def independent_plans(rows: pl.DataFrame) -> Plans:
    """The responses are sorted, so that nothing depends on the order of the table."""
    by_prompt = _responses_of(rows.sort("prompt_id", *reversed(FIELDS)))
    return {prompt: independent(own) for prompt, own in by_prompt.items()}


def generated_plans(rows: pl.DataFrame) -> Plans:
    """In the order in which `explore` gave its codes. Rows without one are independent."""
    rows = rows.sort("prompt_id", "draw")
    codes = dict(rows.group_by("prompt_id").agg("code").rows())
    return {p: Plan(own, codes[p], [codes[p]]) for p, own in _responses_of(rows).items()}


def counts_tried(plans: Plans) -> list[int]:
    """Powers of two, as far as half of the prompts have responses."""
    most = min(MOST_K, int(np.median([len(plan.responses) for plan in plans.values()])))
    return [2**power for power in range(most.bit_length())]


def curve(
    plans: Plans,
    baseline: Plans,
    counts: Sequence[int],
    comparisons: int,
    shuffles: Sequence[Plans] = (),
) -> Iterator[Row]:
    """On the prompts that have enough responses for every k, so that the points compare.

    `shuffles` are the same plans with their strata dealt at random, which show what chance gains.
    """
    prompts = [
        prompt
        for prompt, plan in plans.items()
        if prompt in baseline
        and min(len(plan.responses), len(baseline[prompt].responses)) >= max(counts, default=1)
    ]
    ours, theirs = ([each[prompt] for prompt in prompts] for each in (plans, baseline))
    has_answers = any(each.answer for plan in ours for each in plan.responses)
    for k in counts if prompts else ():
        passes, plain = (np.array([plan.pass_at(k) for plan in each]) for each in (ours, theirs))
        lengths = [plan.length_at(k) for plan in ours]
        metrics = {
            "pass": mean_with_interval(passes, SHARE),
            "distinct": mean_with_interval([plan.distinct_at(k) for plan in ours], COUNT),
            "length": mean_with_interval(lengths, COUNT),
        }
        if has_answers:
            rngs = (Random(stable_seed(prompt, k)) for prompt in prompts)
            votes = [plan.majority_at(k, rng) for plan, rng in zip(ours, rngs, strict=True)]
            metrics["majority"] = mean_with_interval(votes, SHARE)
        by_chance = [np.array([e[p].pass_at(k) for p in prompts]) - plain for e in shuffles]
        how = SHARE.of_differences(), comparisons, fmean([(e**2).mean() for e in by_chance] or [0])
        metrics["gain"] = mean_with_interval(passes - plain, *how)
        affordable = sum(lengths) / max(sum(plan.length_at(1) for plan in theirs), 1)
        if affordable <= min(len(plan.responses) for plan in theirs) + 1e-9:
            at_that_price = [_between(plan, affordable) for plan in theirs]
            metrics["gain_at_equal_length"] = mean_with_interval(passes - at_that_price, *how)
        yield from ({"k": k, "metric": name} | each for name, each in metrics.items())


def _responses_of(rows: pl.DataFrame) -> dict[str, list[Response]]:
    return {
        prompt: [Response(right, answer, length, tuple(e)) for right, answer, length, e in own]
        for prompt, own in rows.select("prompt_id", *FIELDS).rows_by_key("prompt_id").items()
    }


def _between(plan: Plan, k: float) -> float:
    """Pass@k for a k that is a mean: sometimes the whole number below, and else the one above."""
    below = int(k)
    return (below + 1 - k) * plan.pass_at(below) + (k - below) * plan.pass_at(below + 1)
