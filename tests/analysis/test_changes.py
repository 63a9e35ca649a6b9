"""The estimates behind a comparison of levels, on numbers whose truth is known."""

import numpy as np
import pytest
from scipy.stats import ttest_rel

from unbraid.analysis.changes.comparison import Totals
from unbraid.analysis.changes.findings import fit_moves
from unbraid.analysis.changes.rollouts import Rollouts
from unbraid.reading.levels import Sides

TWO = Sides(np.array([True, False]), np.array([False, True]))


def totals_of(prompt, level, values):
    cell, nothing = prompt * (level.max() + 1) + level, np.zeros(len(prompt))
    return Totals.of(Rollouts(nothing, prompt, cell, level, *[nothing] * 6), values.astype(float))


@pytest.mark.parametrize("share", [0.03, 0.5])
def test_intervals_cover_the_truth_though_a_prompts_responses_are_alike(share):
    rng, prompt = np.random.default_rng(0), np.arange(400 * 30).repeat(8)
    has = rng.random(len(prompt)) < rng.beta(share, 1 - share, 400 * 30)[prompt]
    rows = totals_of(prompt, prompt // 30, has).means(np.arange(400))
    assert ((rows["low"] <= share) & (share <= rows["high"])).mean() > 0.93
    assert (rows["high"] - rows["low"]).mean() < 0.35


def test_shared_prompts_are_paired_and_others_are_not():
    rng, prompt, level = np.random.default_rng(0), np.arange(200).repeat(2), np.arange(400) % 2
    values = rng.normal(0, 3, 200)[prompt] + rng.normal(0, 1, 400) + 0.5 * level
    paired = totals_of(prompt, level, values).difference(TWO)
    low, high = ttest_rel(values[1::2], values[::2]).confidence_interval()
    assert paired.is_paired and paired.estimate.value == pytest.approx((low + high) / 2)
    assert paired.estimate.margin() == pytest.approx((high - low) / 2, rel=0.15)
    apart = totals_of(np.arange(400), level, values).difference(TWO)
    assert not apart.is_paired and apart.estimate.error > 2 * paired.estimate.error


def test_a_constant_has_no_difference_whatever_its_rounding():
    prompt = np.arange(100).repeat(7)
    assert totals_of(prompt, prompt % 2, np.full(700, np.log(2))).difference(TWO) is None


def test_a_rise_and_a_fall_are_dated():
    level = np.arange(100).repeat(8)
    has = np.random.default_rng(0).random(800) < np.where((level >= 30) & (level < 70), 0.9, 0.05)
    rise, fall = fit_moves(totals_of(level, level, has))
    assert (rise.halfway, fall.halfway) == (30, 70) and rise.after > 0.8 > 0.1 > fall.after
