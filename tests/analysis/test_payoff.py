"""The estimators of pass@k and the rest, against enumeration and known answers."""

from itertools import combinations, product
from random import Random
from statistics import fmean

import pytest

from unbraid.analysis.sampling_plans import Response, independent, spread
from unbraid.analysis.spreading import curve
from unbraid.research.benchmark.traces import FAMILIES, draw_prompts, trace_distribution, verdict

COMMON = [Response(right, answer, 10, (0,)) for right, answer in [(False, "1")] * 3 + [(True, "2")]]
RARE = [Response(True, "2", 30, (1,)), Response(False, "3", 30, (1,))]


@pytest.mark.parametrize("k", [1, 2, 3, 6])
def test_independent_draws_are_the_mean_over_all_subsets(k):
    plan, subsets = independent(COMMON + RARE), list(combinations(COMMON + RARE, k))
    assert plan.pass_at(k) == pytest.approx(fmean(any(e.is_right for e in s) for s in subsets))
    assert plan.distinct_at(k) == pytest.approx(fmean(len({e.values for e in s}) for s in subsets))


def test_a_spread_takes_the_strata_in_turn_until_one_runs_out():
    plan = spread(COMMON + RARE)
    assert [each[0] for each in plan.orders[0]] == [0, 1, 0, 1, 0, 0]
    subsets = [[*two, one] for two, one in product(combinations(COMMON, 2), RARE)]
    assert plan.pass_at(3) == pytest.approx(fmean(any(e.is_right for e in s) for s in subsets))
    assert (plan.distinct_at(2), plan.length_at(3)) == (2, 50)


def test_a_majority_can_be_wrong_and_a_tie_is_shared():
    assert independent(COMMON + RARE).majority_at(6, Random(0)) == 0
    assert independent(RARE).majority_at(2, Random(0)) == 0.5


def test_a_tie_between_strata_favours_neither():
    own = [Response(value == 1, None, 1, (value,)) for value in (0, 0, 1, 1)]
    assert spread(own).pass_at(1) == spread(own[::-1]).pass_at(1) == 0.5


def test_longer_responses_gain_less_at_equal_length():
    rows = curve({"p": spread(COMMON + RARE)}, {"p": independent(COMMON + RARE)}, [2], 1)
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
