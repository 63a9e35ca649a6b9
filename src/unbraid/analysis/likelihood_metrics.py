"""Metrics that need no labels, for one model on one group. All are in nats a response."""

import polars as pl

from unbraid.analysis.estimates import Bootstrap, BootstrapEstimate


def likelihood_metrics(
    inferences: pl.DataFrame, bootstrap: Bootstrap
) -> dict[str, BootstrapEstimate]:
    """`inferences` has a row for each held-out base sample, with its `log_base`."""
    values = {
        "kl": inferences["kl"],
        "marginal_kl": inferences["log_base"] - inferences["log_marginal"],
        "loss_explained": inferences["log_generator"] - inferences["log_base"],
    }
    return {
        name: bootstrap.mean(column.to_list(), inferences["prompt_id"])
        for name, column in values.items()
    }
