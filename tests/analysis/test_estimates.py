"""Estimates and intervals, on simulated responses whose true mean is known."""

import numpy as np
import pytest

from unbraid.analysis.estimates import Bootstrap, advantages_within

TRUE_MEAN, RESPONSES = 0.3, 8


def bootstrap_intervals(prompts, runs):
    """Return the [2, runs] interval ends. The responses to one prompt correlate at 0.5."""
    rng, ids = np.random.default_rng(0), [str(n) for n in range(prompts) for _ in range(RESPONSES)]
    ends = []
    for seed in range(runs):
        chances = rng.beta(TRUE_MEAN, 1 - TRUE_MEAN, prompts).repeat(RESPONSES)
        row = Bootstrap(ids, 200, seed).mean(rng.random(len(ids)) < chances, ids).to_row()
        ends.append((row["low"], row["high"]))
    return np.transpose(ends)


def test_the_bootstrap_covers_the_true_mean_about_19_times_in_20():
    """Resampling responses would cover it about 65% of the time, and a 90% interval under 90%."""
    low, high = bootstrap_intervals(prompts=60, runs=500)
    assert 0.91 < ((low <= TRUE_MEAN) & (high >= TRUE_MEAN)).mean() < 0.98


def test_four_times_the_prompts_halve_the_bootstraps_interval():
    few, many = (np.diff(bootstrap_intervals(n, runs=30), axis=0).mean() for n in (40, 160))
    variance = TRUE_MEAN * (1 - TRUE_MEAN) * (1 + 0.5 * (RESPONSES - 1)) / RESPONSES
    assert many == pytest.approx(2 * 1.96 * np.sqrt(variance / 160), rel=0.08)
    assert few / many == pytest.approx(2, rel=0.1)


def test_an_advantage_is_taken_only_within_groups_that_have_both_sides():
    group, has = np.array([0, 0, 0, 1, 1, 2, 2]), np.array([1, 0, 0, 1, 1, 1, 0])
    found = advantages_within(group, has, np.array([1, 2, 4, 9, 9, 5, np.nan]))
    assert found.group.tolist() == [0] and found.advantage.tolist() == [-2]
    # The one response with the trait could have had any of the three scores.
    assert found.chance_variance.item() == pytest.approx(np.var([1 - 3, 2 - 2.5, 4 - 1.5]))


def test_rounding_neither_makes_an_advantage_nor_hides_one():
    group, has = np.zeros(4, int), np.array([0, 0, 0, 1])
    assert advantages_within(group, has, np.full(4, 0.1)).advantage.item() == 0
    large = advantages_within(group, has, 1e12 + has)
    assert (large.advantage.item(), large.chance_variance.item()) == pytest.approx((1, 1 / 3))
