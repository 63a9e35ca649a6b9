"""A model so small that every response can be listed, and a guide for it."""

import math
from functools import cache
from itertools import product

import torch
from support import tiny_model

from unbraid.model.backbone.batches import Example
from unbraid.model.backbone.logits import score
from unbraid.model.backbone.step_features import StepFeatures
from unbraid.model.backbone.step_reading import read_step_features
from unbraid.model.engines.interface import Ending, Request
from unbraid.model.engines.with_transformers import TransformersSampler
from unbraid.model.guiding.axis_values import AxisValues
from unbraid.model.guiding.fitting import Responses, fit_head
from unbraid.model.guiding.guided import Guided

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


def as_responses(drawn, positions=torch.arange):
    examples = [Example(PROMPT, ids) for ids in drawn]
    features = StepFeatures.joined(read_step_features(BASE, examples, 4096, positions))
    chances = torch.eye(3)[torch.tensor([[*values_of(ids), 0] for ids in drawn])]
    return Responses(list(torch.tensor(drawn)), [positions(LENGTH)] * len(drawn), features, chances)


def guided_by(responses):
    embeddings = BASE.get_input_embeddings().weight.detach()
    head = fit_head(responses, [*SIZES, 1], [False] * 3, embeddings, 0)
    return Guided(
        BASE, AxisValues({"default": SIZES}, {"default": 2}), head, torch.full((3,), 16.0)
    )


@cache
def guided():
    return guided_by(as_responses(sample(1500)))


@cache
def base_chances():
    scores = score(BASE, [Example(PROMPT, ids) for ids in EVERY], 4096)
    return torch.tensor([math.exp(-sum(each["surprisal"])) for each in scores])
