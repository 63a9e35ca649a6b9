"""A guide on a model so small that every response can be listed."""

import copy
from collections import Counter

import pytest
import torch
from model.guiding.listable import (
    BASE,
    EVERY,
    LENGTH,
    PROMPT,
    as_responses,
    base_chances,
    guided,
    guided_by,
    sample,
    values_of,
)
from scipy.stats import chisquare
from transformers import GenerationConfig

from unbraid.errors import UserError
from unbraid.model.backbone.batches import Example
from unbraid.model.backbone.step_features import StepFeatures
from unbraid.model.backbone.step_reading import read_step_features
from unbraid.model.guiding.feature_cache import FeatureCache, FeatureRecorder
from unbraid.model.guiding.guide import OPEN, Asked, Guide
from unbraid.model.guiding.head import Head
from unbraid.model.guiding.in_generate import check_is_the_base, guiding
from unbraid.model.guiding.positions import dense_within, is_kept, kept_positions
from unbraid.model.guiding.replay import marginal_kls, strengths_within
from unbraid.model.guiding.tally import RunningTally


@pytest.fixture(scope="module")
def model():
    return guided()


def steered(model, values, count=400, strength=None):
    strengths = None if strength is None else torch.full((count,), strength)
    return sample(count, model.condition(torch.tensor([[0, *values]] * count), strengths))


def generators_chances(model, value, strength):
    """Compute every response's probability under one value, by the sampler's own steps."""
    count, ids = len(EVERY), torch.tensor(EVERY)
    guidance = model.condition(
        torch.tensor([[0, OPEN, value]] * count), torch.full((count,), strength)
    )
    features, rows, total = as_responses(EVERY).features, torch.arange(count), torch.zeros(count)
    guide = guidance.tilter(count)
    guidance.start(rows, rows)
    for step in range(LENGTH):
        here = features.at(rows * LENGTH + step)
        log_probs = (here.log_probs + guide.tilts(rows, here)).log_softmax(1)
        total += log_probs[here.candidates == ids[:, step, None]]
        guide.follow(rows, ids[:, step])
    return total.exp()


@pytest.mark.parametrize("values", [(0, OPEN), (1, OPEN), (OPEN, 0), (OPEN, 1), (OPEN, 2), (0, 1)])
def test_each_value_comes_when_it_is_asked_for_and_so_do_two_at_once(model, values):
    def share(drawn):
        pairs = (zip(values, values_of(ids), strict=True) for ids in drawn)
        return sum(all(asked in (OPEN, came) for asked, came in each) for each in pairs) / 400

    assert share(steered(model, values)) > 0.9 > share(sample(400))


def test_with_no_value_it_is_the_base_model_and_with_no_strength_its_mixture_is(model):
    assert steered(model, (OPEN, OPEN)) == sample(400)
    kls = marginal_kls(model.head, as_responses(sample(200)), torch.zeros(1, 3))
    assert kls.mean(0).abs().max() < 1e-3


@pytest.mark.parametrize("strength", [0.3, 16.0])
def test_marginal_kl_is_that_of_the_mixture_of_the_generators_that_are_sampled(model, strength):
    generators = torch.stack([generators_chances(model, value, strength) for value in range(3)])
    router = model.prior([Example(PROMPT, [])], 99)["chances"][0, 1]
    exact = (base_chances() * (base_chances() / (router @ generators)).log()).sum()
    strengths = torch.full((1, 3), strength)
    kls = marginal_kls(model.head, as_responses(EVERY), strengths)[:, 0, 1]
    assert float(base_chances() @ kls) == pytest.approx(float(exact), abs=1e-5) and exact < 0.1

    counts = Counter(map(tuple, steered(model, (OPEN, 1), 3000, strength)))
    is_common, seen = generators[1] > 0.002, torch.tensor([counts[tuple(e)] for e in EVERY])
    cells = [[*each[is_common], each[~is_common].sum()] for each in (seen, 3000 * generators[1])]
    assert chisquare(*cells, sum_check=False).pvalue > 0.001


def test_a_tighter_bound_on_the_kl_gives_less_strength_and_is_kept(model):
    held_out, chosen = as_responses(sample(200)), []
    for bound in (0.003, 1):
        chosen.append(strengths_within(bound, model.head, [held_out]))
        kls = marginal_kls(model.head, held_out, torch.tensor(chosen[-1:]))
        assert kls.mean(0)[0, 1] <= bound
    assert chosen[0][1] < chosen[1][1]


def test_the_tally_runs_as_it_was_fitted(model):
    tally, ids = model.head.tally, torch.tensor([3, 1, 3, 0])
    candidates, running = torch.arange(4).expand(4, 4), RunningTally(tally, 1)
    along, one = tally.along(ids, torch.arange(4), candidates), torch.tensor([0])
    for step in range(4):
        expected = tuple(along.at(slice(step, step + 1)))
        torch.testing.assert_close(
            tuple(running.progress(one, candidates[:1])), expected, check_dtype=False
        )
        running.follow(one, ids[step, None])
    before, after = tally.readings(along)
    assert (before[:, 0, 1] > 0.5).tolist() == [False, True, True, True]
    assert (after[0, :, 0, 1] > 0.5).tolist() == [False, False, False, True]


def test_it_steers_transformers_own_generate_and_refuses_beams(model):
    def generate(**options):
        z, ids = torch.tensor([[0, 0, 1]]), torch.tensor([PROMPT])
        with guiding(BASE, lambda rows: model.condition(z.expand(rows, -1))) as processor:
            options |= {"max_new_tokens": LENGTH, "eos_token_id": None, "pad_token_id": 0}
            return BASE.generate(ids, logits_processor=[processor], **options)[:, 2:].tolist()

    torch.manual_seed(0)
    drawn = generate(num_return_sequences=100)
    assert sum(values_of(ids) == [0, 1] for ids in drawn) > 90
    with pytest.raises(UserError, match="num_beams=1"):
        generate(num_beams=3, do_sample=False)


def test_inside_guiding_a_model_samples_without_its_own_settings(model):
    def first_tokens(own):
        torch.manual_seed(0)
        with guiding(
            own, lambda rows: model.condition(torch.tensor([[0, 0, OPEN]] * rows))
        ) as each:
            options = {"max_new_tokens": LENGTH, "num_return_sequences": 50, "pad_token_id": 0}
            return own.generate(torch.tensor([PROMPT]), logits_processor=[each], **options).tolist()

    plain, cold = copy.deepcopy(BASE), copy.deepcopy(BASE)
    plain.generation_config = GenerationConfig()
    cold.generation_config = settings = GenerationConfig(
        do_sample=True, temperature=0.1, top_p=0.3, repetition_penalty=3.0
    )
    assert first_tokens(cold) == first_tokens(plain) and cold.generation_config is settings


def test_only_the_base_models_own_weights_pass_for_it_in_any_precision():
    check_is_the_base(BASE, copy.deepcopy(BASE).bfloat16())
    tuned = copy.deepcopy(BASE)
    tuned.model.layers[-1].mlp.up_proj.weight.data *= 1.05
    with pytest.raises(UserError, match=r"differs in model.layers.\d.mlp.up_proj"):
        check_is_the_base(BASE, tuned)


def test_the_guide_never_reads_a_value_from_its_device(model):
    """A tensor on the meta device has no values, so whatever would wait for a GPU fails there."""
    head = Head.of_weights(model.head.state_dict(), [2, 3, 1]).to("meta")
    guide, slots = Guide(head, 5, 2), torch.arange(3, device="meta")
    guide.start(
        slots, Asked(*(e.to("meta") for e in (*torch.zeros(2, 3, 2).long(), torch.ones(3, 2))))
    )
    tilts = guide.tilts(slots, StepFeatures.of(torch.zeros(3, 4, device="meta")))
    guide.follow(slots, slots)
    assert tilts.shape == (3, 4)


@pytest.mark.parametrize(("dense", "length"), [(2, 1), (2, 9), (32, 8000), (64, 64), (64, 65)])
def test_the_sampler_and_a_pass_keep_the_same_positions(dense, length):
    assert kept_positions(dense, length).tolist() == [n for n in range(length) if is_kept(n, dense)]


def test_long_responses_keep_as_many_positions_as_fit_from_first_to_last():
    positions = kept_positions(dense := dense_within(205, 8000), 8000)
    assert len(positions) <= 205 < len(kept_positions(2 * dense, 8000)) and positions[-1] > 7700
    assert len(kept_positions(dense_within(205, 100), 100)) == 100


def test_a_head_steers_after_learning_from_only_some_positions():
    thinned = guided_by(as_responses(sample(1500), lambda length: kept_positions(2, length)))
    assert sum(3 in ids for ids in steered(thinned, (0, OPEN))) < 40


def test_the_sampler_records_what_a_pass_would_read_and_the_cache_keeps_it(tmp_path):
    drawn = sample(40, recorder=(recorder := FeatureRecorder(2)))
    rows = [{"prompt_ids": PROMPT, "response_ids": ids} for ids in drawn]
    (cache := FeatureCache(tmp_path, "one", 2)).add(rows, recorder.by_request())
    (read,) = read_step_features(BASE, [Example(PROMPT, drawn[30])], 99)
    stored = FeatureCache(tmp_path, "one", 2)[key := cache.key(rows[30])]
    torch.testing.assert_close(stored, read.at([0, 1, 2]), atol=5e-3, rtol=0)
    for other in (FeatureCache(tmp_path, "another model", 2), FeatureCache(tmp_path, "one", 4)):
        assert other.key(rows[30]) not in other
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert key not in FeatureCache(tmp_path, "one", 2)
