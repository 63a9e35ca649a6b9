"""What 0.2.0 stored, and a program written against it, under today's code."""

import json
import re
import tarfile
from pathlib import Path

import polars as pl
import pytest
from checkout import python
from released.public_use import COMMANDS, RENAMED, results_of_calls
from support import ROOT

import unbraid
from unbraid.cli import main
from unbraid.storage.tables import read_table

SNAKEMAKE = ["-m", "snakemake", "-s", ROOT / "Snakefile", "-c1", "--configfile"]
OWN = ["--directory", "own", "--dry-run"]


@pytest.fixture
def folder(tmp_path):
    """Every test gets its own copy, since some upgrade it."""
    folder = tmp_path / "released"
    with tarfile.open(Path(__file__).with_name("0.2.0.tar.xz")) as tar:
        tar.extractall(folder, filter="data")
    (folder / "overlay.yaml").write_text("seed: 1")
    return folder


def run(folder, *arguments):
    return python(*arguments, folder=folder, path=ROOT / "src")


def planned(folder, *arguments):
    return set(re.findall(r"log: .*logs/(.+)\.log", run(folder, *SNAKEMAKE, *arguments)))


def test_its_models_give_the_same_probabilities_and_responses(folder):
    then, now = json.loads((folder / "results.json").read_text()), results_of_calls(folder)
    for model, results in then.items():
        assert len(set(map(tuple, results["greedy"]))) > 1
        for call, result in results.items():
            is_numbers = call.startswith(("route", "infer"))
            assert now[model][call] == (pytest.approx(result, abs=1e-4) if is_numbers else result)


def test_its_tables_open_whole(folder):
    files = sorted(folder.rglob("*.parquet"))
    assert len(files) > 30
    for file in files:
        name = json.loads(pl.read_parquet_metadata(file)["unbraid"])["content"]
        stored = pl.read_parquet(file).rename(RENAMED if name == "clusters" else {}, strict=False)
        assert pl.DataFrame(read_table(file, name)).select(stored.columns).equals(stored)


def test_a_changed_setting_still_reruns_what_it_touches(folder):
    changes = ["variants={global_token: {beta: 0.5}}", "assign={least_stability: 0.5}"]
    jobs = planned(folder, "pinned.yaml", "-n", "--config", *changes)
    assert {"train.global_token.0", "assign.0"} <= jobs and "sample" not in jobs


@pytest.mark.full
def test_an_upgrade_redoes_what_is_cheap_and_keeps_samples_and_models(folder):
    cheap = {"finish_model", "collect", "evaluate", "figures", "report", "label", "probe"}
    cheap |= {"steer", "steer_rivals", "evaluate_steering"}  # which that release lacked
    # In that release, the evaluation of a warm start on one's own prompts had other inputs.
    own = {job.split(".")[0] for job in planned(folder, "own/config.yaml", *OWN)}
    assert own == cheap | {"generate"}
    records = {file: file.read_bytes() for file in folder.glob(".snakemake/metadata/*")}
    assert "train.global_token.0" not in planned(folder, "pinned.yaml", "-n")
    assert records and records == {file: file.read_bytes() for file in records}

    output, results = run(folder, *SNAKEMAKE, "pinned.yaml"), folder / "results/pinned"
    assert "was made by unbraid 0.2.0" in output and "trained models are kept" in output
    assert {log.name.split(".")[0] for log in results.glob("logs/*.log")} == cheap
    assert f"With unbraid {unbraid.__version__}" in (results / "report.html").read_text()
    assert planned(folder, "pinned.yaml", "-n") == set()
    test_its_models_give_the_same_probabilities_and_responses(folder)


@pytest.mark.parametrize(("arguments", "expected"), COMMANDS, ids=lambda text: text[:8])
def test_its_commands_and_flags_work(folder, arguments, expected, monkeypatch, capfd):
    monkeypatch.chdir(folder)
    monkeypatch.setattr("sys.argv", ["unbraid", *arguments.split()])
    try:
        main()
    except SystemExit as stop:
        assert not stop.code
    assert expected in "".join(capfd.readouterr())
