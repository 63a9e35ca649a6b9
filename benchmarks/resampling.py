"""What pass@k gains by picking the most varied k of a prompt's n samples, and not k at random.

    python benchmarks/resampling.py FOUND
    python benchmarks/resampling.py TABLE --scores COLUMN

FOUND is a results folder whose scores say which responses are right. A TABLE is searched first.
Samples vary in their values on the first few axes that are strategies. The control, `random
partition`, picks in the same way after the values are shuffled, and so should gain nothing.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import permutations
from math import comb, factorial, prod
from pathlib import Path
from random import Random
from statistics import fmean

import numpy as np
import polars as pl

import unbraid
from unbraid.analysis import pass_at_k, payoff
from unbraid.analysis.estimates import mean_over_prompts
from unbraid.axes.axes import Axes
from unbraid.seeds import stable_seed
from unbraid.storage.frames import Table

MAX_ORDERS = 6  # ways to break ties between strategies that are equally common
SHUFFLES = 4  # beside the control's, to estimate the variance of a gain by chance
Strategy = tuple[int, ...]  # a value on each axis


def picking_orders(strategies: list[Strategy]) -> list[list[Strategy]]:
    """Return the orders in which to pick strategies, one for each way of breaking ties."""
    sizes, kinds = Counter(strategies), sorted(set(strategies))
    if factorial(len(kinds)) <= MAX_ORDERS:
        ties = list(permutations(kinds))
    else:
        rng = Random(stable_seed(str(strategies)))
        ties = [rng.sample(kinds, len(kinds)) for _ in range(MAX_ORDERS)]
    rankings = dict.fromkeys(tuple(sorted(tie, key=sizes.get, reverse=True)) for tie in ties)
    return [picking_order(Counter({each: sizes[each] for each in own})) for own in rankings]


def picking_order(left: Counter[Strategy]) -> list[Strategy]:
    """Pick as `explore` does: the strategy whose values have come least, or else the first."""
    order, used = [], Counter[tuple[int, int]]()
    while (left := +left) and len(order) < pass_at_k.MAX_K:
        order.append(min(left, key=lambda values: sum(used[pair] for pair in enumerate(values))))
        left[order[-1]] -= 1
        used.update(enumerate(order[-1]))
    return order


def gains(pool: pass_at_k.Pool, ks: list[int], rng: Random | None = None) -> list[float]:
    """Return one prompt's gain at each k. With `rng`, the verdicts are shuffled first."""
    strategies = [each.values for each in pool.responses]
    judged = rng.sample(pool.responses, len(pool)) if rng else pool.responses
    wrong = Counter(s for s, each in zip(strategies, judged, strict=True) if not each.is_right)
    sizes, orders = Counter(strategies), picking_orders(strategies)

    def pass_at(picked: list[Strategy]) -> float:
        return 1 - prod(comb(wrong[s], n) / comb(sizes[s], n) for s, n in Counter(picked).items())

    return [fmean(pass_at(order[:k]) for order in orders) - pool.pass_at(k) for k in ks]


def measure(rows: pl.DataFrame, comparisons: int) -> Iterator[dict]:
    pools = pass_at_k.independent_pools(rows)
    ks, typical = pass_at_k.values_of_k(pools), np.median(list(map(len, pools.values())))
    pools = {prompt: pool for prompt, pool in pools.items() if len(pool) >= ks[-1]}
    ks = [k for k in ks if k < typical]  # picking all the samples is no choice
    varied = np.array([gains(pool, ks) for pool in pools.values()])
    control, *by_chance = (
        np.array([gains(pool, ks, Random(stable_seed(p, n))) for p, pool in pools.items()])
        for n in range(SHUFFLES + 1)
    )
    variances = np.square(by_chance).mean((0, 1))
    for method, found in {"spread by resampling": varied, "random partition": control}.items():
        for k, at_k, variance in zip(ks, found.T, variances, strict=True):
            gain = mean_over_prompts(at_k, pass_at_k.GAIN, variance)
            yield {"method": method, "k": k} | gain.to_row(pass_at_k.GAIN, comparisons)


def measure_folder(folder: Path, comparisons: int) -> Iterator[dict]:
    axes, results = Axes.of_folder(folder), pl.read_parquet(folder / "payoff.parquet")
    responses = "responses" if (folder / "responses.parquet").exists() else "samples"
    tables = (Table(folder / f"{e}.parquet") for e in (responses, "verdicts/base", "axes/values"))
    judged = payoff.judged_responses(axes, *tables).drop_nulls("is_right")
    is_withheld = pl.col("reason").str.contains("^" + "|^".join(payoff.WITHHELD))
    for (group,), rows in sorted(judged.partition_by("group", as_dict=True).items()):
        withheld = results.filter(is_withheld, group=group, score=results["score"][0])["axis"]
        kept = [axis for axis in axes.of(group) if axis.number not in withheld]
        for row in measure(payoff.on_strategy_axes(rows, kept), comparisons):
            yield {"group": group} | row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a results folder or, with --scores, a table")
    parser.add_argument("--scores", help="the table's column that says which responses are right")
    parser.add_argument("--comparisons", type=int, default=1, help="for Bonferroni's correction")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "found") if arguments.scores else arguments.source
        if arguments.scores:
            unbraid.discover(arguments.source, scores=arguments.scores, out=folder)
        if not (folder / "payoff.parquet").exists():
            parser.error("give a results folder that has scores, or a table with --scores")
        if not (rows := list(measure_folder(folder, arguments.comparisons))):
            parser.error("it takes several responses to a prompt, each scored as right or wrong")
    print(pl.DataFrame(rows).rename({"value": "gain"}).write_csv(float_precision=5), end="")


if __name__ == "__main__":
    main()
