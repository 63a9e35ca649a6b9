import math
from collections import Counter

import pytest
import torch
from scipy.stats import chisquare
from support import CPU, disturbed, random_examples, tiny_model

from unbraid.model.batches import Example, collate
from unbraid.model.logits import token_losses
from unbraid.model.small_llama import word_tokenizer
from unbraid.model.text import decode_response, end_token_ids
from unbraid.sampling.choices import farthest_apart, k_means
from unbraid.sampling.interface import Request
from unbraid.sampling.with_transformers import TransformersSampler

REQUESTS = [Request(e.prompt_ids, seed) for seed, e in enumerate(random_examples(24))]


@torch.no_grad()
def test_whole_responses_come_as_often_as_the_generator_scores_them():
    model = disturbed(tiny_model(vocabulary=3))
    z = torch.full((1, 3), 4.0)
    generator = model.generator.get_base_model()
    generator.generation_config.update(do_sample=True, top_k=1, temperature=0.1)
    requests = [Request([1, 2], seed, model.shift(z)[0]) for seed in range(6000)]
    completions = TransformersSampler(generator, [0], 2000).sample(requests, max_new_tokens=2)
    counts = Counter(tuple(each.response_ids) for each in completions)

    responses = [(0,), *((a, b) for a in (1, 2) for b in (0, 1, 2))]
    batch = collate([Example([1, 2], list(ids)) for ids in responses], CPU)

    def p_value(losses):
        expected = [6000 * math.exp(-loss) for loss in losses.sum(1).tolist()]
        return chisquare([counts[ids] for ids in responses], expected, sum_check=False).pvalue

    assert p_value(model.token_losses(batch, z.expand(7, 3))) > 0.001
    assert p_value(token_losses(generator, batch)) < 1e-6  # the same, but without z


def test_a_response_depends_on_its_own_seed_alone(any_model):
    alone = TransformersSampler(any_model, [0], batch_size=1).sample(REQUESTS, 10)
    together = TransformersSampler(any_model, [0], batch_size=16).sample(REQUESTS[::-1], 10)
    assert alone == together[::-1]


def test_responses_that_share_a_start_are_as_if_each_ran_alone(any_model):
    shifts = [None, torch.ones(16), -torch.ones(16)]
    requests = [Request([1, 2 + seed % 2], seed, shifts[seed % 3]) for seed in range(48)]
    alone = TransformersSampler(any_model, [0], batch_size=1).sample(requests, 6)
    assert TransformersSampler(any_model, [0], batch_size=20).sample(requests, 6) == alone
    assert len({tuple(each.response_ids) for each in alone}) > 12


def test_every_end_token_ends_a_response_and_the_cap_is_flagged(llama):
    llama.generation_config.eos_token_id = [3, 4]
    ends = end_token_ids(llama, word_tokenizer(["a"]))
    assert ends == [0, 3, 4]
    completions = TransformersSampler(llama, ends, 16).sample(REQUESTS, 4)
    assert {each.finished for each in completions} == {True, False}
    for each in completions:
        assert not set(each.response_ids[:-1]) & set(ends)
        assert each.response_ids[-1] in ends if each.finished else len(each.response_ids) == 4


def test_special_tokens_inside_a_response_stay_visible():
    assert decode_response(word_tokenizer(["a"]), [3, 1, 3, 0], finished=True) == "a<unknown>a"


def test_spread_and_centres_find_separate_clusters():
    points = torch.tensor([[0.0], [1.0], [10.0], [11.0], [30.0], [31.0]])
    assert farthest_apart(points, 3)[:, 0].tolist() == [0, 31, 11]
    assert sorted(k_means(points, 3)[:, 0].tolist()) == pytest.approx([0.5, 10.5, 30.5])
