"""The search for axes in text alone: how it scales, and how often it finds what is not there."""

import json
import random
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from settings import CONFIG, ROOT, in_a_new_process

from unbraid.axes.fitting import find_axes
from unbraid.axes.search.context import SearchContext
from unbraid.reading.responses import ResponseTable
from unbraid.seeds import stable_id

SIZES, EACH, WORDS, VOCABULARY = (100_000, 1_000_000), 8, 200, 30_000
# Each step is planted in half of the responses, somewhere after the first third.
STEPS = [
    "now set up an equation for the unknown and solve it",
    "to be safe check every result against the given facts",
]
TRIES = 20


def scaling() -> Iterator[str]:
    """Time `unbraid discover` on two cores, and give the peak memory of its largest process."""
    first = None
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            _write_table(Path(folder, "table.jsonl"), size)
            (seconds, megabytes), _ = in_a_new_process(_discover, folder)
            found = pl.scan_parquet(Path(folder, "out/assignments.parquet"))
            cells = found.group_by("axis", "value", "steps").len().collect(engine="streaming")
        agreements = [
            cells.group_by("axis", "value", has=pl.col("steps") & bit).agg(pl.sum("len"))
            .group_by("axis", "value").agg(pl.max("len"))
            .group_by("axis").agg(pl.sum("len"))["len"].max() / size
            for bit in (1, 2)
        ]  # fmt: skip
        first = first or seconds
        yield (
            f"| {size:,} | {seconds:.0f} | {seconds / first:.1f} | {megabytes:,} "
            f"| {cells['axis'].n_unique()} | {min(agreements):.3f} |"
        )


def _write_table(file: Path, size: int) -> None:
    rng = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = np.array(
        ["".join(rng.choice(letters, rng.integers(2, 9))) for _ in range(VOCABULARY)], dtype=object
    )
    cumulative = np.cumsum(1 / np.arange(1, VOCABULARY + 1))  # Zipf's law
    with file.open("w") as lines:
        for row in range(size):
            count, steps = rng.integers(WORDS - 60, WORDS + 41), int(rng.integers(4))
            text = list(words[cumulative.searchsorted(rng.random(count) * cumulative[-1])])
            for step in (each for n, each in enumerate(STEPS) if steps & 2**n):
                text.insert(rng.integers(count // 3, count), step)
            fields = {
                "prompt": f"Problem {row // EACH}",
                "response": " ".join(text),
                "steps": steps,
            }
            print(json.dumps(fields), file=lines)


def _discover(folder: str) -> tuple[float, int]:
    start = time.monotonic()
    command = [sys.executable, "-m", "unbraid", "discover", "table.jsonl", "--out", "out", "-c2"]
    subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)
    return time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1000


def null(tables: list[Path]) -> Iterator[str]:
    """Count the searches that find an axis in real responses whose words have been shuffled."""
    published = [ROOT / f"results/published/null/{name}.parquet" for name in ("python", "writing")]
    for table in [*published, *tables]:
        rows = [
            (each.prompt.text, re.findall(r"\w+|\S", each.text))
            for each in ResponseTable(table, None, None, []).responses()
        ]
        name = table.stem
        counts = [
            sum(_finds_any(rows, within, seed) for seed in range(TRIES)) for within in (True, False)
        ]
        yield f"| {name} | {counts[0]} of {TRIES} | {counts[1]} of {TRIES} |"


def _finds_any(rows: list[tuple[str, list[str]]], within_prompts: bool, seed: int) -> bool:
    pools: dict[str, list[str]] = {}
    for prompt, words in rows:
        pools.setdefault(prompt * within_prompts, []).extend(words)
    for pool in pools.values():
        random.Random(seed).shuffle(pool)
    frame = pl.DataFrame(
        {"sample_id": str(n), "prompt_id": stable_id(prompt), "prompt": prompt}
        | {"response": " ".join(pools[prompt * within_prompts].pop() for _ in words)}
        for n, (prompt, words) in enumerate(rows)
    )
    return bool(find_axes(SearchContext(frame, seed), CONFIG["discover"])[0])
