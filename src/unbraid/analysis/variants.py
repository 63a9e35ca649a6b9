"""How a run's variants are labelled, averaged and ranked."""

from collections.abc import Sequence

import polars as pl

USES_LABELS = " (uses labels)"
# A variant whose KL is below this many nats has collapsed: its z carries nothing.
COLLAPSED_KL = 0.05
# On the benchmark, a transfer below this flags every family with a consistency under 0.75.
MIN_TRANSFER = 0.8


def marked(frame: pl.DataFrame, supervised: Sequence[str]) -> pl.DataFrame:
    """Add a warning to the names of the variants that were trained on the true labels."""
    name = pl.col("variant")
    return frame.with_columns(
        variant=pl.when(name.is_in(supervised)).then(name + USES_LABELS).otherwise(name)
    )


def best_variant(metrics: pl.DataFrame) -> str:
    """Name the variant with the most consistency above chance or, unlabelled, loss explained."""
    trained = metric_means(metrics).filter(pl.col("variant") != "base")
    is_fair = ~pl.col("variant").str.ends_with(USES_LABELS)
    labelled = "consistency" in trained
    merit = pl.col("consistency") - pl.col("consistency_chance") if labelled else "loss_explained"
    is_used = (pl.col("kl") >= COLLAPSED_KL).fill_null(True)  # a guide has no kl
    return str(trained.sort(is_fair, is_used, merit, "variant")["variant"][-1])


def metric_means(metrics: pl.DataFrame) -> pl.DataFrame:
    """Average over groups and seeds, giving a row per variant and a column per metric."""
    overall = metrics.filter(group="all")
    return overall.pivot("metric", index="variant", values="value", aggregate_function="mean")
