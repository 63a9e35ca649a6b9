"""The evidence without labels, on responses whose kind of difference is known."""

import random

import polars as pl
import pytest

from unbraid.analysis.bootstrap import Bootstrap
from unbraid.analysis.telling_apart import telling_apart
from unbraid.analysis.verdict import verdict
from unbraid.model.evaluation.openings import typical_openings
from unbraid.report.portraits import portraits


def noise(rng, count):
    return rng.choices(range(100, 130), k=count)


KINDS = {
    "nothing": lambda code, rng: noise(rng, 12),
    "length": lambda code, rng: [100 + n for n in range(4 + 5 * code)],
    "opening": lambda code, rng: [code, *noise(rng, 11)],
    "throughout": lambda code, rng: [code, *noise(rng, 5), 10 + code, *noise(rng, 5)],
}


def responses(kind, as_kind, rng):
    return pl.DataFrame(
        {"kind": as_kind, "prompt_id": str(n), "code": code, "finished": True}
        | {"response_ids": KINDS[kind](code, rng)}
        for n in range(60)
        for code in range(3)
    )


@pytest.mark.parametrize(
    ("steered", "forced", "words"),
    [
        ("nothing", "nothing", "cannot be told apart"),
        ("length", "length", "differ only in length"),
        ("opening", "opening", "differ only in their opening"),
        ("throughout", "throughout", "the opening is enough"),
        ("throughout", "opening", "say more than their openings"),
    ],
)
def test_the_verdict_names_the_kind_of_difference(steered, forced, words):
    rng = random.Random(0)
    generations = pl.concat([responses(steered, "centre", rng), responses(forced, "opening", rng)])
    bootstrap = Bootstrap(generations["prompt_id"], 200, 0)
    metrics = telling_apart(responses(steered, "base", rng), generations, bootstrap)
    is_real, text = verdict({name: each.to_row() for name, each in metrics.items()}, [])
    assert words in text and is_real == (steered != "nothing")


def test_a_frequent_code_counts_no_more_than_a_rare_one():
    rng = random.Random(0)
    steered = responses("opening", "centre", rng)
    steered = pl.concat([steered.filter(code=0)] * 5 + [steered])
    # Every response opens as code 0 does.
    steered = steered.with_columns(response_ids=pl.lit([0, 100, 101]))
    generations = pl.concat([steered, responses("opening", "opening", rng)])
    bootstrap = Bootstrap(generations["prompt_id"], 200, 0)
    metrics = telling_apart(responses("opening", "base", rng), generations, bootstrap)
    assert metrics["code_accuracy"].to_row()["value"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    "openings",
    [
        {0: [[1, 1, 1]] * 9, 1: [[1, 1, 1]] * 5 + [[2, 2, 2]] * 3},
        {0: [[1, 1, 1]] * 90 + [[2, 2, 2]] * 10, 1: [[2, 2, 2]] * 5 + [[3, 3, 3]]},
    ],
)
def test_a_typical_opening_is_one_that_other_clusters_seldom_have(openings):
    rows = [
        {"code": code, "response_ids": [*ids, 7], "finished": False}
        for code, each in openings.items()
        for ids in each
    ]
    assert typical_openings(rows) == {0: [1, 1, 1], 1: [2, 2, 2]}


def test_only_words_that_set_a_code_apart_are_shown():
    texts = ["the ``` def"] * 30 + ["the idea"] * 30
    rows = pl.DataFrame({"response": texts, "code": [0] * 30 + [1] * 30, "finished": True})
    found = portraits(rows.with_columns(response_ids=pl.lit([1, 2])), {0: 0.4, 1: 0.6}, {})
    assert [each.words for each in found] == [["```", "def"], ["idea"]]


def test_a_search_that_never_ran_is_not_called_unstable():
    assert "too few prompts" in verdict({}, [])[1]
    assert "stable enough" in verdict({}, [{"chosen": False}])[1]
