"""Whether a strategy's advantage foretells its later change in share, better than its trend does.

Both forecasts are made from two windows of steps, for a change that starts in the next. So neither
shares any noise with what it foretells. Each has one slope, which is fitted on the other runs.
The forecast from advantages is share * (1 - share) * advantage, as selection would have it.
"""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

import unbraid

from . import flawed_reward

AHEAD = (1, 4)  # windows, of the 20 in a run
TRAIT = ["within", "axis", "axis_value"]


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
    strategies = found.axes.filter(pl.col("explained_by").is_null())["axis"].to_list()
    trends = found.comparison.trends.filter(pl.col("axis").is_in(strategies), by="step")
    wide = trends.filter(pl.col("metric").is_in(["share", "advantage"])).pivot(
        "metric", index=[*TRAIT, "first"], values="value"
    )
    share = pl.col("share")
    pull = (share * (1 - share) * pl.col("advantage")).fill_null(0)
    return (
        wide.sort(pl.col("first").cast(int))
        .select(
            "within",
            advantage=(pull + pull.shift()).over(TRAIT),
            trend=share.diff().over(TRAIT),
            later=share.diff(ahead).shift(-1 - ahead).over(TRAIT),
        )
        .drop_nulls()
    )


def _r2(rows: pl.DataFrame, forecast: str) -> float:
    """Against the forecast that nothing changes."""
    x, y = pl.col(forecast), pl.col("later")

    def of_other_runs(values: pl.Expr) -> pl.Expr:
        return values.sum() - values.sum().over("within")

    slope = of_other_runs(x * y) / of_other_runs(x * x)
    return rows.select(1 - ((y - slope * x) ** 2).sum() / (y**2).sum()).item()
