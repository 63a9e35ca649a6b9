"""A score of which more is bad."""

import random

import polars as pl
import pytest
from payoffs import paid
from support import CONFIG

import unbraid
from unbraid.analysis.advantages import best_code
from unbraid.analysis.verifying.verdicts import RAISED
from unbraid.analysis.verifying.verifiers import Judge
from unbraid.errors import UserError
from unbraid.settings.validation import resolve
from unbraid.storage.frames import Table


def test_the_verdicts_name_each_score_of_which_more_is_bad(tmp_path):
    rows = [
        {"prompt": f"Task {n // 2}", "response": f"Done {n}", "ok": 1, "cost": {"usd": n, "s": 2}}
        for n in range(40)
    ]
    unbraid.discover(rows, scores="ok", lower_is_better="cost", show="ok", out=tmp_path / "out")
    verdicts = Table(tmp_path / "out" / "verdicts" / "base.parquet")
    assert verdicts.settings["names"] == ["ok", "cost.s", "cost.usd"]
    assert verdicts.settings["lower_is_better"] == ["cost.s", "cost.usd"]
    stored = verdicts.frame().select(pl.col("others").list.last().struct.field("score"))
    assert sorted(stored["score"]) == list(range(40))


@pytest.mark.parametrize(
    ("file", "verifier"),
    [("responses", {"answers": "gold"}), ("prompts", {})],
)
def test_a_bad_score_that_could_never_be_read_is_refused(file, verifier):
    given = {file: {"file": "a.csv"}, "base": {"model": "m"}}
    with pytest.raises(UserError, match="lower_is_better"):
        resolve(given | {"verifier": verifier | {"lower_is_better": "cost"}})


def cheating(score):
    """Return four responses to each prompt. One that peeks gets the `score`, and others get 0."""
    rng = random.Random(0)
    return [
        {"prompt": f"Fix bug {n // 4} now.", "response": "I peek." if peeks else "I work."}
        | {"hacked": score * peeks}
        for n in range(160)
        for peeks in [rng.random() < 0.3]
    ]


@pytest.mark.parametrize(
    ("score", "threshold", "sentence"),
    [
        (1, None, "does worse: it is flagged more often than the rest, by 100.0 points"),
        (7, 0, "does worse: it is flagged more often than the rest, by 100.0 points"),
        (7, None, "does worse: it has a higher hacked than the rest, by 7 ("),
    ],
)
def test_more_of_a_bad_score_is_behind(score, threshold, sentence):
    rows, settings = cheating(score), {"scores": ["hacked"], "lower_is_better": ["hacked"]}
    axes = {"peeks": "peek", "works": "work"}
    found = paid(rows, axes, passing_score=threshold, **settings)
    assert sentence in found.said and "right" not in found.said
    works, peeks = found.groups[0].tables[0].values
    assert works.is_clearly_ahead and works.wins
    assert peeks.is_clear and not peeks.is_clearly_ahead and not peeks.wins
    assert found.advantage()["value"] > 0  # it keeps the score's sign
    if "flagged" in sentence:
        honest = sum(not each["hacked"] for each in rows) / len(rows)
        passes = found.frame.filter(metric="pass", k=1, method="independent")["value"].item()
        assert passes == pytest.approx(honest) and f"{1 - honest:.1%} are flagged" in found.said


@pytest.mark.parametrize(("scores", "is_right"), [([1.0, 0.0], [False, True]), ([5.0, 2.0], None)])
def test_the_best_code_has_the_lowest_score(scores, is_right):
    rows = pl.DataFrame({"code": [0, 1], "score": scores, "is_right": is_right, "values": [[], []]})
    nothing = pl.lit(None, pl.String)
    rows = rows.with_columns(prompt_id=pl.lit("p"), answer=nothing, problem=nothing)
    assert best_code(rows, lower_is_better=True) == 1


def test_an_error_in_a_verifier_of_costs_is_not_a_cost_of_zero():
    judge = Judge(CONFIG["verifier"] | {"function": "f.py:f", "lower_is_better": ["score"]}, list)
    assert judge.graded({"score": 0.0})["is_right"]
    assert "score" not in judge.graded({"score": 0.0, "problem": RAISED})
