"""A search of text alone goes on into a run with a model, through real Snakemake."""

import json

import polars as pl
from checkout import python
from planted import planted
from support import ROOT

import unbraid

MODEL = ROOT / "results/published/full/base"


def test_named_axes_are_kept_for_the_guide_and_beside_a_new_definition(tmp_path):
    rows = planted(30)
    out, keys = tmp_path / "out", ["prompt", "response", "axis", "value"]
    before = unbraid.discover(rows, out=out, settings={"axes.default.0": "way"}).assignments

    fitted = (out / "axes/found.json").read_text()

    def run(*flags, fails=False):
        line = ["-m", "unbraid", "run", "--out", "out", "-c1", *flags, "--until", "publish_axes"]
        said = python(*line, folder=tmp_path, path=ROOT / "src", fails=fails)
        return said if fails else pl.read_parquet(out / "assignments.parquet")

    def searched(text):
        """A search with a model would skip the held-out prompts, and so count fewer."""
        return json.loads(text)["groups"]["default"]["prompts"]

    after = run("--model", MODEL, "--define", "ones=1")
    assert searched((out / "axes/found.json").read_text()) == searched(fitted)
    assert after.filter(pl.col("axis_name") != "ones")[keys].equals(before[keys])
    assert {"way", "ones"} <= set(after["axis_name"])
    assert not (out / "axes/earlier.json").exists()

    assert "no response has a value" in run("--define", "x=column:typo", fails=True)
    assert unbraid.load_axes(out).assignments.equals(after)

    run("--overwrite", "--set", "axes={}")
    assert searched((out / "axes/found.json").read_text()) < searched(fitted)


def test_a_refusal_under_snakemake_leaves_a_search_of_text_as_it_was(tmp_path):
    planted(20).write_ndjson(tmp_path / "rows.jsonl")
    unbraid.discover(tmp_path / "rows.jsonl", out=tmp_path / "out")
    names = ["config.yaml", "axes/found.json", "assignments.parquet", "inputs/rows.jsonl"]
    before = [(tmp_path / "out" / name).read_bytes() for name in names]

    planted(20, seed=1).write_ndjson(tmp_path / "rows.jsonl")
    line = "-m unbraid discover rows.jsonl --out out --overwrite -c1 -k --set axes.default.99=x"
    assert "no axis 99" in python(*line.split(), folder=tmp_path, path=ROOT / "src", fails=True)
    assert [(tmp_path / "out" / name).read_bytes() for name in names] == before
