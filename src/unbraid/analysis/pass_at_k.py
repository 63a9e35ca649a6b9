"""pass@k and related metrics, for independent samples and for a generator's.

Frames have a row for each scored response, with `prompt_id`, `is_right`, `answer`, `length` and
`values`. For independent samples, pass@k is the estimator of Chen et al. (arXiv 2107.03374).
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import compress
from math import comb, prod
from random import Random
from statistics import fmean
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from unbraid.analysis.advantages import best_code
from unbraid.analysis.estimates import SHARE, Scale, mean_over_prompts
from unbraid.seeds import stable_seed
from unbraid.storage.tables import Row

INDEPENDENT = "independent"
MAX_K, VOTES_DRAWN = 64, 16
COUNT, GAIN = Scale(0, np.inf, 0), SHARE.of_differences()


class Response(NamedTuple):
    is_right: bool
    answer: str | None
    length: int
    values: tuple[int, ...]


class Pool:
    """One prompt's responses, from which k are drawn without replacement.

    `codes` has each response's code, in the order of generation. A draw of k responses has the same
    codes as the first k. Independent samples all have the code None.
    """

    def __init__(self, responses: Sequence[Response], codes: Sequence[Hashable]) -> None:
        self.responses, self._codes = responses, codes
        self._by_code: dict[Hashable, list[Response]] = defaultdict(list)
        for code, response in zip(codes, responses, strict=True):
            self._by_code[code].append(response)

    def __len__(self) -> int:
        return len(self.responses)

    def pass_at(self, k: int) -> float:
        return self._chance_of_any([each.is_right for each in self.responses], k)

    def distinct_at(self, k: int) -> float:
        """Return the expected number of distinct combinations of values among k responses."""
        values = [each.values for each in self.responses]
        return sum(self._chance_of_any([e == v for e in values], k) for v in dict.fromkeys(values))

    def length_at(self, k: int) -> float:
        """Return the expected total length of k responses."""
        drawn = Counter(self._codes[:k]).items()
        return sum(n * fmean(each.length for each in self._by_code[code]) for code, n in drawn)

    def majority_at(self, k: int, rng: Random) -> float:
        """Estimate how often a majority vote of k is right. With no closed form, it is sampled."""
        drawn = Counter(self._codes[:k]).items()
        return fmean(
            _vote([each for code, n in drawn for each in rng.sample(self._by_code[code], n)])
            for _ in range(VOTES_DRAWN)
        )

    def _chance_of_any(self, is_wanted: Sequence[bool], k: int) -> float:
        """Return the probability that k responses include a wanted one."""
        wanted, drawn = Counter(compress(self._codes, is_wanted)), Counter(self._codes[:k])
        sizes = ((len(self._by_code[code]), count, drawn[code]) for code, count in wanted.items())
        return 1 - prod(comb(size - count, n) / comb(size, n) for size, count, n in sizes)


Pools = dict[str, Pool]  # by prompt id


def independent_curve(rows: pl.DataFrame, comparisons: int) -> Iterator[Row]:
    pools = independent_pools(rows)
    for row in curve(pools, pools, values_of_k(pools), comparisons):
        yield {"method": INDEPENDENT} | row


def trial_curves(trials: pl.DataFrame, split: str, comparisons: int) -> Iterator[Row]:
    """Yield the curve of the base model's samples, then that of each other way to generate."""
    values = pl.col("values").list.eval(pl.element().fill_null(-1))
    scored = trials.drop_nulls("is_right").with_columns(values)
    if not len(base := scored.filter(method=INDEPENDENT)):
        return
    yield from independent_curve(base, comparisons)
    baseline, others = independent_pools(base), scored.filter(pl.col("method") != INDEPENDENT)
    for rows in others.partition_by("variant", "seed", "method"):
        names = rows["variant", "seed", "method"].row(0, named=True)
        tested = rows.filter(split=split).sort("prompt_id", "draw")
        ks = [1] if names["method"] == "greedy" else values_of_k(baseline)
        yield from (names | row for row in curve(_pools(tested), baseline, ks, comparisons))
        if names["method"] == "explore":
            code = best_code(rows.filter(split="validation"))
            names |= {"method": "best", "axis_value": code}
            best = _pools(tested.filter(code=code))
            yield from (names | row for row in curve(best, baseline, [1], comparisons))


def independent_pools(rows: pl.DataFrame) -> Pools:
    # Sorted, so that the sampled votes do not depend on the table's order.
    return _pools(rows.sort("prompt_id", *reversed(Response._fields)).with_columns(code=None))


def values_of_k(pools: Pools) -> list[int]:
    """Return the powers of two up to the median number of responses to a prompt."""
    largest = min(MAX_K, int(np.median(list(map(len, pools.values())))))
    return [2**power for power in range(largest.bit_length())]


def curve(pools: Pools, baseline: Pools, ks: Sequence[int], comparisons: int) -> Iterator[Row]:
    """Yield the metrics at each k, on the prompts that have enough responses for every k."""
    prompts = [p for p in pools if min(len(pools[p]), len(baseline.get(p, ()))) >= max(ks)]
    tested, controls = [pools[p] for p in prompts], [baseline[p] for p in prompts]
    has_answers = any(response.answer for pool in tested for response in pool.responses)
    for k in ks if prompts else ():
        passes = np.array([pool.pass_at(k) for pool in tested])
        lengths = [pool.length_at(k) for pool in tested]
        metrics: dict[str, tuple[ArrayLike, Scale]] = {
            "pass": (passes, SHARE),
            "distinct": ([pool.distinct_at(k) for pool in tested], COUNT),
            "length": (lengths, COUNT),
        }
        if has_answers:
            votes = [pools[p].majority_at(k, Random(stable_seed(p, k))) for p in prompts]
            metrics["majority"] = votes, SHARE
        metrics["gain"] = passes - [pool.pass_at(k) for pool in controls], GAIN
        affordable = sum(lengths) / max(sum(pool.length_at(1) for pool in controls), 1)
        if affordable <= min(map(len, controls)) + 1e-9:
            at_equal_length = [_interpolated_pass_at(pool, affordable) for pool in controls]
            metrics["gain_at_equal_length"] = passes - at_equal_length, GAIN
        for name, (values, scale) in metrics.items():
            row = mean_over_prompts(values, scale).to_row(
                scale, comparisons if scale is GAIN else 1
            )
            yield {"k": k, "metric": name} | row


def _pools(rows: pl.DataFrame) -> Pools:
    by_prompt = rows.select("prompt_id", "code", *Response._fields).rows_by_key("prompt_id")
    return {
        prompt: Pool([Response(e[1], e[2], e[3], tuple(e[4])) for e in own], [e[0] for e in own])
        for prompt, own in by_prompt.items()
    }


def _interpolated_pass_at(pool: Pool, k: float) -> float:
    below = int(k)
    return (below + 1 - k) * pool.pass_at(below) + (k - below) * pool.pass_at(below + 1)


def _vote(responses: Sequence[Response]) -> float:
    """Score a majority vote: 1 if its answer is right. Tied answers share the win."""
    votes = Counter[str | None](r.answer for r in responses if r.answer is not None)
    top = max(votes.values(), default=0)
    winners = [r.is_right for r in responses if top and votes[r.answer] == top]
    return fmean(winners) if winners else 0.0
