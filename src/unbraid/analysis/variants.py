"""Variants that start from the true labels say so wherever they are shown."""

from collections.abc import Sequence

import polars as pl

USES_LABELS = " (uses labels)"
# Below this many nats, z is said to carry nothing.
COLLAPSED_KL = 0.05
# On the benchmark, this marks every family whose labelled consistency is under 0.75.
MIN_TRANSFER = 0.8


def marked(frame: pl.DataFrame, supervised: Sequence[str]) -> pl.DataFrame:
    name = pl.col("variant")
    return frame.with_columns(
        variant=pl.when(name.is_in(supervised)).then(name + USES_LABELS).otherwise(name)
    )


def best_variant(metrics: pl.DataFrame) -> str:
    """Name the variant furthest above chance in consistency or, unlabelled, that explains most."""
    trained = metric_means(metrics).filter(pl.col("variant") != "base")
    is_fair = ~pl.col("variant").str.ends_with(USES_LABELS)
    labelled = "consistency" in trained
    merit = pl.col("consistency") - pl.col("consistency_chance") if labelled else "loss_explained"
    return str(trained.sort(is_fair, pl.col("kl") >= COLLAPSED_KL, merit, "variant")["variant"][-1])


def metric_means(metrics: pl.DataFrame) -> pl.DataFrame:
    """Average over groups and seeds, to a row for each variant and a column for each metric."""
    overall = metrics.filter(group="all")
    return overall.pivot("metric", index="variant", values="value", aggregate_function="mean")
