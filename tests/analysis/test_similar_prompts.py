"""A difference between responses to other prompts, adjusted for what the prompts' text predicts."""

import numpy as np
import polars as pl
import pytest

from unbraid.analysis.similar_prompts import PromptFeatures

PROMPT = np.arange(400)
IS_AFTER = PROMPT >= 200


@pytest.mark.parametrize("word", ["tricky", "难"])
@pytest.mark.parametrize("change", [0, 0.5])
def test_what_a_word_of_the_prompts_explains_is_taken_out_and_the_rest_is_left(word, change):
    rng = np.random.default_rng(0)
    is_hard = rng.random(400) < np.where(IS_AFTER, 0.8, 0.2)
    texts = pl.Series([f"Add {rng.integers(99)} {word if each else 'more'}" for each in is_hard])
    values = is_hard + change * IS_AFTER + rng.normal(0, 0.2, 400)
    adjusted = PromptFeatures(texts).difference(PROMPT, IS_AFTER, values)
    assert adjusted.differ_in and adjusted.estimate.margin() < 0.1
    assert adjusted.estimate.value == pytest.approx(change, abs=adjusted.estimate.margin(2))


def test_sides_that_share_no_like_prompts_get_no_estimate():
    texts = pl.Series(np.where(IS_AFTER, "Prove it now", "Add it now"))
    assert PromptFeatures(texts).difference(PROMPT, IS_AFTER, IS_AFTER * 1.0).estimate is None


@pytest.mark.parametrize("form", ["Task {}: add them.", "task_{}", "Look.\n\n(step {}, group 1)"])
def test_the_numbering_of_prompts_is_no_difference_between_them(form):
    features = PromptFeatures(pl.Series(map(form.format, PROMPT)))
    adjusted = features.difference(PROMPT, IS_AFTER, IS_AFTER * 1.0)
    assert not adjusted.differ_in and adjusted.estimate.value == pytest.approx(1)
