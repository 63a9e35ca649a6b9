"""Verdicts on short answers, and a user's verifier that misbehaves."""

import json
import os

import pytest
from support import CONFIG

from unbraid.errors import UserError
from unbraid.stages import verify
from unbraid.storage.tables import read_rows, write_table
from unbraid.verifying.answers import check_answer

RUNS_IT = """
def check(row, response):
    exec(response, row)
    return row["result"]
"""


def verdicts(folder, responses, columns, **verifier):
    rows = [
        {"prompt_id": "p", "prompt": "Why?", "response": each, "columns": json.dumps(own)}
        for each, own in zip(responses, columns, strict=False)
    ]
    write_table(folder / "responses", "responses", rows, {})
    write_table(folder / "prompts", "prompts", rows[:1], {})
    (folder / "scratch").mkdir()
    paths = (folder / name for name in ("responses", "prompts", "out", "scratch"))
    verify.run(*paths, verifier=CONFIG["verifier"] | verifier)
    return read_rows(folder / "out", "verdicts")


@pytest.mark.parametrize(
    ("answer", "response", "is_right"),
    [
        (18, "9 * 2 = 18, so she makes $18.", True),
        (18, "It is 18 less 2. The answer is 16.", False),
        ("Sells 9.\n#### 1,200", "The answer is 1200", True),
        (r"\frac{1}{2}", r"So $\boxed{0.5}$", True),
        (51.0, "The answer is 51.", True),
        (1e-05, "The answer is 0.00001.", True),
        ("1.5E+06", "The answer is 1,500,000.", True),
        ("1.5E+06", "The answer is 7.5.", False),
        ("B", "A is wrong. The answer is (B).", True),
        ("A", "A car goes fast.\nAnswer: C", False),
        ("New York", "The answer is **new york**.", True),
        ("Paris", "The capital of France is Paris.", True),
        ("yes", "Yes, it is prime.", True),
        ("no", "I do not know", False),
        (["UK", "Britain"], r"\boxed{\text{Britain}}", True),
        (3, "", False),
    ],
)
def test_short_answers(answer, response, is_right):
    assert check_answer(answer, response)[0] == is_right


def test_a_response_that_breaks_the_verifier_costs_only_itself(tmp_path, caplog):
    (tmp_path / "check.py").write_text(RUNS_IT)
    cases = {
        "while True: pass": "over 1 seconds",
        "result = bytearray(2**31)": "MemoryError",
        "import os; os._exit(0)": "ended without a result",
        "exit()": "SystemExit",
        "result = 'yes'": "not a flag or a number",
        "result = float('nan')": "not a number",
        "input()": "Error",
        "import json; json.dumps = None; open('litter', 'w')": "KeyError",
        "result = (prompt == 'Why?' and wanted == 7, 'seven')": None,
    }
    function = f"{tmp_path}/check.py:check"
    found = verdicts(
        tmp_path, cases, [{"wanted": 7}] * 9, function=function, seconds=1, megabytes=200
    )
    for row, cause in zip(found[:-1], cases.values(), strict=False):
        assert cause in row["failure"] and row["is_right"] is False
    assert found[-1] == {"score": 1, "is_right": True, "answer": "seven", "failure": None}
    assert "failed on 8 of 9" in caplog.text and "litter" not in os.listdir()  # noqa: PTH208


def test_a_verifier_that_never_works_stops_the_run(tmp_path):
    (tmp_path / "check.py").write_text("def check(row, response):\n    return row['nothing']")
    with pytest.raises(UserError, match=r"every response.*KeyError.*line 2"):
        verdicts(tmp_path, "ab", [{}, {}], function=f"{tmp_path}/check.py:check")


def test_scores_as_files_hold_them(tmp_path):
    scores = [1, 0.2, True, "FALSE", " 0.9", None]
    found = verdicts(tmp_path, "abcdef", [{"reward": each} for each in scores], scores="reward")
    assert [row["is_right"] for row in found] == [True, False, True, False, True, False]


def test_a_missing_column_is_named(tmp_path):
    with pytest.raises(UserError, match=r"'answer'.*\['Answer'"):
        verdicts(tmp_path, "a", [{"Answer": 1}], answers="answer")
