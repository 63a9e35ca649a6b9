"""Whether a strategy's advantage foretells its later change in share, better than its trend does.

Both forecasts are made from two windows of steps, for a change that starts in the next. So neither
shares any noise with what it foretells. Each has one slope, which is fitted on the other runs.
The forecast from advantages is the mean, over groups of rollouts, of share * (1 - share) *
advantage within the group, as selection would have it.
"""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

import unbraid

from . import flawed_reward

WINDOWS, AHEAD = 20, (1, 4)  # windows in a run; windows that the later change spans


def measure(work: Path, tables: Path) -> Iterator[dict]:
    total = pl.sum_horizontal(flawed_reward.REWARDS)
    seeds = (
        flawed_reward.rollouts(work, seed).with_columns(run=seed, reward=total)
        for seed in flawed_reward.SEEDS
    )
    cases = {"flawed reward": pl.concat(seeds), "grpo_runs": tables / "grpo_runs.parquet"}
    for name, table in cases.items():
        found = unbraid.discover(table, by=["run", "step"], scores="reward")
        for ahead in AHEAD:
            rows = _cases(found, ahead)
            fits = {each: _r2(rows, each) for each in ("advantage", "trend")}
            yield {"table": name, "windows_ahead": ahead, "cases": len(rows)} | fits


def _cases(found: unbraid.Discovery, ahead: int) -> pl.DataFrame:
    keys = ["axis", "value"]
    strategies = found.axes.filter(pl.col("explained_by").is_null(), ~pl.col("is_absence"))
    rows = found.assignments.select("run", "step", "prompt_id", "reward", "axis", own="value")
    rows = rows.join(strategies.filter(pl.col("source") != "contrast")[keys], "axis")
    has, reward, step = pl.col("own") == pl.col("value"), pl.col("reward"), pl.col("step")
    share, pull, trait = pl.col("share"), pl.col("pull"), ["run", *keys]
    return (
        rows.group_by(*trait, "step", "prompt_id")
        .agg(share=has.mean(), pull=(has * (reward - reward.mean())).mean())
        .group_by(*trait, window=(step.rank("dense") - 1) * WINDOWS // step.n_unique())
        .agg(share.mean(), pull.mean())
        .sort("window")
        .select(
            "run",
            advantage=(pull + pull.shift()).over(trait),
            trend=share.diff().over(trait),
            later=share.diff(ahead).shift(-1 - ahead).over(trait),
        )
        .drop_nulls()
    )


def _r2(rows: pl.DataFrame, forecast: str) -> float:
    """Return the cross-validated R², relative to the forecast that nothing changes."""
    x, y = pl.col(forecast), pl.col("later")

    def of_other_runs(values: pl.Expr) -> pl.Expr:
        return values.sum() - values.sum().over("run")

    slope = of_other_runs(x * y) / of_other_runs(x * x)
    return rows.select(1 - ((y - slope * x) ** 2).sum() / (y**2).sum()).item()
