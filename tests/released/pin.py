"""Pin a release: make its runs, use them, and keep both in VERSION.tar.xz beside this file.

PYTHONPATH=CHECKOUT_OF_THE_RELEASE/src python tests/released/pin.py
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from use_of_axes import results_of_calls

import unbraid

sys.path.append(str(Path(__file__).parents[1]))
from planted import planted  # it is found only now

BASE = Path(__file__).parents[2] / "results/published/full/base"
SMALL = [
    "sample.max_new_tokens=48",
    "train.steps=60",
    "train.lora_rank=2",
    "train.learning_rate=3e-3",
]
SMALL += ["generate.draws=8", "generate.scored_samples=16", "evaluate.bootstrap=100"]
SMALL += ["steering.rivals=false", "steering.temperatures=[]", "assign.most_codes=3"]
SMALL += ["discover.use_model=false"]
SEARCH = "scored.jsonl --scores reward --set axes.default.0=method -c1"
TRAINED = {
    "product": [
        "--variant=product",
        "--answers=answer",
        "--set=axes.default.0={way: [one, two, three]}",
    ],
    "codes": ["--set=axes.default.code={0: first}", "--set=discover.in_a_run=false"],
}


def python(*arguments, folder):
    return subprocess.check_output([sys.executable, "-m", *arguments], cwd=folder, text=True)


def make_runs(folder):
    planted(40).rename({"check": "reward"}).write_ndjson(folder / "scored.jsonl")
    shutil.copytree(BASE, folder / "base")
    sums = [(a, b, x) for a in (2, 3, 4, 5) for b in (1, 2, 3, 4, 5) for x in (2, 3, 4, 5)]
    rows = [{"prompt": f"solve:{a}x+{a * b}={a * (x + b)}", "answer": x} for a, b, x in sums]
    (folder / "prompts.json").write_text(json.dumps(rows))
    python("unbraid", "discover", "--out", "found", *SEARCH.split(), folder=folder)
    for name, flags in TRAINED.items():
        given = ["--model", "base", "--prompts", "prompts.json", *(f"--set={e}" for e in SMALL)]
        python("unbraid", "prepare", "--out", name, *given, *flags, folder=folder)
        # So that the run holds wherever it is unpacked.
        config = folder / name / "config.yaml"
        config.write_text(config.read_text().replace(str(folder), ".."))
        python("unbraid", "run", "--out", name, "-c1", folder=folder)


def without_what_names_this_machine(folder):
    for pattern in ("**/logs", "**/.snakemake/log", "**/.snakemake/iocache", "**/__pycache__"):
        for each in list(folder.glob(pattern)):
            shutil.rmtree(each)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        make_runs(folder)
        without_what_names_this_machine(folder)
        (folder / "results.json").write_text(json.dumps(results_of_calls(folder), indent=1))
        with tarfile.open(Path(__file__).with_name(f"{unbraid.__version__}.tar.xz"), "w:xz") as tar:
            tar.add(folder, ".", filter=lambda each: each.replace(uname="", gname="", deep=False))
