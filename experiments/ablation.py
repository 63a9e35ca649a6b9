"""Around the ablation's two runs: `traces` before them, and `figure` after."""

import json
import random
import sys
from pathlib import Path

import polars as pl

from unbraid.research.benchmark.traces import label, trace_distribution

RESULTS = Path("results")
CHANGES = {
    "": "none",
    "long": "four times the steps",
    "wide": "64 dimensions, linear",
    "extra_position": "an extra position",
    "adamw": "AdamW",
    "traces": "clean traces",
    "slow": "half the rate",
    "shares": "weights sum to 1",
    "entropy": "entropy weights",
    "half_uniform": "half uniform weights",
    "trust": "base targets where sure",
    "mixture": "mixture router",
    "gates": "adapter gates",
}


def strategies(prompt: str, response: str) -> list[str]:
    return label(prompt, response)


def traces() -> None:
    """One for each of the first run's samples."""
    rng = random.Random(0)
    samples = pl.read_parquet(RESULTS / "ablation/samples.parquet")
    with (RESULTS / "traces.jsonl").open("w") as file:
        for row in samples.select("prompt", "group").to_dicts():
            response = rng.choice(list(trace_distribution(row["prompt"], {})))
            print(json.dumps(row | {"response": response}), file=file)


def figure() -> None:
    from unbraid.report.figures.style import legend_below, looks, panels

    table = _over_seeds()
    table.write_csv(RESULTS / "ablation/ablation.csv", float_precision=4)
    drawn, axes = panels(1, 2, (3.2, 3.4), sharey=True)
    objectives = ["global_scale", "global_token"]
    for panel, metric in zip(axes[0], ["consistency", "validity"], strict=True):
        of = {row["variant"]: row for row in table.filter(metric=metric).to_dicts()}
        for objective, offset in zip(objectives, (-0.15, 0.15), strict=True):
            look = looks(objectives)[objective] | {"linestyle": "none", "label": objective}
            for place, change in enumerate(CHANGES):
                if row := of.get(f"{objective}.{change}".rstrip(".")):
                    error = [[row["value"] - row["low"]], [row["high"] - row["value"]]]
                    panel.errorbar(row["value"], place + offset, xerr=error, markersize=4, **look)
        panel.axvline(of["base"]["value"], color="#707070", linestyle=":", label="the base model")
        panel.set_yticks(range(len(CHANGES)), CHANGES.values())
        panel.set(title=metric.capitalize(), ylim=(len(CHANGES) - 0.5, -0.5))
    legend_below(drawn)
    drawn.savefig(RESULTS / "ablation/ablation.png", dpi=160)


def _over_seeds() -> pl.DataFrame:
    """Means. An interval reaches from the lowest of the seeds' own to the highest."""
    samples, traces = (
        pl.read_parquet(RESULTS / f"{e}/metrics.parquet") for e in ("ablation", "ablation_traces")
    )
    rows = pl.concat([samples, traces.filter(pl.col("variant") != "base")]).filter(group="all")
    return rows.group_by("variant", "metric", maintain_order=True).agg(
        pl.mean("value"), pl.min("low"), pl.max("high"), seeds=pl.len()
    )


if __name__ == "__main__":
    {"traces": traces, "figure": figure}[sys.argv[1]]()
