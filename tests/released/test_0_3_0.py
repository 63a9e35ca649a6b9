"""What 0.3.0 stored, under today's code: a search with scores, a product, and named codes."""

import json
import re
import tarfile
from pathlib import Path

import polars as pl
import pytest
from checkout import python
from released.use_of_axes import results_of_calls
from support import ROOT

from unbraid.storage.tables import every_column, read_table


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("0.3.0.tar.xz")) as tar:
        tar.extractall(folder, filter="data")
    return folder


def command(folder, line):
    return python("-m", "unbraid", *line.split(), "-c1", folder=folder, path=ROOT / "src")


def test_its_models_and_axes_give_the_same_probabilities_and_responses(folder):
    then, now = json.loads((folder / "results.json").read_text()), results_of_calls(folder)
    for call, result in then.items():
        assert now[call] == (
            pytest.approx(result, abs=1e-4) if call in ("route", "infer") else result
        )


def test_its_tables_open_whole(folder):
    files = sorted(folder.rglob("*.parquet"))
    assert len(files) > 40
    for file in files:
        name = json.loads(pl.read_parquet_metadata(file)["unbraid"])["content"]
        ours = pl.DataFrame(read_table(file, name, every_column(name)))
        stored = pl.read_parquet(file)
        # After ours come the user's own columns.
        stored = stored[ours.columns] if name == "axis_assignments" else stored
        assert ours.select(stored.columns).equals(stored)


def test_its_search_is_redone_with_the_same_axes_and_names(folder):
    before = pl.read_parquet(folder / "found/axes.parquet")
    said = command(folder, "discover scored.jsonl --out found --scores reward")
    assert "Read a table" in said and re.search(r"often than the rest, by .* prompts\)", said)
    assert pl.read_parquet(folder / "found/axes.parquet").equals(before)


def test_its_trained_run_gets_a_new_payoff_and_keeps_its_models(folder):
    planned = set(re.findall(r"logs/(\w+)", command(folder, "run --out product --dry-run")))
    assert planned - {"figures", "draw_axes", "choose_best", "finish_model"} == {
        "verify",
        "evaluate_payoff",
        "report",
    }
