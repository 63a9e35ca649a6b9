"""What 0.3.0 stored, under today's code: a search with scores, a product, and named codes."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import polars as pl
import pytest
from checkout import python
from released.public_use import RENAMED
from released.use_of_axes import results_of_calls
from support import ROOT

import unbraid
from unbraid.pipeline.upgrades import CHEAP
from unbraid.storage.tables import every_column, read_table

# These stages had other inputs in 0.3.0, so Snakemake runs them again. They train nothing.
EVALUATION = {"generate", "steer", "steer_rivals"}


@pytest.fixture
def folder(tmp_path):
    """Every test gets its own copy, since some upgrade it."""
    folder = tmp_path / "released"
    with tarfile.open(Path(__file__).with_name("0.3.0.tar.xz")) as tar:
        tar.extractall(folder, filter="data")
    return folder


def command(folder, line, fails=False):
    return python(
        "-m", "unbraid", *line.split(), "-c1", folder=folder, path=ROOT / "src", fails=fails
    )


def test_its_models_and_axes_give_the_same_probabilities_and_responses(folder):
    then, now = json.loads((folder / "results.json").read_text()), results_of_calls(folder)
    # How many draws a seed needs is no part of what a release stored.
    for results in (then, now):
        results["exact"] = [each[:-1] for each in results["exact"]]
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
        stored = pl.read_parquet(file).rename(RENAMED if name == "clusters" else {}, strict=False)
        # After ours come the user's own columns.
        stored = stored[ours.columns] if name == "axis_assignments" else stored
        assert ours.select(stored.columns).equals(stored)


def test_its_axes_load_and_give_their_table_its_own_values_again(folder):
    found = unbraid.load_axes(folder / "found")
    applied = found.apply(folder / "scored.jsonl")
    columns = ["prompt", "response", "axis", "axis_name", "value", "value_name"]
    assert applied[columns].equals(found.assignments[columns]) and "method" in applied["axis_name"]
    shown = ["axis_name", "value_name", "share", "markers"]
    assert found.named({0: "method"}).axes[shown].equals(found.axes[shown])


def test_its_axes_stay_until_a_new_search_is_asked_for(folder):
    line, found = "discover scored.jsonl --out found --scores reward", folder / "found"
    keys = ["prompt", "response", "axis", "value"]
    before = unbraid.load_axes(found).assignments[keys]

    assert "--set axes={}" in command(folder, line + " --overwrite", fails=True)
    assert unbraid.load_axes(found).named({}).assignments[keys].equals(before)

    command(folder, "discover --out found --set axes.default.1=mine")
    named = unbraid.load_axes(found).assignments
    assert named[keys].equals(before) and set(named.filter(axis=1)["axis_name"]) == {"mine"}

    said = command(folder, line + " --overwrite --set axes={}")
    assert re.search(r"often than the rest, by .* prompts\)", said)
    assert unbraid.load_axes(found).axes["regex"].is_not_null().any()


def test_its_product_would_get_new_reports_and_keep_its_samples_axes_and_model(folder):
    planned = set(re.findall(r"logs/(\w+)", command(folder, "run --out product --dry-run")))
    assert {"verify", "evaluate_payoff", "finish_model", "report"} <= planned <= CHEAP | EVALUATION


@pytest.mark.full
def test_its_run_with_named_codes_gets_new_reports_and_keeps_its_model_and_names(folder):
    command(folder, "run --out codes")
    done = {log.name.split(".")[0] for log in (folder / "codes").glob("logs/*.log")}
    assert {"finish_model", "evaluate", "report"} <= done <= CHEAP | EVALUATION
    assert not re.search("^codes", (folder / "codes/config.yaml").read_text(), re.MULTILINE)
    test_its_models_and_axes_give_the_same_probabilities_and_responses(folder)


@pytest.mark.full
def test_its_mixture_is_not_trained_over_because_the_variant_has_changed(folder):
    run = shutil.copytree(folder / "product", folder / "mixed")
    manifest = (run / "models/product").rename(run / "models/mixture") / "0/unbraid.json"
    stored = json.loads(manifest.read_text())
    stored["settings"]["latent"] = "gaussian_mixture"
    manifest.write_text(json.dumps(stored))
    line = "run --out mixed --variant mixture --dry-run"
    said = command(folder, line, fails=True)
    assert '`mixture: {"latent": "gaussian_mixture", "lora_rank": 2,' in said
    command(folder, line + " --set variants.mixture.latent=gaussian_mixture")
