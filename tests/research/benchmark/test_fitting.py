import math
import random

import pytest
import torch
from support import CPU

from unbraid.model.backbone.batches import collate
from unbraid.model.backbone.logits import token_losses
from unbraid.research.benchmark.fitting import (
    COST_OF_A_MISTAKE,
    PrioritisedReplay,
    example_losses,
    soft_example,
)

RESPONSES = {(3, 4, 0): 0.5, (3, 5, 6, 0): 0.25, (7, 0): 0.25}
EXAMPLES = [soft_example([1, 2], response, RESPONSES) for response in RESPONSES]


def test_a_target_is_the_distribution_given_the_tokens_before():
    expected = [{3: 0.75, 7: 0.25}, {4: 2 / 3, 5: 1 / 3}, {6: 1}, {0: 1}]
    assert EXAMPLES[1].targets == [pytest.approx(target) for target in expected]


def test_the_expected_loss_is_the_kl_between_whole_responses(llama):
    shares = torch.tensor(list(RESPONSES.values()))
    losses = token_losses(llama, collate([each.example for each in EXAMPLES], CPU)).sum(1)
    entropy = -sum(share * math.log(share) for share in RESPONSES.values())
    torch.testing.assert_close(shares @ example_losses(llama, EXAMPLES), shares @ losses - entropy)


def test_a_decisive_loss_counts_the_chance_of_a_mistake(llama):
    certain = soft_example([1, 2], (3,), {(3,): 1.0})
    mistake = 1 - (-token_losses(llama, collate([certain.example], CPU)).sum(1)).exp()
    torch.testing.assert_close(example_losses(llama, [certain], True), COST_OF_A_MISTAKE * mistake)


def test_only_an_example_with_a_loss_comes_back_and_only_once():
    learnt, hard, new = EXAMPLES
    replay = PrioritisedReplay(lambda count: [new] * count, 4, random.Random(0))
    replay.record([learnt, hard], [0.0, 2.0])
    assert replay.next_batch() == [hard, new, new, new]
    assert replay.next_batch() == [new] * 4
