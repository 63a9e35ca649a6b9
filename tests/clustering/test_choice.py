"""Features in which the prompt is loud and the strategy, where there is one, is faint."""

import math

import pytest
import torch
from sklearn.metrics import adjusted_rand_score

from unbraid.clustering.choice import find_clusters
from unbraid.clustering.head import value, value_gradient
from unbraid.clustering.responses import Responses

PROMPTS, SAMPLES = 150, 8
OF_ROW = torch.arange(PROMPTS).repeat_interleave(SAMPLES)
SHARES = torch.full((PROMPTS * SAMPLES,), 1 / SAMPLES)
UNEVEN = pytest.mark.xfail(
    reason="A known limit: the head finds two codes, and the null is nearly as stable.",
    raises=AssertionError,
    strict=True,
)


def planted(frequencies, noise, dimensions=24):
    torch.manual_seed(0)
    strategies = torch.tensor(frequencies).multinomial(len(OF_ROW), replacement=True)
    of_prompt = torch.randn(PROMPTS, 6) @ torch.randn(6, dimensions)
    features = of_prompt[OF_ROW] + torch.randn(len(frequencies), dimensions)[strategies]
    return Responses(features + noise * torch.randn_like(features), OF_ROW, SHARES), strategies


def find(responses):
    no_steering = torch.zeros(len(responses.features), 1)
    return find_clusters(responses, no_steering, most_codes=4, restarts=4, seed=0)


@pytest.mark.parametrize(
    ("frequencies", "noise"),
    [([0.5, 0.5], 0.3), ([0.25] * 4, 0.3), pytest.param([0.7, 0.2, 0.1], 0.0, marks=UNEVEN)],
)
def test_it_finds_the_strategies_and_their_number(frequencies, noise):
    responses, strategies = planted(frequencies, noise)
    codes = find(responses).codes
    assert adjusted_rand_score(strategies, codes) > 0.95
    counts = codes.bincount().tolist()
    assert len(counts) == len(frequencies) and counts == sorted(counts, reverse=True)


@pytest.mark.parametrize(
    ("frequencies", "noise"),
    [([1.0], 0.0), ([0.98, 0.02], 0.0), ([1.0], 1.0)],
    ids=["one strategy", "one strategy and rare mistakes", "varied without structure"],
)
def test_it_gives_one_code_where_there_is_nothing_to_find(frequencies, noise):
    found = find(planted(frequencies, noise)[0])
    assert not found.codes.any()
    assert [candidate.chosen for candidate in found.candidates] == [False, False]


def test_telling_prompts_apart_is_worth_nothing():
    # Two prompts with two responses each. One feature is the prompt, the other the response.
    features = torch.tensor([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
    responses = Responses(features, torch.tensor([0, 0, 1, 1]), torch.full((4,), 0.5))
    heads = 30 * torch.eye(2)[:, None] * torch.tensor([1.0, -1])[:, None]
    assert value(heads, responses).tolist() == pytest.approx([0, math.log(2)], abs=1e-5)


def test_the_written_gradient_is_autograds():
    responses, _ = planted([0.5, 0.5], noise=1.0)
    heads = (0.1 * torch.randn(24, 3, 2)).requires_grad_()
    (expected,) = torch.autograd.grad(value(heads, responses).sum(), heads)
    torch.testing.assert_close(value_gradient(heads, responses), expected)
