"""Features in which the prompt is loud and the strategy, where there is one, is faint."""

import math

import pytest
import torch
from sklearn.metrics import adjusted_rand_score
from support import CONFIG

from unbraid.model.partition.assignment import joined, topics_of
from unbraid.model.partition.choice import find_clusters
from unbraid.model.partition.head import (
    mutual_information,
    penalised_gradient,
    penalised_information,
)
from unbraid.model.partition.responses import Responses
from unbraid.model.partition.search import divisions, swaps

PROMPTS, SAMPLES = 150, 8
SETTINGS = CONFIG["assign"]
OF_ROW = torch.arange(PROMPTS).repeat_interleave(SAMPLES)
SHARES = torch.full((PROMPTS * SAMPLES,), 1 / SAMPLES)


def planted(frequencies, noise, dimensions=24):
    torch.manual_seed(0)
    strategies = torch.tensor(frequencies).multinomial(len(OF_ROW), replacement=True)
    of_prompt = torch.randn(PROMPTS, 6) @ torch.randn(6, dimensions)
    features = of_prompt[OF_ROW] + torch.randn(len(frequencies), dimensions)[strategies]
    return Responses(features + noise * torch.randn_like(features), OF_ROW, SHARES), strategies


def find(responses, most_codes, **changes):
    """As hidden states, beside gradients and a profile that say nothing."""
    whole = responses.with_features(torch.nn.functional.pad(responses.features, (0, 2)))
    return find_clusters(whole, [24, 1, 1], SETTINGS | changes | {"most_codes": most_codes}, seed=0)


def counted(responses):
    """With a prompt's equal responses as one row, and which row each of the old ones is."""
    keyed = torch.cat([responses.prompts[:, None], responses.features], dim=1)
    rows, places, counts = keyed.unique(dim=0, return_inverse=True, return_counts=True)
    return Responses(rows[:, 1:], rows[:, 0].long(), counts / SAMPLES), places


@pytest.mark.parametrize(
    ("frequencies", "noise"),
    [([0.5, 0.5], 0.3), ([0.25] * 4, 0.3), ([0.7, 0.2, 0.1], 0.0), ([0.7, 0.2, 0.1], 0.3)],
)
def test_it_finds_the_strategies_and_their_number(frequencies, noise):
    responses, strategies = planted(frequencies, noise)
    distinct, places = counted(responses)
    codes = find(distinct, len(frequencies) + 1).codes[places]
    assert adjusted_rand_score(strategies, codes) > 0.95
    counts = codes.bincount().tolist()
    assert len(counts) == len(frequencies) and counts == sorted(counts, reverse=True)


@pytest.mark.parametrize(
    ("frequencies", "noise"),
    [([1.0], 0.0), ([0.98, 0.02], 0.0), ([1.0], 1.0)],
    ids=["one strategy", "one strategy and rare mistakes", "varied without structure"],
)
def test_it_gives_one_code_where_there_is_nothing_to_find(frequencies, noise):
    found = find(counted(planted(frequencies, noise)[0])[0], 3)
    assert not found.codes.any()
    assert [candidate.passes(SETTINGS) for candidate in found.candidates] == [False, False]


@pytest.mark.parametrize(("name", "value"), [("MIN_INFORMATION", 0.8), ("MIN_PROMPTS", 151)])
def test_the_thresholds_decide_whether_anything_is_found(name, value, monkeypatch):
    monkeypatch.setattr(f"unbraid.model.partition.choice.{name}", value)
    assert not find(planted([0.5, 0.5], 0.3)[0], 2).codes.any()


def test_telling_prompts_apart_is_worth_nothing():
    # Two prompts with two responses each. One feature is the prompt, the other the response.
    features = torch.tensor([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
    responses = Responses(features, torch.tensor([0, 0, 1, 1]), torch.full((4,), 0.5))
    heads = 30 * torch.eye(2)[:, None] * torch.tensor([1.0, -1])[:, None]
    assert mutual_information(heads, responses).tolist() == pytest.approx(
        [0, math.log(2)], abs=1e-5
    )


def test_the_written_gradient_is_autograds():
    responses, _ = planted([0.5, 0.5], noise=1.0)
    heads = (0.1 * torch.randn(24, 3, 2)).requires_grad_()
    (expected,) = torch.autograd.grad(penalised_information(heads, responses, 0.1).sum(), heads)
    torch.testing.assert_close(penalised_gradient(heads, responses, 0.1), expected)


def test_codes_swapped_on_some_prompts_are_swapped_back():
    responses, strategies = planted([1 / 3] * 3, noise=0.3)
    generator = torch.Generator().manual_seed(0)
    assert not swaps(strategies, responses, generator)
    wrong = torch.where((OF_ROW % 3 == 0) & (strategies > 0), 3 - strategies, strategies)
    best = max(adjusted_rand_score(strategies, each) for each in swaps(wrong, responses, generator))
    assert adjusted_rand_score(strategies, wrong) < 0.8 and best > 0.95


def test_a_code_that_holds_two_strategies_is_divided():
    # Each prompt has each of three strategies once.
    torch.manual_seed(0)
    prompts, strategies = torch.arange(180) // 3, torch.arange(180) % 3
    features = torch.randn(60, 8)[prompts] + torch.randn(3, 8)[strategies]
    responses = Responses(features, prompts, torch.full((180,), 1 / 3))
    codes, _ = divisions(strategies.clamp(max=1), 2, responses, torch.Generator().manual_seed(0))
    assert adjusted_rand_score(strategies, codes) == 1


def test_only_prompts_that_lie_far_apart_are_of_two_topics():
    responses, _ = planted([0.5, 0.5], noise=0.3)
    assert not topics_of(responses).any()
    apart = responses.with_features(responses.features + 50 * (OF_ROW % 2)[:, None])
    assert adjusted_rand_score(OF_ROW % 2, topics_of(apart)) == 1


@pytest.mark.parametrize(("same_strategies", "count"), [(True, 2), (False, 4)])
def test_two_topics_share_codes_only_where_their_strategies_are_alike(same_strategies, count):
    responses, strategies = planted([0.5, 0.5], noise=0.3)
    topics = OF_ROW % 2
    if not same_strategies:
        features = responses.features
        responses = responses.with_features(features.where(topics[:, None] == 0, features.flip(1)))
    codes = joined(responses, topics, [strategies[topics == 0], 1 - strategies[topics == 1]], 0.7)
    assert len(codes.unique()) == count
    assert all(len(strategies[codes == code].unique()) == 1 for code in range(count))
