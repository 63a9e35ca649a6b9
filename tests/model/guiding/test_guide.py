"""A guide on a model so small that every response can be listed."""

import math
from collections import Counter
from itertools import product

import pytest
import torch
from scipy.stats import chisquare
from support import tiny_model

from unbraid.errors import UserError
from unbraid.model.backbone.batches import Example
from unbraid.model.backbone.logits import score
from unbraid.model.backbone.step_features import StepFeatures, read_step_features
from unbraid.model.engines.interface import Ending, Request
from unbraid.model.engines.with_transformers import TransformersSampler
from unbraid.model.guiding.axis_values import OPEN, AxisValues
from unbraid.model.guiding.feature_cache import BoundedRecorder, FeatureCache
from unbraid.model.guiding.fitting import Responses, fit_head, marginal_kls, strengths_within
from unbraid.model.guiding.guided import Guided, guiding
from unbraid.model.guiding.tally import RunningTally

PROMPT, LENGTH, SIZES = [1, 2], 4, [2, 3]
BASE = tiny_model(vocabulary=4)
EVERY = [list(each) for each in product(range(4), repeat=LENGTH)]


def values_of(ids):
    """Whether a 3 comes, and whether the last token is 0, 1 or another."""
    return [int(3 in ids), min(ids[-1], 2)]


def sample(count, guide=None, recorder=None):
    requests = [Request(PROMPT, seed) for seed in range(count)]
    sampler = TransformersSampler(BASE, Ending([]), 4096, recorder=recorder)
    return [each.response_ids for each in sampler.sample(requests, LENGTH, False, guide)]


def as_responses(drawn):
    all_features = read_step_features(BASE, [Example(PROMPT, ids) for ids in drawn], 4096)
    chances = torch.eye(3)[torch.tensor([[*values_of(ids), 0] for ids in drawn])]
    lengths = torch.full((len(drawn),), LENGTH)
    return Responses(
        torch.tensor(drawn).flatten(), lengths, StepFeatures.joined(all_features), chances
    )


@pytest.fixture(scope="module")
def model():
    embeddings = BASE.get_input_embeddings().weight.detach()
    head = fit_head(as_responses(sample(1500)), [*SIZES, 1], [False] * 3, embeddings, 0)
    latent = AxisValues({"default": SIZES}, {"default": 2})
    return Guided(BASE, head, torch.full((3,), 16.0), latent)


@pytest.fixture(scope="module")
def base_chances():
    scores = score(BASE, [Example(PROMPT, ids) for ids in EVERY], 4096)
    return torch.tensor([math.exp(-sum(each["surprisal"])) for each in scores])


def steered(model, values, count=400, strength=None):
    strengths = None if strength is None else torch.full((count,), strength)
    return sample(count, model.condition(torch.tensor([[0, *values]] * count), strengths))


def generators_chances(model, value, strength):
    """Compute every response's probability under one value, by the sampler's own steps."""
    count, ids = len(EVERY), torch.tensor(EVERY)
    guide = model.condition(
        torch.tensor([[0, OPEN, value]] * count), torch.full((count,), strength)
    )
    features, rows, total = as_responses(EVERY).features, torch.arange(count), torch.zeros(count)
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
    kls = marginal_kls(model.head, as_responses(sample(200)), torch.zeros(1, 3), model.embeddings)
    assert kls.mean(0).abs().max() < 1e-3


@pytest.mark.parametrize("strength", [0.3, 16.0])
def test_marginal_kl_is_that_of_the_mixture_of_the_generators_that_are_sampled(
    model, base_chances, strength
):
    generators = torch.stack([generators_chances(model, value, strength) for value in range(3)])
    router = model.prior([Example(PROMPT, [])], 99)["chances"][0, 1]
    exact = (base_chances * (base_chances / (router @ generators)).log()).sum()
    strengths = torch.full((1, 3), strength)
    kls = marginal_kls(model.head, as_responses(EVERY), strengths, model.embeddings)[:, 0, 1]
    assert float(base_chances @ kls) == pytest.approx(float(exact), abs=1e-5) and exact < 0.1

    counts = Counter(map(tuple, steered(model, (OPEN, 1), 3000, strength)))
    is_common, seen = generators[1] > 0.002, torch.tensor([counts[tuple(e)] for e in EVERY])
    cells = [[*each[is_common], each[~is_common].sum()] for each in (seen, 3000 * generators[1])]
    assert chisquare(*cells, sum_check=False).pvalue > 0.001


def test_a_tighter_bound_on_the_kl_gives_less_strength_and_is_kept(model):
    held_out, chosen = as_responses(sample(200)), []
    for bound in (0.003, 1):
        chosen.append(strengths_within(bound, model.head, held_out, model.embeddings))
        kls = marginal_kls(model.head, held_out, torch.tensor(chosen[-1:]), model.embeddings)
        assert kls.mean(0)[0, 1] <= bound
    assert chosen[0][1] < chosen[1][1]


def test_the_tally_runs_as_it_was_fitted(model):
    tally, ids = model.head.tally, torch.tensor([3, 1, 3, 0])
    candidates, running = torch.arange(4).expand(4, 4), RunningTally(tally, 1)
    along, one = tally.along(ids, candidates), torch.tensor([0])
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
    drawn = generate(do_sample=True, top_k=0, num_return_sequences=100)
    assert sum(values_of(ids) == [0, 1] for ids in drawn) > 90
    with pytest.raises(UserError, match="num_beams=1"):
        generate(num_beams=3)


def test_the_sampler_keeps_the_states_of_a_pass_within_its_bound(tmp_path):
    recorder = BoundedRecorder(range(39, -1, -1), most_positions=10 * LENGTH + 1)
    drawn = sample(40, recorder=recorder)
    all_features = recorder.by_request()
    assert list(all_features) == list(range(30, 40))
    rows = [{"prompt_ids": PROMPT, "response_ids": drawn[number]} for number in all_features]
    FeatureCache(tmp_path, "one").add(rows, all_features.values())
    (read,) = read_step_features(BASE, [Example(PROMPT, drawn[30])], 99)
    torch.testing.assert_close(FeatureCache(tmp_path, "one")[rows[0]], read, atol=5e-3, rtol=0)
    assert FeatureCache(tmp_path, "another model").file_of(rows[0]) is None
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert FeatureCache(tmp_path, "one").file_of(rows[0]) is None
