import pytest
from support import tiny_model

from unbraid.errors import UserError
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder
from unbraid.model.samples import cap_for
from unbraid.pipeline.stages.choose_length import first_lengths
from unbraid.research.benchmark.small_llama import word_tokenizer


def test_the_cap_leaves_room_beyond_most_responses_and_ignores_the_few_that_never_end():
    assert cap_for([100] * 29 + [5000] * 3) == 128


def test_lengths_are_followed_past_a_round_and_a_model_that_never_ends_is_refused():
    model, requests = tiny_model(vocabulary=60), [Request([1, 2], seed) for seed in range(10)]
    model.lm_head.weight.data.zero_()  # so the end token comes once in 60
    responder = Responder(word_tokenizer([f"w{n}" for n in range(57)]), 16)
    lengths = first_lengths(responder, model, requests, 2000)
    assert len(lengths) == 10 and 64 < max(lengths) < 2000
    with pytest.raises(UserError, match=r"did not end within 3 tokens.*sample\.stop"):
        first_lengths(responder, model, requests, 3)
