"""The time and memory of `discover --by step --scores` on a million rollouts, on one core.

A rollout joins the first half of one real rollout to the second half of another from about the same
step. So the text has a real run's length and variety, and gives as many axes.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

STEPS, PROMPTS, EACH = 500, 250, 8
NEIGHBOURS = 400  # a step draws from this many consecutive real rollouts


def write_steps(real: pl.DataFrame, folder: Path, steps: range, prompts: int = PROMPTS) -> None:
    real, text = real.sort("step", maintain_order=True), pl.col("response")
    middle = text.str.len_chars() // 2
    real = real.with_columns(head=text.str.head(middle), tail=text.str.slice(middle))
    folder.mkdir(exist_ok=True)
    for step in steps:
        rng, start = np.random.default_rng(step), (len(real) - NEIGHBOURS) * step // (STEPS + 1)
        # Both halves come from one run, whose rollouts to a prompt stand together.
        groups = (start + rng.integers(NEIGHBOURS, size=prompts)).repeat(EACH) // EACH * EACH
        first, second = (real[groups + rng.integers(EACH, size=len(groups))] for _ in range(2))
        rows = first.select(
            "reward",
            step=step,
            prompt=pl.format("{}.{}: {}", step, pl.int_range(pl.len()) // EACH, "prompt"),
            response=pl.col("head") + second["tail"],
        )
        rows.write_parquet(folder / f"{step:04}.parquet")


def measure(work: Path, tables: Path) -> Iterator[dict]:
    real = pl.read_parquet(tables / "grpo_runs.parquet")
    with tempfile.TemporaryDirectory(dir=work) as name:
        write_steps(real, Path(name, "dumps"), range(STEPS))
        command = [sys.executable, "-m", "unbraid", "discover", "dumps", "--out", "found", "-c1"]
        process = subprocess.Popen([*command, "--by", "step", "--scores", "reward"], cwd=name)
        _, status, usage = os.wait4(process.pid, 0)
        assert not status
        yield {
            "rollouts": STEPS * PROMPTS * EACH,
            "mean_words": real["response"].str.count_matches(r"\S+").mean(),
            "axes": pl.read_parquet(Path(name, "found/axes.parquet"))["axis"].n_unique(),
            "cpu_seconds": usage.ru_utime + usage.ru_stime,
            "peak_megabytes": usage.ru_maxrss // 1000,
        }
