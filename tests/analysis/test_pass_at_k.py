"""The estimators of pass@k and the rest, against enumeration and known answers."""

from itertools import combinations, product
from random import Random
from statistics import fmean

import pytest

from unbraid.analysis.pass_at_k import Pool, Response, curve
from unbraid.research.benchmark.traces import FAMILIES, draw_prompts, trace_distribution, verdict

COMMON = [Response(right, answer, 10, (0,)) for right, answer in [(False, "1")] * 3 + [(True, "2")]]
RARE = [Response(True, "2", 30, (1,)), Response(False, "3", 30, (1,))]
EXPLORED = Pool([COMMON[0], RARE[0], COMMON[1], RARE[1], *COMMON[2:]], [0, 1, 0, 1, 0, 0])


def independent(responses):
    return Pool(responses, [None] * len(responses))


@pytest.mark.parametrize("k", [1, 2, 3, 6])
def test_independent_draws_are_the_mean_over_all_subsets(k):
    pool, subsets = independent(COMMON + RARE), list(combinations(COMMON + RARE, k))
    assert pool.pass_at(k) == pytest.approx(fmean(any(e.is_right for e in s) for s in subsets))
    assert pool.distinct_at(k) == pytest.approx(fmean(len({e.values for e in s}) for s in subsets))


def test_a_draw_has_the_codes_of_the_first_responses():
    pool = EXPLORED
    subsets = [[*two, one] for two, one in product(combinations(COMMON, 2), RARE)]
    assert pool.pass_at(3) == pytest.approx(fmean(any(e.is_right for e in s) for s in subsets))
    assert (pool.distinct_at(2), pool.length_at(3)) == (2, 50)


def test_a_majority_can_be_wrong_and_a_tie_is_shared():
    assert independent(COMMON + RARE).majority_at(6, Random(0)) == 0
    assert independent(RARE).majority_at(2, Random(0)) == 0.5


def test_longer_responses_gain_less_at_equal_length():
    rows = curve({"p": EXPLORED}, {"p": independent(COMMON + RARE)}, [2], 1)
    of = {row["metric"]: row["value"] for row in rows}
    assert of["gain"] == pytest.approx(0.625 - 0.6)
    assert of["gain_at_equal_length"] == pytest.approx(0.625 - (0.6 * 0.6 + 0.4 * 0.8))


def test_in_the_search_family_each_strategy_solves_three_in_eight_and_together_all():
    prompts, family = draw_prompts("find", {"largest": 9}, 800, 0), FAMILIES["find"]
    solved = [
        [verdict({"prompt": p}, family.trace(p, s))[0] for s in family.strategies] for p in prompts
    ]
    assert all(map(any, solved))
    assert [fmean(each) for each in zip(*solved, strict=True)] == pytest.approx(
        [3 / 8] * 4, abs=0.05
    )
    assert sorted(trace_distribution(prompts[0], {}).values()) == [0.1, 0.1, 0.1, 0.7]
