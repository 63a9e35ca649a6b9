"""The scorer of benchmarks/strategies, on made-up tables and without any peer."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import unbraid

sys.path.append(str(Path(__file__).parents[1]))
from benchmarks.strategies.__main__ import main
from benchmarks.strategies.ceiling import supervised
from benchmarks.strategies.embeddings import less_prompt_means
from benchmarks.strategies.labelled import part
from benchmarks.strategies.ours import marks_of
from benchmarks.strategies.records import record
from benchmarks.strategies.rules import under_each_rule
from benchmarks.strategies.scorer import BUDGET, halves, phi, score

PROMPTS = [f"task {number // 4}" for number in range(160)]
LOOPS = np.arange(160) % 4 == 0
TABLE = pl.DataFrame(
    {
        "prompt": PROMPTS,
        "response": np.where(LOOPS, "go round a loop", "use a formula"),
        "model": "small",
        "label_loop": LOOPS,
    }
)


def test_phi_is_the_correlation_and_zero_for_a_constant():
    marks = np.random.default_rng(0).random((160, 5)) < 0.3
    assert phi(marks, LOOPS) == pytest.approx(np.corrcoef(marks.T, LOOPS)[-1, :-1])
    assert phi(np.ones((160, 1), dtype=bool), LOOPS) == 0
    assert not phi(marks, np.zeros(160, dtype=bool)).any()


def test_a_prompt_is_in_one_half_and_one_prompt_is_too_few():
    for choosing, scoring in halves(PROMPTS):
        assert (choosing ^ scoring).all()
        assert not set(np.array(PROMPTS)[choosing]) & set(np.array(PROMPTS)[scoring])
    with pytest.raises(ValueError, match="too few prompts"):
        halves(["only"] * 8)


def test_a_value_may_stand_for_a_label_or_its_absence_and_no_values_score_zero():
    labels = {"loop": LOOPS, "formula": ~LOOPS}
    assert score(LOOPS[:, None], labels, PROMPTS) == pytest.approx({"loop": 1, "formula": 1})
    assert score(np.zeros((160, 0), dtype=bool), labels, PROMPTS) == {"loop": 0, "formula": 0}


def test_the_value_and_its_sign_are_chosen_without_the_half_that_is_scored():
    first, second = halves(PROMPTS)[0]
    each_in_one_half = np.column_stack([LOOPS & first, LOOPS & second])
    assert score(each_in_one_half, {"loop": LOOPS}, PROMPTS) == {"loop": 0}
    assert score((LOOPS ^ first)[:, None], {"loop": LOOPS}, PROMPTS) == pytest.approx({"loop": -1})


def test_the_ceiling_learns_a_worded_label_and_survives_an_absent_one():
    task, labels = part(
        TABLE.with_columns(
            pl.col("response") + pl.Series([f" {'x' * (1 + n % 13)}" for n in range(160)]),
            label_never=False,
        )
    )
    scores = supervised(task, labels)
    assert scores["loop"] > 0.8 and scores["never"] == 0


def test_only_the_first_axes_that_fit_the_budget_count():
    task, _ = part(TABLE)
    sizes = [BUDGET, 2, 2]
    rows = [(row, axis, row % size) for axis, size in enumerate(sizes) for row in range(160)]
    assignments = pl.DataFrame(rows[::-1], schema=["row", "axis", "value"], orient="row")
    marks = marks_of(task, assignments, None)
    assert marks.shape == (160, BUDGET + 2)
    assert (marks[:, -1] == np.arange(160) % 2).all()


def test_a_sentence_has_the_values_whose_spans_overlap_it():
    sentences = [
        {"start": 0, "end": 4, "label": "deduction"},
        {"start": 4, "end": 9, "label": "backtracking"},
        {"start": 9, "end": 12, "label": "deduction"},
        {"start": 12, "end": 13, "label": None},
    ]
    table = {"prompt": "p", "response": "Só. Wait.No. ", "label_sentences": [sentences, None]}
    task, labels = part(pl.DataFrame(table))
    assert task.items["text"].to_list() == ["Só. ", "Wait.", "No."]
    assert {name: each.tolist() for name, each in labels.items()} == {"backtracking": [0, 1, 0]}
    assignments = pl.DataFrame({"row": [0, 1], "axis": 0, "value": [1, 0]})
    spans = pl.DataFrame({"row": [0], "axis": 0, "value": 1, "start": 4, "end": 9})
    assert marks_of(task, assignments, spans).tolist() == [[False], [True], [False]]
    assert marks_of(task, assignments, spans.clear().drop("row")).shape == (3, 0)
    assert marks_of(task, assignments, None).all()


def test_a_transcripts_own_text_is_the_assistants():
    turns = [("user", "ask"), ("assistant", "call"), ("user", "error"), ("assistant", None)]
    messages = [{"role": role, "content": content} for role, content in turns]
    task, _ = part(pl.DataFrame({"prompt": "ask", "messages": [messages], "label_tool": True}))
    assert task.items["text", "own_text"].row(0) == ("call\nerror\n", "call\n")
    assert task.with_all_turns().items["own_text"].item() == "call\nerror\n"


def test_the_rules_for_activations():
    activations = np.array([[0, 0], [0.1, 0], [0.2, 3], [5, 4], [6, 0]])
    marks = {name: each.T.tolist() for name, each in under_each_rule("v", activations)}
    assert marks == {
        "v; any activation": [[0, 1, 1, 1, 1], [0, 0, 1, 1, 0]],
        "v; strongest": [[0, 1, 0, 1, 1], [0, 0, 1, 0, 0]],
        "v; Otsu": [[0, 0, 0, 1, 1], [0, 0, 1, 1, 0]],
    }


def test_centring_takes_away_each_prompts_own_mean():
    vectors = np.array([[1.0], [10.0], [3.0]])
    assert less_prompt_means(vectors, ["a", "b", "a"]).ravel().tolist() == [-1, 0, 1]


def test_one_variant_is_chosen_without_the_other_tables_and_a_rerun_replaces_its_rows(tmp_path):
    def add(method, table, first, second):
        record(tmp_path, method, table, {("a", "x"): first, ("b", "x"): second}, ["seen"])

    add("peer", "seen", [0.1] * 3, [0.2, 0.3, 0.4])
    add("peer", "unseen", [0.9] * 3, [0.1] * 3)
    add("other", "unseen", [0.7], [0.8])
    add("other", "unseen", [0.5], [0.6])
    assert pl.read_csv(tmp_path / "variants.csv").height == 6
    assert pl.read_csv(tmp_path / "summary.csv").rows() == [
        ("other", "a", "unseen", 0.5, 0.5, 0.5),
        ("peer", "b", "seen", 0.3, 0.2, 0.4),
        ("peer", "b", "unseen", 0.1, 0.1, 0.1),
    ]


def test_the_command_gives_unbraid_three_seeds_and_no_labels(tmp_path, monkeypatch):
    calls = []

    def discover(frame, settings):
        calls.append((frame.columns, settings))
        if settings["seed"] == 2:
            raise unbraid.UserError("No.")
        values = frame.select("row", axis=0, value=pl.col("response").str.contains("loop"))
        return SimpleNamespace(assignments=values, spans=None)

    monkeypatch.setitem(vars(unbraid), "discover", discover)
    TABLE.write_parquet(tmp_path / "made.parquet")
    main([str(tmp_path / "made.parquet"), "--methods", "unbraid", "--out", str(tmp_path)])
    assert calls == [(["row", "prompt", "response"], {"seed": seed}) for seed in range(3)]
    scores = pl.read_csv(tmp_path / "scores.csv")
    assert scores.rows() == [("unbraid", "default", "made", "loop", 1, 1, 0)]


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        (TABLE.drop("prompt"), "needs `prompt`"),
        (TABLE.drop("label_loop"), "no labels"),
        (TABLE.with_columns(label_loop=pl.lit("yes")), "true or false"),
    ],
)
def test_the_command_says_what_is_wrong_with_a_table(table, complaint, tmp_path, capsys):
    table.write_parquet(tmp_path / "made.parquet")
    with pytest.raises(SystemExit):
        main([str(tmp_path / "made.parquet"), "--out", str(tmp_path)])
    assert complaint in capsys.readouterr().err
