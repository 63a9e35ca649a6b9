"""A search of text alone goes on into a run with a model, through real Snakemake."""

import polars as pl
from checkout import python
from support import ROOT

import unbraid

MODEL = ROOT / "results/published/full/base"


def test_named_axes_are_kept_for_the_guide_and_beside_a_new_definition(tmp_path):
    generations = pl.read_parquet(ROOT / "results/published/full/generations.parquet")
    rows = generations.filter(variant="base", group="grid").select("prompt", "response")
    out, keys = tmp_path / "out", ["prompt", "response", "axis", "value"]
    before = unbraid.discover(rows, out=out, settings={"axes.default.0": "way"}).assignments

    def run(*flags):
        line = ["-m", "unbraid", "run", "--out", "out", "-c1", *flags, "--until", "publish_axes"]
        python(*line, folder=tmp_path, path=ROOT / "src")
        return pl.read_parquet(out / "assignments.parquet")

    after = run("--model", MODEL, "--define", "ones=1")
    assert after.filter(pl.col("axis_name") != "ones")[keys].equals(before[keys])
    assert {"way", "ones"} <= set(after["axis_name"])
    assert not (out / "axes/earlier.json").exists()
    assert "ones" not in run("--set", "define={}")["axis_name"]
