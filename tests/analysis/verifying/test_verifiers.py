"""Scores as tables hold them, and a user's verifier that misbehaves."""

import json
import os
import shutil
import subprocess
import sys
import time

import psutil
import pytest
from support import CONFIG

from unbraid.analysis.verifying.confinement import confined
from unbraid.analysis.verifying.verifiers import Judge
from unbraid.errors import UserError
from unbraid.pipeline.stages import verify
from unbraid.storage.tables import read_rows, write_table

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


def judged(folder, source, responses, columns=None, **verifier):
    (folder / "check.py").write_text(source)
    function = f"{folder}/check.py:check"
    return verdicts(folder, responses, columns or [{}] * 99, function=function, **verifier)


def test_a_response_that_breaks_the_verifier_costs_only_itself(tmp_path, caplog):
    cases = {
        "while True: pass": ("timed out", "over 2 seconds"),
        "x = b'x' * 2**29; __import__('time').sleep(9)": ("verifier failed", "over 200 MB"),
        "import os; os._exit(0)": ("verifier failed", "ended without a result"),
        "result = 'yes'": ("verifier failed", "not a flag or a number"),
        "result = float('nan')": ("verifier failed", "not a flag or a number"),
        "open('litter', 'w')": ("verifier failed", "KeyError"),
        "result = None": ("missing", "returned None"),
        "exit()": ("raised an error", "SystemExit"),
        "input()": ("raised an error", "Error"),
        "assert 1 > 2": ("raised an error", "AssertionError"),
        "def (": ("raised an error", "SyntaxError"),
        "result = (prompt == 'Why?' and wanted == 7, 7.0)": None,
    }
    found = judged(tmp_path, RUNS_IT, cases, [{"wanted": 7}] * 12, seconds=2, megabytes=200)
    for row, (problem, cause) in zip(found[:-1], cases.values(), strict=False):
        assert row["problem"] == problem and cause in row["failure"]
        # The response's own code failed, which is wrong. Any other failure says nothing of it.
        assert row["is_right"] is (False if problem == "raised an error" else None)
    assert [found[-1][key] for key in ("score", "is_right", "answer")] == [1, True, "7"]
    assert "5 of 12 responses are left out: verifier failed" in caplog.text
    assert "litter" not in os.listdir()  # noqa: PTH208


def test_reserved_addresses_are_free_but_a_childs_real_memory_counts(tmp_path):
    child = "import subprocess, sys; subprocess.run([sys.executable, '-c', {!r}], check=True)"
    reserves = "import mmap, time; m = mmap.mmap(-1, 2**34, mmap.MAP_PRIVATE, 0); time.sleep(0.2)"
    fills = "import time; x = b'x' * 2**29; time.sleep(9)"
    responses = [f"{child.format(each)}; result = True" for each in (reserves, fills)]
    fine, stopped = judged(tmp_path, RUNS_IT, responses, megabytes=200)
    assert fine["is_right"] and "over 200 MB" in stopped["failure"]


@pytest.mark.parametrize(
    "command", [["java", "-version"], ["node", "-e", "new WebAssembly.Memory({initial: 1})"]]
)
def test_java_and_node_start(tmp_path, command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    response = f"import subprocess; result = subprocess.run({command}).returncode == 0"
    assert judged(tmp_path, RUNS_IT, [response])[0]["is_right"]


def test_the_verifier_sees_only_the_variables_that_it_is_given(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hidden-token")
    monkeypatch.setenv("JUDGE_KEY", "given-key")
    source = """
import os, subprocess
AT_IMPORT = str(os.environ)
def check(row, response):
    seen = AT_IMPORT + open("/proc/self/environ").read() + subprocess.getoutput("env")
    return response in seen
"""
    found = judged(
        tmp_path, source, ["hidden-token", "given-key", "PATH"], environment=["JUDGE_KEY"]
    )
    assert [row["is_right"] for row in found] == [False, True, True]
    assert os.environ["HF_TOKEN"] == "hidden-token"


@pytest.mark.parametrize(
    ("body", "cause"), [("return row['nothing']", "KeyError"), ("assert 0", "Assert")]
)
def test_a_verifier_that_never_works_stops_the_run(tmp_path, body, cause):
    with pytest.raises(UserError, match=rf"every response.*{cause}.*line 2"):
        judged(tmp_path, f"def check(row, response):\n    {body}", "ab")


def script_prints(folder, before, **verifier):
    """What a script with no `__main__` guard prints, if it judges the response "3"."""
    (folder / "script.py").write_text(f"""
{before}
from unbraid.analysis.verifying.functions import Case
from unbraid.analysis.verifying.verifiers import Judge
cases = [Case(dict(prompt="p", reward=0.5), "3")]
judge = Judge({CONFIG["verifier"] | verifier}, lambda: cases)
print(judge.verdicts(cases)[0][0]["score"])
judge.close()
""")
    return subprocess.check_output([sys.executable, folder / "script.py"], text=True)


def test_workers_do_not_run_the_users_script_again(tmp_path):
    (tmp_path / "check.py").write_text("def check(row, response): return int(response)")
    assert script_prints(tmp_path, "", function=f"{tmp_path}/check.py:check") == "3.0\n"


def test_scores_need_neither_unix_nor_the_packages_for_answers(tmp_path):
    absent = ["resource", "psutil", "math_verify", "sympy", "text_to_num", "dateutil", "pandas"]
    before = f"import os, sys; del os.fork; sys.modules |= dict.fromkeys({absent})"
    assert script_prints(tmp_path, before, scores=["reward"]) == "0.5\n"


def test_a_verifier_that_cannot_run_here_is_refused_at_once(monkeypatch):
    monkeypatch.setitem(sys.modules, "math_verify", None)
    with pytest.raises(UserError, match=r"pip install 'unbraid\[answers\]'$"):
        Judge(CONFIG["verifier"] | {"answers": "gold"}, list)
    monkeypatch.delattr(os, "fork")
    with pytest.raises(UserError, match="need Linux or macOS"):
        Judge(CONFIG["verifier"] | {"function": "check.py:check"}, list)


def test_memory_is_limited_where_only_root_may_see_its_details(monkeypatch):
    def refuse(_):
        raise psutil.AccessDenied

    monkeypatch.setattr(psutil.Process, "memory_full_info", refuse)
    verdict = confined(lambda: (b"x" * 2**26, time.sleep(9)), seconds=9, megabytes=20)
    assert "over 20 MB" in verdict["failure"]


def test_a_run_in_which_no_answer_is_given_stops(tmp_path):
    with pytest.raises(UserError, match="No answer could be extracted"):
        verdicts(tmp_path, ["<think>3", "<think>Perhaps 3"], [{"gold": 3}] * 2, answers="gold")


def test_no_answer_is_wrong_and_no_right_answer_is_left_out(tmp_path):
    columns = [{"Truth": {"value": each}} for each in (3, 3, None)]
    found = verdicts(tmp_path, ["3", "Hm.", "3"], columns, answers="truth.value")
    assert [(row["score"], row["problem"]) for row in found] == [
        (1, None),
        (0, "gave no answer"),
        (None, "missing"),
    ]


@pytest.mark.parametrize(
    ("cells", "scores"),
    [
        ([1, -4.5, True, "FALSE", " 0.9", "1e-3", "\u22122"], [1, -4.5, 1, 0, 0.9, 0.001, -2]),
        (
            ["0,9", "1,250", "1.000,5", "80%", "12,5 %", "7/10"],
            [0.9, 1.25, 1000.5, 0.8, 0.125, 0.7],
        ),
        (["1,250", "2.5", "(1)", "3-", "\uff10\uff0e\uff15"], [1250, 2.5, -1, -3, 0.5]),
        (["C", "I", "P", "N", "Pass", "fail"], [1, 0, 0.5, 0, 1, 0]),
        ([1, 2, 3, None, "", "NaN", float("nan"), "inf", "error"], [1, 2, 3, *[None] * 6]),
        ([{"value": "C"}, {"score": 0.5, "weight": 2}, [3], "[4]"], [1, 0.5, 3, 4]),
    ],
)
def test_scores_as_files_hold_them(tmp_path, cells, scores):
    found = verdicts(tmp_path, "abcdefghi", [{"Reward": each} for each in cells], scores=["reward"])
    assert [row["score"] for row in found] == scores


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,250", "3"], "may be 1250 or 1.250"),
        (["A", "B", "C", "C", "C"], "cannot be read"),
        ([None, None], r"No row has a column 'score'.*\['other'\]"),
    ],
)
def test_a_column_that_holds_no_clear_scores_is_refused(tmp_path, cells, message):
    with pytest.raises(UserError, match=message):
        verdicts(tmp_path, "abcde", [{"score": e, "other": 1} for e in cells], scores=["score"])


def test_only_flags_or_a_threshold_say_what_is_right(tmp_path):
    columns = [{"rewards": {"rating": rating, "tidy": 1}} for rating in (3, 9)]
    for threshold, expected in {None: [None, None], 6: [False, True]}.items():
        (folder := tmp_path / str(threshold)).mkdir()
        found = verdicts(folder, "ab", columns, scores=["rewards"], passing_score=threshold)
        assert [row["is_right"] for row in found] == expected
        assert [row["others"][0]["is_right"] for row in found] == [True, True]
