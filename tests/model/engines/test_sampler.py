import math
import re
from collections import Counter

import pytest
import torch
from scipy.stats import chisquare
from support import CPU, disturbed, random_examples, tiny_model

from unbraid.model.backbone.batches import Example, collate
from unbraid.model.backbone.logits import token_losses
from unbraid.model.backbone.text import (
    PLAIN_TEMPLATE,
    decode_response,
    encode_prompts,
    end_token_ids,
)
from unbraid.model.conditioning.base import Condition
from unbraid.model.conditioning.conditioners import EmbeddingShift
from unbraid.model.engines.interface import Ending, Request
from unbraid.model.engines.responder import Responder
from unbraid.model.engines.with_transformers import TransformersSampler
from unbraid.research.benchmark.small_llama import word_tokenizer

REQUESTS = [Request(e.prompt_ids, seed) for seed, e in enumerate(random_examples(24))]


@torch.no_grad()
def test_whole_responses_come_as_often_as_the_generator_scores_them():
    model = disturbed(tiny_model(vocabulary=3))
    z = torch.full((1, 3), 4.0)
    generator = model.generator.get_base_model()
    generator.generation_config.update(do_sample=True, top_k=1, temperature=0.1)
    requests = [Request([1, 2], seed) for seed in range(6000)]
    condition = model.condition(z.expand(6000, 3))
    completions = TransformersSampler(generator, Ending([0]), 2000).sample(
        requests, 2, False, condition
    )
    counts = Counter(tuple(each.response_ids) for each in completions)

    responses = [(0,), *((a, b) for a in (1, 2) for b in (0, 1, 2))]
    batch = collate([Example([1, 2], list(ids)) for ids in responses], CPU)

    def p_value(losses):
        expected = [6000 * math.exp(-loss) for loss in losses.sum(1).tolist()]
        return chisquare([counts[ids] for ids in responses], expected, sum_check=False).pvalue

    assert p_value(model.token_losses(batch, z.expand(7, 3))) > 0.001
    assert p_value(token_losses(generator, batch)) < 1e-6  # the same, but without z


def test_a_response_depends_on_its_own_seed_alone(any_model):
    requests = REQUESTS[:12]
    alone = TransformersSampler(any_model, Ending([0]), batch_size=1).sample(requests, 8)
    together = TransformersSampler(any_model, Ending([0]), batch_size=8).sample(requests[::-1], 8)
    assert alone == together[::-1]


def test_responses_that_share_a_start_are_as_if_each_ran_alone(any_model):
    vectors = 3 * (torch.arange(24.0)[:, None] % 3 - 1).expand(24, 16)
    condition = Condition(EmbeddingShift(any_model), vectors)
    requests = [Request([1, 2 + seed % 2], seed) for seed in range(24)]
    alone, together = (
        TransformersSampler(any_model, Ending([0]), size).sample(requests, 5, False, condition)
        for size in (1, 10)
    )
    assert together == alone
    assert len({tuple(each.response_ids) for each in alone}) > 12


def test_every_end_token_ends_a_response_and_the_cap_is_flagged(llama):
    llama.generation_config.eos_token_id = [3, 4]
    ends = end_token_ids(llama, word_tokenizer(["a"]))
    assert ends == [0, 3, 4]
    completions = TransformersSampler(llama, Ending(ends), 16).sample(REQUESTS, 4)
    assert {each.finished for each in completions} == {True, False}
    for each in completions:
        assert not set(each.response_ids[:-1]) & set(ends)
        assert each.response_ids[-1] in ends if each.finished else len(each.response_ids) == 4


def test_special_tokens_inside_a_response_stay_visible():
    assert decode_response(word_tokenizer(["a"]), [3, 1, 3, 0], finished=True) == "a<unknown>a"


def test_a_stop_string_ends_a_response_where_it_first_appears(llama):
    tokenizer = word_tokenizer(list("123456789"))
    free, stopped = (
        Responder(tokenizer, 16, stop=stop).respond(llama, REQUESTS, 30)
        for stop in ([], ["44", "9"])
    )
    assert sum(row != other for row, other in zip(free, stopped, strict=True)) > 5
    for whole, row in zip(free, stopped, strict=True):
        assert row["response"] == re.split("44|9", whole["response"])[0]
        if row != whole:
            assert row["finished"] and tokenizer.decode(row["response_ids"]).endswith(("44", "9"))
            assert row["response_ids"] == whole["response_ids"][: len(row["response_ids"])]


@pytest.mark.parametrize(("template", "between"), [(None, ""), (PLAIN_TEMPLATE, "\n")])
def test_a_prompts_own_prefill_wins_over_the_runs(template, between):
    tokenizer = word_tokenizer(list("123"))
    tokenizer.chat_template = template
    own = [{"role": "user", "content": "1"}, {"role": "assistant", "content": "3"}]
    encoded = encode_prompts(tokenizer, ["1", own], prefill="2")
    assert list(map(tokenizer.decode, encoded)) == [f"1{between}2", f"1{between}3"]
