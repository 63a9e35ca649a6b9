"""What each floor, and each stage, may import."""

import ast
import pkgutil
from graphlib import TopologicalSorter

import pytest
import yaml
from checkout import python
from support import ROOT

from unbraid.pipeline import stages
from unbraid.pipeline.fingerprint import modules_used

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


# From the ground up. A module may import from its own floor, and from those below.
FLOORS = [
    "errors defaults seeds progress extras example_table pipeline_files user_functions",
    "storage",
    "settings",
    "reading",
    "axes",
    "analysis",
    "report",
    "library",
    "model",
    "research",
    "pipeline",
    "api commands model_commands teaching_commands trl_callback cli __init__ __main__",
]
FLOOR_OF = {name: floor for floor, names in enumerate(FLOORS) for name in names.split()}
HEAVY = {"torch", "transformers", "peft", "snakemake", "safetensors", "yaml", "fcntl"}


def imports_in(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_import_runs_up_a_floor_and_the_light_floors_import_nothing_heavy():
    package, wrong = ROOT / "src/unbraid", []
    for file in package.rglob("*.py"):
        floor = FLOOR_OF[file.relative_to(package).with_suffix("").parts[0]]
        for name in imports_in(file):
            first, second, *_ = *name.split("."), ""
            is_above = first == "unbraid" and second != "__version__" and FLOOR_OF[second] > floor
            if is_above or (first in HEAVY and floor <= FLOOR_OF["library"]):
                wrong.append(f"{file.relative_to(package)} imports {name}")
    assert not wrong


def test_no_import_runs_in_a_circle():
    """Imports inside functions, and those only for type checkers, count too."""
    files = (ROOT / "src").rglob("*.py")
    named = {".".join(e.relative_to(ROOT / "src").with_suffix("").parts): e for e in files}
    graph = {
        module: {each for name in imports_in(file) for each in (name, name.rpartition(".")[0])}
        & named.keys()
        for module, file in named.items()
    }
    assert "unbraid.library.results" in graph["unbraid.library.discovering"]
    TopologicalSorter(graph).prepare()  # which raises an error that lists a circle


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
    absent = [
        "unbraid.research.benchmark",
        "polars",
        "snakemake",
        "pydantic",
        "matplotlib",
        "ruamel",
    ]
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
