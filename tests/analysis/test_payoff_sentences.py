"""The payoff's sentences say what the raw rows show, and which comparison was made."""

import random
import re

import numpy as np
import polars as pl
import pytest
from payoffs import paid
from scipy.stats import t as student

from unbraid.analysis.advantages import Outcomes
from unbraid.report.advantages import Value

NUMBER = r"[-+]?\d[\d,]*(?:\.\d+)?"
LOOPS = {"loops": "again"}
WORDS = ["red", "blue", "tall", "wide", "old", "new", "fast", "slow", "dry", "wet", "far", "near"]


def tasks(count, effect, seed=0, each=lambda n: 1, steepness=0.6):
    """A proof is harder than a sum, and makes a model loop. Looping itself costs `effect`."""
    rng, rows = random.Random(seed), []
    for n in range(count):
        is_hard = rng.random() < 0.5
        prompt = f"{'Prove' if is_hard else 'Add'} the {' '.join(rng.choices(WORDS, k=6))} things."
        for _ in range(each(n)):
            loops = rng.random() < 0.2 + steepness * is_hard
            score = int(rng.random() < 0.95 - steepness * is_hard - effect * loops)
            response = "I try again." if loops else "I try once."
            rows.append({"prompt": prompt, "response": response, "score": score, "id": f"t-{n}"})
    return rows


def framed(rows):
    return pl.DataFrame(rows).with_columns(has=pl.col("response").str.contains("again"))


def numbers_in(text):
    return [float(each.replace(",", "")) for each in re.findall(NUMBER, text)]


def plain_means(raw):
    sides = raw.filter("has"), raw.filter(has=False)
    return [e for side in sides for e in (100 * side["score"].mean(), len(side))]


@pytest.mark.parametrize("each", [lambda n: 1, lambda n: 1 + 2 * (n < 12)], ids=["alone", "mixed"])
def test_across_prompts_each_number_follows_from_the_rows(each):
    raw = framed(rows := tasks(500, 0.3, each=each))
    found = paid(rows, LOOPS)
    assert "Among similar prompts, the value loops: yes is right less often" in found.said
    assert found.advantage()["compared_on"] == "similar prompts"
    total, right, size, low, high, prompts, *means = numbers_in(found.said)
    expected = [len(raw), 100 * raw["score"].mean(), raw["prompt"].n_unique(), *plain_means(raw)]
    assert [total, right, prompts, *means] == pytest.approx(expected, abs=0.051)
    # Least squares on the one word that matters gives nearly the same, and far less than the gap.
    cells = pl.col("prompt").str.contains("Prove")
    left = raw.select(e - e.mean().over(cells) for e in (pl.col("has"), pl.col("score") * 100))
    has, score = left.to_numpy().T
    slope = has @ score / (has @ has)
    errors = np.linalg.norm(has * (score - slope * has)), np.linalg.norm(has) * score.std()
    assert size == pytest.approx(-slope, abs=2) and size < means[2] - means[0] - 25
    # One claim could be made on each of two sets of prompts.
    margin = student.ppf(1 - 0.025 / 2, prompts) * max(errors) / (has @ has)
    assert (high - low) / 2 == pytest.approx(margin, rel=0.15)
    row = found.advantage()
    stored = [-100 * row[name] for name in ("value", "high", "low")]
    assert [size, low, high] == pytest.approx(stored, abs=0.051)


@pytest.mark.parametrize("effect", [0, 0.3])
def test_on_the_same_prompt_each_number_follows_from_the_rows(effect):
    raw = framed(rows := tasks(120, effect, each=lambda n: 4))
    found, score, has = paid(rows, LOOPS), 100 * pl.col("score"), pl.col("has")
    mixed = raw.filter(has.n_unique().over("prompt") == 2).group_by("prompt")
    mixed = mixed.agg(
        own=score.filter(has).mean(),
        rest=score.filter(~has).mean(),
        a=has.sum(),
        b=(~has).sum(),
        chance=score.var() * (1 / has.sum() + 1 / (~has).sum()),
    )
    leads, count = mixed["rest"] - mixed["own"], len(mixed)
    within = raw.group_by("prompt").agg(v=score.var())["v"].mean()
    variance = max(leads.var(), mixed["chance"].mean()) + within / count
    # One advantage could be claimed, on all prompts and on the held-out ones.
    margin = student.ppf(1 - 0.025 / 2, count - 1) * np.sqrt(variance / count)
    expected = [leads.mean(), leads.mean() - margin, leads.mean() + margin, count]
    expected += [mixed["own"].mean(), mixed["a"].sum(), mixed["rest"].mean(), mixed["b"].sum()]
    (sentence,) = found.groups[0].tables[0].sentences
    assert sentence.startswith("On the same prompt, " + ("the value" if effect else "no strategy"))
    assert numbers_in(sentence) == pytest.approx(expected if effect else [margin], abs=0.051)
    assert found.said.endswith(sentence) and not found.groups[0].curves


def test_a_gap_that_the_prompts_explain_is_given_with_what_is_left_of_it():
    found = paid(rows := tasks(400, 0), LOOPS)
    assert "Among similar prompts, no strategy is clearly right" in found.said
    _, _, smallest, *means, left, low, high, _ = numbers_in(found.said)
    assert means == pytest.approx(plain_means(framed(rows)), abs=0.051) and means[2] > means[0] + 25
    assert low < 0 < high and smallest == pytest.approx(high - left, abs=0.11)


def test_the_lack_of_several_values_is_not_worded_as_if_none_were_right():
    value = Value((0, 2), "loops / guesses", "none of these", {}, [], [], [], False)
    assert value.in_a_sentence == "“none of these” (on the axis loops / guesses)"


def test_prompts_that_are_only_ids_are_not_called_similar():
    rows = [each | {"prompt": each["id"]} for each in tasks(200, 0)]
    found, (own, _, rest, _) = paid(rows, LOOPS), plain_means(framed(rows))
    assert "may differ in difficulty" in found.said and "similar" not in found.said.lower()
    assert found.advantage()["compared_on"] == "other prompts"
    assert 100 * found.advantage()["value"] == pytest.approx(own - rest)


def test_what_was_not_tested_is_not_called_unclear():
    rows = tasks(100, 0)
    for n, row in enumerate(rows):
        row["response"] += " QED" * ("Prove" in row["prompt"]) + " Oops" * (n < 3)
    found = paid(rows, {"ends": "QED", "slips": "Oops"})
    assert "clear" not in found.said and found.advantage()["value"] is None
    assert "1 axis (the prompts with it are unlike the others), 1 axis (too few" in found.said
    table = found.groups[0].tables[0]
    assert set(map(table.in_brief, table.values)) == {"not tested"}


def test_of_several_groups_only_the_tested_ones_are_said_to_show_nothing():
    rows = tasks(126, 0, steepness=0)
    rows = [e | {"group": "few" if n < 6 else f"g{n % 2}"} for n, e in enumerate(rows)]
    found = paid(rows, LOOPS)
    assert "none of the 2 groups tested" in found.said and "In 1 of the 3 groups" in found.said
    tested = found.frame.filter(pl.col("group") != "few", metric="advantage", axis_value=1)
    margins = sorted(50 * (tested["high"] - tested["low"]))
    assert numbers_in(found.said)[1:3] == pytest.approx(margins, abs=0.051)


def test_the_values_are_ranked_by_what_is_left_after_adjusting():
    rng, rows = random.Random(0), tasks(600, 0)
    for row in rows:
        if rng.random() < 0.3:
            row |= {
                "response": row["response"] + " Guess",
                "score": row["score"] * rng.randrange(2),
            }
    table = paid(rows, LOOPS | {"guesses": "Guess"}).groups[0].tables[0]
    assert [(e.axis, e.is_clear) for e in table.values] == [("guesses", True), ("loops", False)]


@pytest.mark.parametrize(("effect", "runs", "claims"), [(0, 40, range(5)), (0.3, 5, [5])])
def test_a_claim_across_prompts_needs_more_than_the_prompts_difficulty(effect, runs, claims):
    count, nothing = 0, pl.lit(None, pl.String)
    for seed in range(runs):
        rows = framed(tasks(300, effect, seed)).with_columns(
            pl.col("score").cast(float),
            prompt_id="prompt",
            values=pl.concat_list(pl.col("has").cast(int)),
            is_right=pl.col("score") == 1,
            answer=nothing,
            problem=nothing,
        )
        found = Outcomes.of(rows, texts={e: e for e in rows["prompt"]}).advantages(0, 1)
        lead = next(row for row in found if row["metric"] == "advantage")
        count += lead["low"] > 0 or lead["high"] < 0
    assert count in claims
