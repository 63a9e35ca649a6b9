"""Consistency without labels, on planted generators whose true consistency is known."""

import random

import polars as pl
import pytest

from unbraid.analysis.estimates import Bootstrap
from unbraid.analysis.transfer import transfer_metrics

ORDERS = [(0, 1, 2, 3), (3, 2, 1, 0), (0, 1, 3, 2)]
VOICES = ["first then finally", "imagine like picture", "warning never careful"]
FILLER = [a + b for a in "bcdfghjklm" for b in "aeiou"]


def in_order(prompt, strategy, rng):
    """Every strategy has the same words, so only their places in the prompt tell them apart."""
    return " ".join(prompt.split()[place] for place in ORDERS[strategy])


def in_prose(prompt, strategy, rng):
    """No two responses are alike."""
    words = VOICES[strategy].split() * 2 + rng.sample(FILLER, 6)
    return " ".join(rng.sample(words, len(words)))


def same_everywhere(prompt, z, rng):
    return z


def swapped_by_parity(prompt, z, rng):
    return 3 - z if z and int(prompt[0]) % 2 else z


def ignored(prompt, z, rng):
    return rng.randrange(3)


def two_in_one(prompt, z, rng):
    return rng.choice([1, 2]) if z else 0


def generations(meaning, write, has_codes=True, values=3, prompt_count=60):
    rng = random.Random(0)
    prompts = sorted({" ".join(rng.sample("0123456789", 4)) for _ in range(prompt_count)})
    trials = [("centre", z, prompt, z) for prompt in prompts for z in range(values)]
    for draw in range(400):
        (here, there), z = rng.sample(prompts, 2), rng.randrange(values)
        trials += [("marginal", draw, here, rng.randrange(values)), ("repeat", draw, here, z)]
        trials += [("pair", draw, here, z), ("pair", draw, there, z)]
    return pl.DataFrame(
        {"kind": kind, "draw": draw, "prompt_id": prompt, "prompt": prompt}
        | {"response": write(prompt, meaning(prompt, z, rng), rng)}
        | {"code": z if has_codes else None}
        for kind, draw, prompt, z in trials
    ).cast({"code": pl.Int64})


def measured(rows):
    metrics = transfer_metrics(rows, Bootstrap(rows["prompt_id"], 10, 0))
    return {name: estimate.to_row()["value"] for name, estimate in metrics.items()}


@pytest.mark.parametrize("has_codes", [True, False])
@pytest.mark.parametrize(
    ("meaning", "across", "within"),
    [(same_everywhere, 1, 1), (swapped_by_parity, 2 / 3, 1), (ignored, 1 / 3, 1 / 3)],
)
def test_it_gives_the_consistency_that_labels_would(meaning, across, within, has_codes):
    expected = {"transfer": across, "transfer_chance": 1 / 3, "repeatability": within}
    assert measured(generations(meaning, in_order, has_codes)) == pytest.approx(expected, abs=0.09)


def test_a_code_gets_no_credit_for_two_strategies_that_it_leaves_open():
    rows = generations(two_in_one, in_order, values=2)
    assert measured(rows)["transfer"] == pytest.approx(0.75, abs=0.08)


def test_in_free_text_codes_that_hold_pass_and_swapped_ones_do_not():
    assert measured(generations(same_everywhere, in_prose))["transfer"] > 0.95
    assert measured(generations(swapped_by_parity, in_prose))["transfer"] < 0.75


def test_it_takes_two_prompts_and_empty_responses():
    rows = generations(same_everywhere, lambda *_: "", prompt_count=2)
    assert measured(rows)["transfer"] == measured(rows)["transfer_chance"]


def test_there_is_nothing_to_measure_with_one_code_or_without_pairs():
    assert measured(generations(same_everywhere, in_order, values=1)) == {}
    rows = generations(same_everywhere, in_order)
    assert measured(rows.filter(pl.col("kind").is_in(["marginal", "centre"]))) == {}
