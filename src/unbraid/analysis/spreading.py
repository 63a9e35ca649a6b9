"""Whether k responses that differ in strategy pass more often than k independent ones.

Frames have a row for each scored response, with `prompt_id`, `is_right`, `answer`, `length` and
`values`.
"""

from collections.abc import Iterator, Sequence
from random import Random
from statistics import fmean

import numpy as np
import polars as pl

from unbraid.analysis.intervals import SHARE, Scale, mean_with_interval
from unbraid.analysis.sampling_plans import MAX_K, Plan, Response, independent, spread
from unbraid.seeds import stable_seed
from unbraid.storage.tables import Row

INDEPENDENT, RESAMPLED, RANDOM = "independent", "spread by resampling", "random partition"
SHUFFLES = 4
Plans = dict[str, Plan]  # by prompt
COUNT, GAIN = Scale(0, np.inf, 0), SHARE.of_differences()
FIELDS = ["is_right", "answer", "length", "values"]


def resampled_curves(rows: pl.DataFrame, comparisons: int) -> Iterator[Row]:
    """Yield curves for independent draws, for the most varied k responses, and for a control."""
    baseline = independent_plans(rows)
    counts = counts_tried(baseline)
    for row in curve(baseline, baseline, counts, comparisons):
        yield {"method": INDEPENDENT} | row
    # To pick all of a prompt's responses is to pick none.
    typical = np.median([len(plan.responses) for plan in baseline.values()])
    below_all = [k for k in counts if k < typical]
    varied = {p: spread(e.responses) for p, e in baseline.items() if len(e.responses) >= counts[-1]}
    shuffles = [
        {prompt: plan.shuffled(Random(stable_seed(prompt, n))) for prompt, plan in varied.items()}
        for n in range(SHUFFLES + 1)
    ]
    if any(len(set(plan.strata)) > 1 for plan in varied.values()):
        for method, plans in {RESAMPLED: varied, RANDOM: shuffles[0]}.items():
            for row in curve(plans, baseline, below_all, comparisons, shuffles[1:]):
                yield {"method": method} | row


def independent_plans(rows: pl.DataFrame) -> Plans:
    """Plan independent draws, on sorted responses so that the table's order does not matter."""
    by_prompt = _responses_of(rows.sort("prompt_id", *reversed(FIELDS)))
    return {prompt: independent(responses) for prompt, responses in by_prompt.items()}


def generated_plans(rows: pl.DataFrame) -> Plans:
    """Plan draws in the order of `explore`'s codes. Rows without a code are independent."""
    rows = rows.sort("prompt_id", "draw")
    codes = dict(rows.group_by("prompt_id").agg("code").rows())
    return {p: Plan(drawn, codes[p], [codes[p]]) for p, drawn in _responses_of(rows).items()}


def counts_tried(plans: Plans) -> list[int]:
    """List the values of k: powers of two, up to the median number of a prompt's responses."""
    largest = min(MAX_K, int(np.median([len(plan.responses) for plan in plans.values()])))
    return [2**power for power in range(largest.bit_length())]


def curve(
    plans: Plans,
    baseline: Plans,
    counts: Sequence[int],
    comparisons: int,
    shuffles: Sequence[Plans] = (),
) -> Iterator[Row]:
    """Yield the metrics at each k, on the prompts that have enough responses for every k.

    `shuffles` are the same plans with their strata dealt at random, which show what chance gains.
    """
    prompts = [
        prompt
        for prompt, plan in plans.items()
        if prompt in baseline
        and min(len(plan.responses), len(baseline[prompt].responses)) >= max(counts, default=1)
    ]
    tested, controls = [plans[p] for p in prompts], [baseline[p] for p in prompts]
    has_answers = any(response.answer for plan in tested for response in plan.responses)
    for k in counts if prompts else ():
        passes, plain = (
            np.array([plan.pass_at(k) for plan in side]) for side in (tested, controls)
        )
        lengths = [plan.length_at(k) for plan in tested]
        metrics = {
            "pass": mean_with_interval(passes, SHARE),
            "distinct": mean_with_interval([plan.distinct_at(k) for plan in tested], COUNT),
            "length": mean_with_interval(lengths, COUNT),
        }
        if has_answers:
            rngs = (Random(stable_seed(prompt, k)) for prompt in prompts)
            votes = [plan.majority_at(k, rng) for plan, rng in zip(tested, rngs, strict=True)]
            metrics["majority"] = mean_with_interval(votes, SHARE)
        by_chance = [np.array([dealt[p].pass_at(k) for p in prompts]) - plain for dealt in shuffles]
        variance = fmean([(gains**2).mean() for gains in by_chance] or [0])
        metrics["gain"] = mean_with_interval(passes - plain, GAIN, comparisons, variance)
        affordable = sum(lengths) / max(sum(plan.length_at(1) for plan in controls), 1)
        if affordable <= min(len(plan.responses) for plan in controls) + 1e-9:
            gains = passes - [_between(plan, affordable) for plan in controls]
            metrics["gain_at_equal_length"] = mean_with_interval(gains, GAIN, comparisons, variance)
        yield from ({"k": k, "metric": name} | row for name, row in metrics.items())


def _responses_of(rows: pl.DataFrame) -> dict[str, list[Response]]:
    return {
        prompt: [Response(right, answer, length, tuple(v)) for right, answer, length, v in part]
        for prompt, part in rows.select("prompt_id", *FIELDS).rows_by_key("prompt_id").items()
    }


def _between(plan: Plan, k: float) -> float:
    """Interpolate pass@k for a k that is not a whole number."""
    below = int(k)
    return (below + 1 - k) * plan.pass_at(below) + (k - below) * plan.pass_at(below + 1)
