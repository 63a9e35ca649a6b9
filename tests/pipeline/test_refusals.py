"""Mistakes on `unbraid run`'s command line. Each is refused before anything is written."""

import sys

import huggingface_hub
import pytest
from huggingface_hub.errors import GatedRepoError
from support import ROOT

from unbraid.cli import main
from unbraid.pipeline.launch import Launch

MODEL = str(ROOT / "results/published/full/base")
GOOD = ["--model", MODEL, "--prompts", "p.txt"]


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Launch, "_snakemake", lambda *_: pytest.fail("Snakemake was started"))
    (tmp_path / "p.txt").write_text("".join(f"add:1+{n}\n" for n in range(9)))
    (tmp_path / "few.txt").write_text("one\ntwo\n")
    (tmp_path / "broken.py").write_text("import os\nraise ValueError('oops')\n")
    (tmp_path / "huge.txt").write_text("".join(f"{n}{'1+' * 20000}\n" for n in range(6)))
    (tmp_path / "empty.py").touch()

    def refusal(*arguments, out="run"):
        monkeypatch.setattr(sys, "argv", ["unbraid", "run", "--out", out, *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        assert not (tmp_path / "run").exists()
        return str(stop.value)

    return refusal


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (GOOD[2:], "needs --model"),
        (GOOD[:2], "needs --prompts"),
        ([*GOOD, "--prompts", "none.csv"], "there is no file"),
        ([*GOOD, "--prompts", "few.txt"], "too few"),
        ([*GOOD, "--model", "./no/such/folder"], "not a folder"),
        ([*GOOD, "--set", "train.stpes=3"], "The nearest is train.steps"),
        ([*GOOD, "--set", "steps"], "KEY=VALUE"),
        ([*GOOD, "--set", "run=[a"], "not YAML"),
        ([*GOOD, "--set", "axes.default.0=2"], "Use a word"),
        ([*GOOD, "--set", "sample.max_new_tokens=99999"], "beyond the model's context"),
        ([*GOOD, "--variant", "warmstart"], "The nearest is warm_start"),
        ([*GOOD, "--variant", "supervised"], "give a labeller"),
        ([*GOOD, "--labeller", "empty.py"], "FILE.py:FUNCTION"),
        ([*GOOD, "--labeller", "empty.py:f"], "no function 'f'"),
        ([*GOOD, "--labeller", "broken.py:f"], "broken.py, line 2"),
        ([*GOOD, "--define", "x=(a"], "not a regular expression"),
        ([*GOOD, "--define", "x"], "takes NAME=REGEX"),
        ([*GOOD, "--cores", "0"], "above 0"),
        ([*GOOD, "--modle", "x"], "no flag --modle. The nearest is --model"),
        ([*GOOD, "--prompt", "x"], "no flag --prompt."),
        ([*GOOD, "--retries", "x"], "Snakemake refuses a flag (argument --retries"),
        ([*GOOD, "--set", "axes.poems.0=a"], "no group 'poems'"),
        ([*GOOD, "--set", "compute.shards=1000000"], "less than or equal to 1024"),
        ([*GOOD, "--prompts", "huge.txt"], "far beyond the model's context"),
        ([*GOOD, "--responses", "p.txt"], "has its own prompts"),
        ([*GOOD, "--out", "x" * 300], "name too long"),
    ],
)
def test_a_mistake_is_named(refusal, arguments, message):
    assert message in refusal(*arguments)


def test_a_gated_model_says_how_to_get_in(refusal, monkeypatch):
    def gated(*_, **__):
        raise GatedRepoError.__new__(GatedRepoError)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", gated)
    assert "hf auth login" in refusal(*GOOD, "--model", "someone/gated")


def test_a_folder_with_other_work_in_it_is_left_alone(refusal, tmp_path):
    (tmp_path / "models").mkdir()
    assert "models in it could be overwritten" in refusal(*GOOD, out=".")
