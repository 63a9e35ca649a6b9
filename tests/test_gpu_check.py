"""`make gpu-check` in small, with only what a bare GPU host has."""

from checkout import python
from support import ROOT


def test_every_stage_agrees_and_is_timed():
    absent = ["snakemake", "pydantic", "datasets", "ruamel"]
    program = f"""
import runpy, sys
sys.modules.update(dict.fromkeys({absent}))
sys.argv[1:] = ["--small"]
try:
    runpy.run_path("gpu_check.py", run_name="__main__")
finally:
    # Not blocked like the others, since scikit-learn takes any entry for the real module.
    assert "polars" not in sys.modules
"""
    said = python("-c", program, folder=ROOT / "benchmarks", path=ROOT / "benchmarks")
    assert said.count("| ok |") == 12 and said.count("| tiny |") == 7
    assert "control 1.00" in said
