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

from public_use import results_of_calls

import unbraid

BENCHMARK = """\
name: pinned
run: [warm_start, global_token]
run_once: [kmeans]
benchmark: {families: [grid], prompts_per_family: 80, sizes: {grid: {largest: 7, most_moves: 3}}}
base: {layers: 2, width: 32, steps: 600, batch_size: 32}
sample: {per_prompt: 8, max_new_tokens: 32}
assign: {most_codes: 3, restarts: 2}
train: {steps: 60, batch_size: 16, snapshots: 1, lora_rank: 2, latent_hidden: 8}
generate: {draws: 32, snapshot_draws: 8, scored_samples: 16, importance_draws: 4}
evaluate: {bootstrap: 100}
"""
OWN_SETTINGS = ["train.steps=60", "train.lora_rank=2", "train.learning_rate=3e-3"]
OWN_SETTINGS += ["assign.most_codes=3", "evaluate.bootstrap=100", "codes.default.0=first"]
LABELLER = """\
def first_move(prompt, response):
    return "down" if response[:1] == prompt[5] else "right"
"""


def python(*arguments, folder):
    return subprocess.check_output([sys.executable, "-m", *arguments], cwd=folder, text=True)


def make_runs(folder):
    (folder / "pinned.yaml").write_text(BENCHMARK)
    snakefile = python("unbraid", "snakefile", folder=folder).strip()
    python("snakemake", "-s", snakefile, "-c1", "--configfile", "pinned.yaml", folder=folder)

    prompts = [f"grid:{x},{y}>{x + 2},{y + d}" for x in range(6) for y in range(5) for d in (2, 3)]
    (folder / "prompts.txt").write_text("\n".join(prompts))
    (folder / "mine.py").write_text(LABELLER)
    inputs = ["--model", "results/pinned/base", "--prompts", "prompts.txt"]
    inputs += ["--labeller", "mine.py:first_move", *(f"--set={each}" for each in OWN_SETTINGS)]
    python("unbraid", "prepare", "--out", "own", *inputs, folder=folder)
    # So that the run holds wherever it is unpacked.
    config = folder / "own/config.yaml"
    config.write_text(config.read_text().replace(str(folder), ".."))
    python("unbraid", "run", "--out", "own", "-c1", folder=folder)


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
