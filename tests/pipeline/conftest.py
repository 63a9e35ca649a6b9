"""A small pipeline of real stages, called as the workflow calls them but without Snakemake."""

import json
import shutil
from pathlib import Path

import pytest
from support import CONFIG, ROOT, variant

from unbraid.pipeline.job import _call_stage
from unbraid.reading.splits import split_prompts
from unbraid.research.benchmark.traces import draw_prompts
from unbraid.storage.tables import write_table

SIZES = {name: CONFIG["benchmark"]["sizes"][name] for name in ("grid", "add")}
COMPUTE = CONFIG["compute"] | {"device": "cpu", "checkpoint_seconds": 0}
GENERATE = CONFIG["generate"] | {"draws": 8, "snapshot_draws": 4, "scored_samples": 8}
GENERATING = {"generate": GENERATE, "labelled": True, "max_new_tokens": 24, "vllm": None, "seed": 0}
MODEL = {"samples": "sample_shard/out", "base": "base"}
# For each stage: its inputs, its outputs and its settings.
STAGES = {
    "sample_shard": (
        {"prompts": "prompts", "base": "base"},
        ["out"],
        {
            "sample": CONFIG["sample"] | {"per_prompt": 32, "max_new_tokens": 24},
            "seed": 0,
            "shard": 0,
            "vllm": None,
        },
    ),
    "score_shard": (MODEL, ["out"], {"shard": 0}),
    "score": ({"samples": "sample_shard/out", "shards": "score_shard/out"}, ["out"], None),
    "features": (MODEL, ["out", "feature_index"], {"most_prompts": 99, "use_groups": True}),
    "assign": (
        {"features": "features/out", "feature_index": "features/feature_index"},
        ["head", "clusters"],
        None,
    ),
    "train": (
        MODEL | {"reference": "score/out", "assignments": "assign/head"},
        ["out", "history", "snapshots"],
        {"variant": "v", "seed": 0, "use_groups": True, "tracking": CONFIG["tracking"]}
        | {"training": variant("gaussian_warm_start", steps=12, batch_size=5, snapshots=3)}
        | {"curves_folder": "curves"},
    ),
    "generate": (
        MODEL | {"factorization": "train/out", "snapshots": "train/snapshots", "assignments": None},
        ["out", "inferences", "snapshot_generations", "snapshot_inferences"],
        GENERATING | {"variant": "v"},
    ),
    "generate_base": (MODEL, ["out"], GENERATING),
    "fit_base": (
        {},
        ["out"],
        {
            "base": CONFIG["base"]
            | {"layers": 1, "steps": 8, "finishing_share": 0.5, "batch_size": 4}
        }
        | {"sizes": SIZES, "strategy_weights": {}, "separators": [";"], "seed": 0},
    ),
}


class Pipeline:
    stages = STAGES

    def __init__(self, folder):
        self.folder = folder

    def job(self, stage, out, inputs=None, compute=None, **changes):
        """The job that writes into `out`, from the undisturbed results of the stages before it."""
        own_inputs, outputs, settings = STAGES[stage]
        if settings is None:
            search = {"assign": CONFIG["assign"] | {"most_codes": 2, "restarts": 1}, "seed": 0}
            settings = search if stage == "assign" else {}
        else:
            settings = settings | {"compute": COMPUTE | (compute or {})}
        paths = own_inputs | (inputs or {})
        return {
            "stage": stage,
            "inputs": {name: [str(self.folder / p)] if p else [] for name, p in paths.items()},
            "outputs": {name: str(out / name) for name in outputs},
            "settings": json.loads(json.dumps(settings | changes)),
            "tracked": json.dumps(changes),
            "gpus": 0,
        }

    def run(self, stage, out, **changes):
        _call_stage(self.job(stage, out, **changes), out.parent / ".scratch" / out.name)

    def command(self, stage, out, **changes):
        log = out.parent / "logs" / f"{out.name}.log"
        return ["-m", "unbraid", "stage", json.dumps(self.job(stage, out, **changes)), "--log", log]

    def assert_undisturbed(self, stage, out):
        def contents(folder):
            return {
                f.relative_to(folder): f.read_bytes()
                for f in Path(folder).rglob("*")
                if f.is_file()
            }

        ours, theirs = contents(out), contents(self.folder / stage)
        assert ours.keys() == theirs.keys()
        assert not [name for name in ours if ours[name] != theirs[name] and name.suffix != ".json"]


@pytest.fixture(scope="package")
def pipeline(tmp_path_factory):
    pipeline = Pipeline(tmp_path_factory.mktemp("pipeline"))
    shutil.copytree(ROOT / "results/published/full/base", pipeline.folder / "base")
    texts = {name: draw_prompts(name, size, 36, 0) for name, size in SIZES.items()}
    write_table(
        pipeline.folder / "prompts", "prompts", split_prompts(texts, CONFIG["prompts"], 0), {}
    )
    for stage in STAGES:
        pipeline.run(stage, pipeline.folder / stage)
    return pipeline
