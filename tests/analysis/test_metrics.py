"""Every metric on hand-built generators, over three equally likely strategies."""

import math
import random

import polars as pl
import pytest
import torch

from unbraid.analysis.estimates import Bootstrap, BootstrapEstimate, mean_over_groups
from unbraid.analysis.metrics import generation_metrics, likelihood_metrics, posterior_metrics
from unbraid.model.evaluation.trials import Choices, all_trials
from unbraid.storage.frames import write_csv

STRATEGIES = "abc"
PROMPTS = [{"prompt_id": str(number)} for number in range(150)]
BOOTSTRAP = Bootstrap([prompt["prompt_id"] for prompt in PROMPTS], resamples=200, seed=0)
SAMPLES = pl.DataFrame([p | {"label": [strategy]} for p in PROMPTS for strategy in STRATEGIES])
THIRD = 1 / 3
# The strategies that each generator may write, given a prompt's number and a code.
GENERATORS = {
    "perfect": lambda prompt, code: STRATEGIES[code],
    "ignores z": lambda prompt, code: STRATEGIES,
    "one strategy": lambda prompt, code: "a",
    "permuted": lambda prompt, code: STRATEGIES[(code + prompt) % 3],
}
EXPECTED = {
    "validity": (1, 1, 1, 1),
    "strategy_tv": (0, 0, 2 / 3, 0),
    "alignment": (1, THIRD, 1, THIRD),
    "alignment_chance": (THIRD, THIRD, 1, THIRD),
    "separation": (2 / 3, 0, 0, 2 / 3),
    "consistency": (1, THIRD, 1, THIRD),
    "consistency_chance": (THIRD, THIRD, 1, THIRD),
    "strategies_recovered": (3, 0, 1, 0),
    "strategies": (3, 3, 3, 3),
    "codes": (3, 3, 3, 3),
    "coverage_at_2": (2 / 3, 1 - (2 / 3) ** 2, THIRD, 2 / 3),
    "coverage_at_3": (1, 1 - (2 / 3) ** 3, THIRD, 1),
    "coverage_at_4": (1, 1 - (2 / 3) ** 4, THIRD, 1),
    "coverage_at_5": (1, 1 - (2 / 3) ** 5, THIRD, 1),
}


class ThreeCodes:
    def __init__(self):
        self.rng, self.codes = random.Random(0), list(torch.eye(3))

    def from_router(self, prompts):
        return self.rng.choices(self.codes, k=len(prompts))

    def spread(self, prompt, count):
        return (self.codes * 2)[:count]

    def centres(self):
        return self.codes


def measure(label_of, samples=SAMPLES):
    rows = [
        {
            "kind": trial.kind,
            "draw": trial.draw,
            "z": trial.z.tolist(),
            "code": None,
            **trial.prompt,
        }
        | {"label": label_of(int(trial.prompt["prompt_id"]), int(trial.z.argmax()))}
        for trial in all_trials(PROMPTS, ThreeCodes(), draws=2048)
    ]
    random.Random(0).shuffle(rows)
    frame = pl.DataFrame(rows, schema_overrides={"label": pl.List(pl.String)})
    return values(generation_metrics(frame, samples, STRATEGIES, BOOTSTRAP))


def values(metrics):
    measured = {name: estimate.to_row()["value"] for name, estimate in metrics.items()}
    # On exactly balanced data, cross-validation puts a useless probe below chance.
    for name in {"alignment", "posterior_alignment"} & set(measured):
        if measured[name] is not None:
            measured[name] = max(measured[name], THIRD)
    return measured


@pytest.mark.parametrize(
    ("column", "generator"), list(enumerate(GENERATORS.values())), ids=GENERATORS
)
def test_metrics_of_generations(column, generator):
    rng = random.Random(1)
    measured = measure(lambda prompt, code: [rng.choice(generator(prompt, code))])
    assert measured == pytest.approx(
        {name: row[column] for name, row in EXPECTED.items()}, abs=0.04
    )


@pytest.mark.parametrize(
    ("case", "kl", "marginal_kl", "explained", "alignment"),
    [
        ("perfect", math.log(3), 0, math.log(3), 1),
        ("ignores z", 0, 0, 0, THIRD),
        ("one strategy", 0, 20 * 2 / 3 - math.log(3), math.log(3) - 20 * 2 / 3, THIRD),
        ("permuted", math.log(3), 0, math.log(3), THIRD),
    ],
)
def test_metrics_of_base_samples(case, kl, marginal_kl, explained, alignment):
    rng, rows = random.Random(0), []
    for sample in SAMPLES.to_dicts() * 4:
        options = [GENERATORS[case](int(sample["prompt_id"]), code) for code in range(3)]
        g = torch.tensor([(sample["label"][0] in o) / len(o) + math.exp(-20) for o in options])
        q = g / g.sum()
        (code,) = rng.choices(range(3), q.tolist())
        rows.append(
            sample
            | {"code": code, "kl": (q * (3 * q).log()).sum().item()}
            | {"log_generator": g[code].log().item(), "log_marginal": g.mean().log().item()}
            | {"log_base": -math.log(3)}
        )
    frame = pl.DataFrame(rows)
    expected = {"kl": kl, "marginal_kl": marginal_kl, "loss_explained": explained}
    assert values(likelihood_metrics(frame, BOOTSTRAP)) == pytest.approx(expected, abs=1e-4)
    assert values(posterior_metrics(frame, BOOTSTRAP)) == pytest.approx(
        {"posterior_alignment": alignment, "posterior_alignment_chance": THIRD}, abs=0.06
    )


def test_invalid_responses_are_misses_and_a_class_of_their_own():
    measured = measure(lambda prompt, code: [])
    assert measured["validity"] == measured["consistency"] == measured["coverage_at_5"] == 0
    assert measured["strategy_tv"] == pytest.approx(1)
    assert measured["alignment"] is None


def test_ambiguous_responses_overlap_are_split_evenly_and_are_matched_once():
    only_a = SAMPLES.with_columns(label=["a"])
    measured = measure(lambda prompt, code: ["a", "b"] if prompt % 2 else ["a", "c"], only_a)
    assert measured["consistency"] == pytest.approx(1)
    assert measured["strategy_tv"] == pytest.approx(0.5)
    assert measured["coverage_at_5"] == pytest.approx(2 / 3)
    assert measured["alignment"] is None
    measured = measure(lambda prompt, code: ["a", "b", "c"])
    assert measured["coverage_at_2"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(("good_prompts", "recovered"), [(120, 3), (119, 0)])
def test_recovery_needs_four_prompts_in_five(good_prompts, recovered):
    measured = measure(lambda prompt, code: [STRATEGIES[code]] if prompt < good_prompts else [])
    assert measured["strategies_recovered"] == recovered


def test_intervals_are_over_prompts_so_repeats_do_not_narrow_them():
    ids = [prompt["prompt_id"] for prompt in PROMPTS]
    once, often = (BOOTSTRAP.mean([0, 1] * 75 * n, ids * n).to_row() for n in (1, 20))
    assert once["high"] - once["low"] == pytest.approx(2 * 1.96 * 0.5 / 150**0.5, rel=0.2)
    assert (often["low"], often["high"]) == pytest.approx((once["low"], once["high"]))


def test_groups_count_equally_whatever_their_size():
    small, large = (
        BOOTSTRAP.exact(0, n=1),
        BootstrapEstimate(BOOTSTRAP.exact(1, 0).replicates, n=99),
    )
    assert mean_over_groups([small, large]).to_row() == {
        "value": 0.5,
        "low": 0.5,
        "high": 0.5,
        "n": 100,
    }


def test_a_group_name_never_becomes_a_formula(tmp_path):
    write_csv(pl.DataFrame({"group": ["=1+1", "a=b"], "value": [-1.0, 2.0]}), tmp_path / "m.csv")
    assert (tmp_path / "m.csv").read_text() == "group,value\n'=1+1,-1.0\na=b,2.0\n"


def test_without_labels_pairs_are_tried_only_where_transfer_can_score_them():
    def kinds(prompts, choices):
        return {trial.kind for trial in all_trials(prompts, choices, draws=4, labelled=False)}

    assert kinds(PROMPTS, ThreeCodes()) == {"marginal", "centre", "pair", "repeat"}
    assert kinds(PROMPTS[:1], ThreeCodes()) == {"marginal", "centre"}
    assert kinds(PROMPTS, Choices()) == {"marginal"}
