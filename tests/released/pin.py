"""Pin a release: make its runs, use them, and keep both in VERSION.tar.xz beside this file.

OMP_NUM_THREADS=1 PYTHONPATH=CHECKOUT_OF_THE_RELEASE/src python tests/released/pin.py
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import use_of_guides

import unbraid

sys.path.append(str(Path(__file__).parents[1]))
from planted import planted  # these are found only now
from runs import run

BASE = Path(__file__).parents[2] / "results/published/full/base"
SEARCHES = {
    "scored": ["scored.jsonl", "--set=axes.default.0=method"],
    "compared": [
        "steps.jsonl",
        "--by=step",
        "--define=graded=grader",
        "--set=axes.default.0={method: [one, two, three]}",
    ],
}
SMALL = ["sample.max_new_tokens=48", "evaluate.bootstrap=100", "discover.use_model=false"]
SMALL += ["train.steps=60", "train.lora_rank=2", "train.learning_rate=3e-3"]
SMALL += ["variants.mixture={lora_rank: 2, lora_alpha: 4, router_components: 4}"]
SMALL += ["generate.draws=8", "generate.scored_samples=16", "steering.temperatures=[]"]
SMALL += ["steering.prompts=8", "steering.tuning_prompts=2", "steering.vector_scales=[4]"]
# The defined axis comes last in axes.parquet, and first among the guide's own.
SMALL += [r"define.subtracts=^\d+x=", "axes.default.0={way: [one, two, three]}"]
TRAINED = {
    "guided": ["steering.dial=[2]", "guide.megabytes=1"],
    "trained": [
        "run=[product, mixture]",
        "train.axes=[way, subtracts]",
        "steering.rivals=false",
        "verifier={answers: answer, held_out_only: true}",
    ],
}


def python(*arguments, folder):
    return subprocess.check_output([sys.executable, "-m", *arguments], cwd=folder, text=True)


def make_runs(folder):
    planted(24, 6).rename({"check": "reward"}).write_ndjson(folder / "scored.jsonl")
    run(steps=6, hacks_from=4).drop("noise").write_ndjson(folder / "steps.jsonl")
    shutil.copytree(BASE, folder / "base")
    sums = [(a, b, x) for a in (2, 3, 4, 5) for b in (1, 2, 3, 4, 5) for x in (2, 3, 4, 5)]
    rows = [{"prompt": f"solve:{a}x+{a * b}={a * (x + b)}", "answer": x} for a, b, x in sums]
    (folder / "prompts.json").write_text(json.dumps(rows))
    for name, flags in SEARCHES.items():
        python("unbraid", "discover", "--out", name, "--scores=reward", *flags, folder=folder)
    for name, settings in TRAINED.items():
        given = ["--model", "base", "--prompts", "prompts.json"]
        given += [f"--set={each}" for each in SMALL + settings]
        python("unbraid", "prepare", "--out", name, *given, folder=folder)
        # So that the run holds wherever it is unpacked.
        config = folder / name / "config.yaml"
        config.write_text(config.read_text().replace(str(folder), ".."))
        python("unbraid", "run", "--out", name, "-c1", folder=folder)


def without_what_names_this_machine(folder):
    for pattern in ("**/logs", "**/.snakemake/log", "**/.snakemake/iocache", "**/__pycache__"):
        for each in list(folder.glob(pattern)):
            shutil.rmtree(each)
    places = [str(each).encode() for each in (folder, Path(unbraid.__file__).parent, sys.prefix)]
    for file in filter(Path.is_file, folder.rglob("*")):
        assert not any(each in file.read_bytes() for each in places), file


def use_and_pack(folder):
    results = {
        "texts": use_of_guides.texts_of_models(folder),
        "probabilities": use_of_guides.probabilities_of_models(folder),
        "searches": use_of_guides.results_of_searches(folder),
    }
    (folder / "results.json").write_text(json.dumps(results, indent=1))
    without_what_names_this_machine(folder)
    with tarfile.open(Path(__file__).with_name(f"{unbraid.__version__}.tar.xz"), "w:xz") as tar:
        tar.add(folder, ".", filter=lambda each: each.replace(uname="", gname="", deep=False))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        make_runs(folder := Path(name).resolve())
        use_and_pack(folder)
