"""The time and memory of `discover --by step --scores` on a million rollouts, on one core.

Its page is then opened in each browser, which needs what `make test-browser` does.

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
FILTERS = ["#axis/0", *(f"#finding/{n}" for n in (1, 2, 3))] + [
    f"#axis/0?about=0.1&has=yes&axis.{n}=0&from.step={50 * n}{more}"
    for n in range(1, 5)
    for more in ("", "&is.reward=1", "&show=pairs", "&text=answer")
]
TIME_A_FILTER = """
const [address, done] = arguments, start = performance.now();
const drawn = () => requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
addEventListener("hashchange", drawn, { once: true });
location.hash = address;
"""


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


def times_in_browsers(page: Path) -> dict[str, float]:
    """Time opening the page, and each of some filters until its result has been drawn."""
    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    from browser.driving import PROGRAMS, Tab, started

    times = {}
    for name in PROGRAMS:
        with started(name, page.parent) as driver:
            tab = Tab(driver, page.parent).open(page)
            times[f"{name}_opening_ms"] = tab.run("return performance.now()")
            own = [driver.execute_async_script(TIME_A_FILTER, each) for each in FILTERS]
            times |= {f"{name}_median_ms": np.median(own), f"{name}_slowest_ms": max(own)}
    return times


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
            "page_megabytes": (page := Path(name, "found/report.html")).stat().st_size / 1e6,
            **times_in_browsers(page.absolute()),
        }
