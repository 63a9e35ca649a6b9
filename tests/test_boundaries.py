"""What each stage may import."""

import pkgutil

import pytest
import yaml
from checkout import python
from support import ROOT

from unbraid.fingerprint import modules_used
from unbraid.pipeline import stages

STAGES = [module.name for module in pkgutil.iter_modules(stages.__path__)]
SAMPLING_TO_GENERATING = [
    "sample_shard",
    "sample",
    "score_shard",
    "score",
    "regroup",
    "features",
    "assign",
    "assign_kmeans",
    "train",
    "generate",
    "generate_base",
    "collect",
]


def uses(stage, prefix):
    return {
        name for name in modules_used(f"unbraid.pipeline.stages.{stage}") if name.startswith(prefix)
    }


@pytest.mark.parametrize("stage", SAMPLING_TO_GENERATING)
def test_no_stage_from_sampling_to_generating_names_the_benchmark(stage):
    assert not uses(stage, "unbraid.research.benchmark")
    assert uses("label", "unbraid.research.benchmark.families.sorting")


def test_no_edit_of_a_page_or_of_training_can_redo_the_samples():
    assert not uses("sample_shard", ("unbraid.report", "unbraid.model.training"))


def test_they_import_without_the_benchmark_or_what_a_bare_gpu_host_lacks():
    absent = ["unbraid.research.benchmark", "polars", "snakemake", "pydantic", "matplotlib"]
    program = [
        f"import sys; sys.modules.update(dict.fromkeys({absent}))",
        "import unbraid.cli, unbraid.pipeline.job",
    ]
    program += [f"import unbraid.pipeline.stages.{stage}" for stage in SAMPLING_TO_GENERATING]
    output = python(
        "-c", "\n".join([*program, "print('imported')"]), folder=ROOT, path=ROOT / "src"
    )
    assert "imported" in output


@pytest.mark.parametrize("stage", STAGES)
def test_stages_never_import_one_another(stage):
    assert uses(stage, "unbraid.pipeline.stages") == {f"unbraid.pipeline.stages.{stage}"}


def test_the_conda_environment_pins_what_make_installs():
    pins = yaml.safe_load((ROOT / "envs/main.yaml").read_text())["dependencies"][-1]["pip"]
    assert set(pins) <= set((ROOT / "envs/constraints.txt").read_text().lower().split())
