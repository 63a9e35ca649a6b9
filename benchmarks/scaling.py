"""How each stage's time and memory grow: with ten times the samples, and with a 7B model."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import save_file
from settings import CONFIG, ROOT, SMALL_MODEL, in_a_new_process
from sklearn.metrics import adjusted_rand_score

from unbraid.model.features.extraction import PROFILE_TOKENS, _sketch
from unbraid.pipeline.stages import assign
from unbraid.storage.tables import read_table, write_table

FEW_PROMPTS = 1500  # of `sort`, with 16 samples each
LAYERS, WIDTH, NEURONS = 32, 4096, 11008
PROMPTS, EACH, STRATEGIES = 2000, 8, 3


def ten_times_the_samples(threads: int) -> Iterator[str]:
    few, many = (_costs(count, threads) for count in (FEW_PROMPTS, 10 * FEW_PROMPTS))
    for job, (seconds, megabytes) in few.items():
        later, more = many[job]
        yield (
            f"| `{job}` | {seconds:.0f} to {later:.0f} | {later / seconds:.1f} "
            f"| {megabytes:.0f} to {more:.0f} | {more / megabytes:.2f} |"
        )


def _costs(prompts: int, threads: int) -> dict[str, tuple[float, ...]]:
    overlay = {
        "run": ["warm_start"],
        "base": {"model": str(SMALL_MODEL)},
        "sampler": "transformers",
        "benchmark": {"families": ["sort"], "prompts_per_family": prompts},
        # Both sizes are past the limits on what is clustered and held out.
        "assign": {"most_prompts": 500, "most_codes": 5},
        "prompts": {"most_held_out": 100},
        "train": {"steps": 100},
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "overlay.json").write_text(json.dumps(overlay))
        command = [sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile"]
        command += ["--cores", str(threads), "--configfile", "overlay.json"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        logs = sorted(Path(folder).glob("results/*/logs/*.log"), key=lambda f: f.stat().st_mtime)
        costs = {log: re.findall(r"took ([\d.]+) s and (\d+) MB", log.read_text()) for log in logs}
    return {log.name.partition(".")[0]: tuple(map(float, each[0])) for log, each in costs.items()}


def features_of_a_7b_model() -> str:
    start = time.monotonic()
    (codes, agreement), megabytes = in_a_new_process(_cluster_synthetic_features)
    return (
        f"{PROMPTS * EACH:,} responses with {LAYERS} layers of {WIDTH:,}: {megabytes:,} MB and "
        f"{time.monotonic() - start:.0f} s. It found {codes} codes for {STRATEGIES} strategies, "
        f"with an adjusted Rand index of {agreement:.2f}."
    )


def _cluster_synthetic_features() -> tuple[int, float]:
    """A strategy moves every feature a little, and a prompt and chance move it far more."""
    torch.manual_seed(0)
    truth = torch.randint(STRATEGIES, (PROMPTS, EACH))
    features = {"profile": torch.rand(truth.numel(), 2 * PROFILE_TOKENS)}
    for name, width in {"states": (LAYERS + 1) * WIDTH, "gains": LAYERS * NEURONS}.items():
        directions, parts = 0.2 * torch.randn(STRATEGIES, width), []
        for some in truth.split(16):
            rows = directions[some] + torch.randn(len(some), 1, width)
            parts.append(_sketch((rows + torch.randn_like(rows)).flatten(0, 1)))
        features[name] = torch.cat(parts)
    features["early"] = features["states"].clone()
    rows = [
        {"sample_ids": [str(row)], "prompt_id": str(row // EACH), "group": "g"}
        for row in range(truth.numel())
    ]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(4)]
        save_file(features, paths[0])
        write_table(paths[1], "feature_index", rows, {})
        assign.run(*paths, Path(folder, "scratch"), assign=CONFIG["assign"], seed=0)
        codes = read_table(paths[2], "assignments")["code"].to_numpy()
    return len(set(codes)), adjusted_rand_score(truth.flatten(), codes)
