"""What the payoff may claim, and what must not change it. The stages run here without Snakemake."""

import json
import random

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import planted
from polars.testing import assert_frame_equal
from support import CONFIG

from unbraid.analysis.advantages import Outcomes
from unbraid.analysis.judging import judge_responses
from unbraid.analysis.payoff import measure_payoff
from unbraid.axes.axes import Axes, Group
from unbraid.axes.axis import Axis, Value
from unbraid.axes.fitting import fit_axes
from unbraid.axes.tables import read_values
from unbraid.reading.responses import ResponseTable
from unbraid.reading.sources import as_a_source
from unbraid.reading.stored_responses import store_prompts, store_responses
from unbraid.report.payoff import findings, payoffs
from unbraid.storage.frames import Table

SEEDS = st.integers(0, 2**16)


def payoff_of(rows, searches=False, **verifier):
    """The table and the page's findings. Unless it `searches`, the one axis is `kind`."""
    table = ResponseTable(as_a_source(rows), None, None, [])
    responses = store_responses(
        table, prompts := store_prompts(table, CONFIG["prompts"], 0, None), None
    )
    if searches:
        values = read_values(axes := fit_axes(responses, CONFIG), responses, None)
    else:
        stored = responses.frame()
        kinds = [json.loads(each).get("kind") for each in stored["columns"]]
        own = (
            [] if None in kinds else [Axis("kind", [Value("plain", 0), Value("fancy", 0)], "text")]
        )
        axes = Axes({name: Group(0, 0, True, None, own) for name in stored["group"]}, len(stored))
        values = Table.write(None, "axis_values", [[{"values": [e] * len(own)} for e in kinds]], {})
    verifier = CONFIG["verifier"] | {"scores": ["score"]} | verifier
    verdicts = judge_responses(responses, prompts, verifier, 1, None)
    results = measure_payoff(axes, responses, values, verdicts, prompts, "test")
    return results.payoff.frame(), " ".join(findings(payoffs(results, axes.as_named())))


def table(score, prompts=30, each=4, seed=0, groups=1):
    rng = random.Random(seed)
    return [
        {"prompt": f"p{n}", "group": f"g{n % groups}", "response": "word " * rng.randint(1, 9)}
        | {"kind": (kind := rng.randrange(2)), "score": score(kind, rng)}
        for n in range(prompts)
        for _ in range(each)
    ]


@pytest.mark.parametrize(
    ("low", "high", "threshold", "sentence"),
    [
        (2, 9, None, "kind: fancy has a higher score than the rest, by 7 ("),
        (-4.5, -1, None, "kind: fancy has a higher score than the rest, by 3.5 ("),
        (2, 9, 6, "kind: fancy is right more often than the rest, by 100.0 points ("),
        ("pass", "fail", None, "kind: plain is right more often than the rest, by 100.0 points ("),
    ],
)
def test_an_advantage_is_in_the_scores_own_units(low, high, threshold, sentence):
    rows = table(lambda kind, _: high if kind else low)
    payoff, said = payoff_of(rows, passing_score=threshold)
    mixed = pl.DataFrame(rows).group_by("prompt").agg(pl.n_unique("kind")).filter(kind=2)
    assert sentence in said and f"on {len(mixed)} prompts" in said
    assert ("pass" in payoff["metric"]) == ("points" in sentence) and "pass@" not in said


def test_each_of_several_scores_has_its_own_advantage():
    rows = [e | {"cost": -10 * e["kind"]} for e in table(lambda kind, _: kind)]
    payoff, said = payoff_of(rows, scores=["score", "cost"])
    leads = payoff.filter(metric="advantage", prompts="all", axis_value=1)["score", "value"]
    assert leads.rows() == [("score", 1), ("cost", -10)] and "has a higher cost" in said


def test_scores_that_are_missing_for_one_value_give_the_other_no_lead():
    rows = table(lambda kind, rng: None if kind and rng.random() < 0.5 else 1)
    payoff, said = payoff_of(rows)
    missing = sum(each["score"] is None for each in rows)
    left_out = payoff.filter(metric="left_out", prompts="all", axis=0)["axis_value", "value"]
    assert left_out.rows() == [(1, missing)] and f"Left out: {missing} (missing)" in said
    assert set(payoff.filter(metric="advantage")["value"]) == {0}


def test_with_no_axes_there_is_no_claim():
    rows = [each | {"kind": None} for each in table(lambda kind, _: kind)]
    payoff, said = payoff_of(rows)
    assert said.startswith("Of 120 responses") and said.endswith("are right.")
    assert set(payoff["method"].drop_nulls()) == {"independent"}


def outcomes(prompts, scores, values):
    frame = pl.DataFrame({"prompt_id": prompts, "score": scores, "values": values})
    nothing = pl.lit(None, pl.String)
    return Outcomes.of(frame.with_columns(is_right=None, answer=nothing, problem=nothing))


def leads(some, axis=0, comparisons=1):
    return [row for row in some.advantages(axis, comparisons) if row["metric"] == "advantage"]


def test_a_value_that_only_goes_with_easy_prompts_has_no_advantage():
    prompts, values = ["easy"] * 8 + ["hard"] * 8, [[1]] * 7 + [[0]] * 8 + [[1]]
    found = leads(outcomes(prompts, [0.7] * 8 + [0.1] * 8, values))
    assert [(row["value"], row["n"]) for row in found] == [(0, 2), (0, 2)]


def test_a_few_prompts_that_agree_prove_nothing():
    for count in (1, 2, 4):
        prompts = np.repeat(np.arange(count), 2)
        _, ahead = leads(outcomes(prompts, [0.0, 1.0] * count, [[0], [1]] * count))
        assert ahead["value"] == 1 and ahead["low"] < 0


@pytest.mark.parametrize(("success", "rare"), [(0.5, 0.5), (0.04, 0.1)])
def test_with_random_scores_at_most_one_run_in_twenty_claims_anything(success, rare):
    """Rare successes on a rare value are where Student's interval alone claims far too often."""
    rng, claims = np.random.default_rng(0), 0
    for _ in range(100):
        scores, values = 1.0 * (rng.random(320) < success), 1 * (rng.random((320, 1)) < rare)
        found = leads(outcomes(np.repeat(np.arange(40), 8), scores, values.tolist()))
        claims += any(row["low"] > 0 for row in found)
    assert claims <= 5


def test_the_intervals_allow_for_every_group():
    rows = table(lambda kind, rng: rng.random() < 0.4 + 0.2 * kind, groups=4, prompts=120)
    first = [each for each in rows if each["group"] == "g0"]
    alone, among = (
        payoff_of(each)[0].filter(metric="advantage", prompts="all", group="g0", axis_value=1)
        for each in (first, rows)
    )
    assert alone["value"].item() == among["value"].item()
    assert among["low"].item() < alone["low"].item() - 0.02


@settings(max_examples=8)
@given(SEEDS, st.integers(2, 7))
def test_shuffling_the_rows_changes_no_figure(seed, each):
    rows = table(lambda kind, rng: rng.choice([0, 1, kind, None]), 12, each, seed, groups=2)
    (first, said), (second, again) = (
        payoff_of(some) for some in (rows, random.Random(seed).sample(rows, len(rows)))
    )
    assert_frame_equal(first, second, check_exact=True)
    assert said == again


def test_nor_does_it_change_the_search_where_a_prompt_has_more_responses_than_are_searched():
    rows = planted(20, 36).with_columns(score="check")
    (first, said), (second, again) = (payoff_of(e, searches=True) for e in (rows, rows.reverse()))
    assert_frame_equal(first, second, check_exact=True)
    assert said == again and "often than the rest, by" in said


@settings(max_examples=10)
@given(SEEDS, st.sampled_from([1e-9, 0.1, 3, 1e6]), st.integers(-1000, 1000), st.floats(0, 1))
def test_scaling_and_shifting_the_scores_changes_no_conclusion(seed, scale, shift, effect):
    rows = table(lambda kind, rng: int(rng.random() < 0.5 + effect * (kind - 0.5)), seed=seed)
    moved = [each | {"score": (each["score"] + shift) * scale} for each in rows]
    first, second = (
        payoff_of(some)[0].filter(metric="advantage")["value", "low", "high"].to_numpy()
        for some in (rows, moved)
    )
    assert second / scale == pytest.approx(first, abs=1e-6)


CELLS = st.sampled_from([0, 1, 2.5, None, "oops"])
ROWS = st.lists(st.tuples(st.integers(0, 5), st.sampled_from(["a", "", None]), CELLS), max_size=12)


@settings(max_examples=15)
@given(ROWS)
def test_every_score_is_used_or_counted_as_left_out(extra):
    rows = table(lambda *_: 1, prompts=6, each=3)
    rows += [rows[3 * n] | {"response": text, "score": score} for n, text, score in extra]
    totals = payoff_of(rows)[0].filter(pl.col("axis").is_null(), prompts="all")
    used = totals.filter(pl.col("metric").is_in(["share_right", "mean_score"]))["n"].item()
    present = sum(each["response"] is not None for each in rows)
    assert used + totals.filter(metric="left_out")["value"].sum() == present
