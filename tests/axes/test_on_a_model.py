"""From a model's own features to codes."""

import random

import pytest
import torch
from sklearn.metrics import adjusted_rand_score
from support import CONFIG, tiny_model

from unbraid.model.backbone.batches import Example
from unbraid.model.features.extraction import read_features
from unbraid.model.partition.choice import find_clusters
from unbraid.model.partition.responses import Responses

PROMPTS, SAMPLES = 100, 6


@pytest.mark.parametrize(
    "openings", [[[]], [[1, 1, 1], [2, 3, 2], [4, 5, 6]]], ids=["none", "three"]
)
def test_random_responses_get_a_code_for_each_opening(openings):
    rng = random.Random(0)
    prompts = [rng.choices(range(40), k=4) for _ in range(PROMPTS)]
    truth = rng.choices(range(len(openings)), k=PROMPTS * SAMPLES)
    examples = [
        Example(prompts[row // SAMPLES], 3 * openings[k] + rng.choices(range(7, 40), k=6))
        for row, k in enumerate(truth)
    ]
    *parts, early = read_features(tiny_model(vocabulary=40), examples, 2000).values()
    responses = Responses(
        torch.cat(parts, dim=1),
        torch.arange(len(truth)) // SAMPLES,
        torch.full((len(truth),), 1 / SAMPLES),
    )
    settings = CONFIG["assign"] | {"most_codes": 4}
    found = find_clusters(responses, [part.shape[1] for part in parts], settings, 0, early)
    assert len(found.codes.unique()) == len(openings), found.candidates
    assert adjusted_rand_score(truth, found.codes) > 0.9
