import pytest
import torch
from support import random_examples

from unbraid.model.backbone.batches import group_by_length
from unbraid.model.backbone.logits import score


@torch.no_grad()
def plain_scores(model, example):
    """One unpadded row through the model's ordinary forward pass."""
    logits = model(torch.tensor([example.prompt_ids + example.response_ids])).logits[0]
    p = torch.distributions.Categorical(logits=logits[len(example.prompt_ids) - 1 : -1])
    return {
        "surprisal": -p.log_prob(torch.tensor(example.response_ids)),
        "entropy": p.entropy(),
        "surprisal_variance": (p.probs * p.logits**2).sum(1) - p.entropy() ** 2,
    }


@pytest.mark.parametrize("tokens_per_pass", [1, 30, 10**6])
@pytest.mark.parametrize("order", [1, -1])
def test_scores_ignore_padding_batch_size_and_row_order(any_model, tokens_per_pass, order):
    examples = random_examples(12)[::order]
    for example, row in zip(examples, score(any_model, examples, tokens_per_pass), strict=True):
        for name, expected in plain_scores(any_model, example).items():
            assert row[name] == pytest.approx(expected.tolist(), abs=1e-4)


def test_groups_stay_within_their_tokens_and_lose_no_row():
    assert group_by_length([3, 50, 4, 5, 2], tokens_per_pass=10) == [[1], [3, 2], [0, 4]]
