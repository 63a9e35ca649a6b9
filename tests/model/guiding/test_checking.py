"""Redrawing and reweighting, on a model whose conditional distribution is known."""

from collections import Counter
from statistics import fmean

import pytest
import torch
from model.guiding.listable import BASE, EVERY, LENGTH, PROMPT, base_chances, guided, values_of
from scipy.stats import chisquare

from unbraid.model.engines import decoders
from unbraid.model.engines.interface import Draw, Ending, Guidance, Request
from unbraid.model.engines.with_transformers import TransformersSampler
from unbraid.model.steering.checking import Redrawing

IS_HIT = torch.tensor([values_of(ids)[1] == 1 for ids in EVERY])


class Biased(Guidance):
    """A poor guide, which pushes the token 1 at every step, and not only at the last."""

    def tilter(self, slots):
        return self

    def tilts(self, slots, features):
        return 1.5 * (features.candidates == 1)

    def start(self, slots, requests):
        pass

    follow = start
    vllm_arguments = None


def drawn(count, guidance=None, draws=1, most_draws=64, batch=4096, wanted=1):
    def check(numbers, rows):
        return [row | {"is_hit": values_of(row["response_ids"])[1] == wanted} for row in rows]

    requests = [Request(PROMPT, seed) for seed in range(count)]
    redrawing = Redrawing(requests, check, draws, most_draws)
    TransformersSampler(BASE, Ending([]), batch).sample(
        requests, LENGTH, False, guidance, lambda ended: redrawing([(e, vars(c)) for e, c in ended])
    )
    return redrawing


def counts_and_exact(rows):
    counts = Counter(tuple(row["response_ids"]) for row in rows)
    exact = base_chances()[IS_HIT] / base_chances()[IS_HIT].sum()
    return torch.tensor([counts[tuple(ids)] for ids in EVERY])[IS_HIT], exact


def test_without_a_guide_the_hits_are_the_base_models_own():
    counts, exact = counts_and_exact(rows := drawn(2000).chosen())
    assert counts.sum() == 2000 and chisquare(counts, 2000 * exact, sum_check=False).pvalue > 0.001
    assert 1 <= fmean(row["draws"] for row in rows) * base_chances()[IS_HIT].sum() < 1.4


def test_reweighting_undoes_the_bias_of_a_poor_guide():
    def ones(rows):
        return fmean(row["response_ids"][:-1].count(1) for row in rows)

    redrawing = drawn(400, Biased(), draws=32)
    exact = counts_and_exact([])[1] @ (torch.tensor(EVERY)[IS_HIT, :-1] == 1).sum(1).float()
    assert ones(redrawing.chosen(draws=1)) > exact + 0.4
    assert ones(redrawing.chosen()) == pytest.approx(float(exact), abs=0.15)
    assert 2 < fmean(row["effective_draws"] for row in redrawing.chosen()) < 12


def test_a_forced_hit_is_drawn_again_but_not_for_long():
    def draws_and_choice(*weights):
        redrawing = Redrawing([Request(PROMPT, 0)], lambda _, rows: rows, 1, 32)
        rows = [{"is_hit": True, "is_forced": each < -4, "log_weight": each} for each in weights]
        draws = [Draw(0)]
        while draws:
            draws = redrawing([(each, rows[each.attempt]) for each in draws])
        (row,) = redrawing.chosen()
        return row["draws"], row["log_weight"]

    assert draws_and_choice(-1, -2) == (1, -1) and draws_and_choice(-20, -2, -1) == (2, -2)
    assert draws_and_choice(-30, -40, -9, -25, -1) == (4, -9)


def test_a_miss_is_marked_after_the_most_draws():
    rows = drawn(5, most_draws=6, wanted=7).chosen()
    assert {(row["is_hit"], row["draws"], row["effective_draws"]) for row in rows} == {
        (False, 6, 0)
    }


def test_a_choice_depends_neither_on_the_batch_nor_on_further_draws():
    def responses(*arguments, as_if=None, **options):
        guidance = guided().condition(torch.tensor([[0, -1, 1]] * 60), torch.zeros(60))
        rows = drawn(60, guidance, *arguments, **options).chosen(as_if)
        return [(row["response_ids"], row["draws"]) for row in rows]

    assert (alone := responses()) == responses(batch=7) == responses(4, as_if=1)
    assert max(draws for _, draws in alone) > 1


def test_a_prefill_reads_no_more_tokens_than_a_pass_may_have(monkeypatch):
    def start(self, cohort, prompts):
        read.append(sum(map(len, prompts)))
        return original(self, cohort, prompts)

    read, original = [], decoders.PackedDecoder.start
    requests = [Request([*ids, 1], seed) for seed, ids in enumerate(EVERY[:40])]
    expected = TransformersSampler(BASE, Ending([]), 64).sample(requests, 3)
    monkeypatch.setattr(decoders.PackedDecoder, "start", start)
    bounded = TransformersSampler(BASE, Ending([]), 64, tokens_per_pass=22).sample(requests, 3)
    assert bounded == expected and max(read) == 20
