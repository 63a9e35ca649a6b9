"""The report's tables of metrics."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from unbraid.storage.frames import variants_in

LABELLED_COLUMNS = [
    "consistency",
    "consistency_chance",
    "transfer",
    "alignment",
    "validity",
    "strategy_tv",
    "marginal_kl",
    "kl",
    "strategies_recovered",
]
UNLABELLED_COLUMNS = [
    "transfer",
    "transfer_chance",
    "kl",
    "loss_explained",
    "marginal_kl",
    "base_loss",
    "finished",
]
COUNTS = ("strategies_recovered", "strategies", "codes")


@dataclass(frozen=True)
class Cell:
    value: str = ""
    spread: str = ""


def table(metrics: pl.DataFrame, group: str, columns: Sequence[str]) -> dict[str, list[Cell]]:
    """For each variant, a cell for each metric: the mean over seeds, and its spread."""
    return {
        variant: [_cell(metrics.filter(variant=variant), group, name) for name in columns]
        for variant in variants_in(metrics)
    }


def _cell(metrics: pl.DataFrame, group: str, name: str) -> Cell:
    rows = metrics.filter(metric=name, group=group).drop_nulls("value")
    if rows.is_empty():
        return Cell()
    values = rows["value"].to_numpy()
    if name in COUNTS:
        # A count reads better as a total than as a mean over families.
        values = values * (metrics["group"].n_unique() - 1 if group == "all" else 1)
        if name != "strategies_recovered":
            return Cell(f"{values.mean():.3g}")
        return Cell(f"{values.mean():.3g}", f"of {_cell(metrics, group, 'strategies').value}")
    low, high = (values.min(), values.max()) if len(rows) > 1 else rows.select("low", "high").row(0)
    return Cell(f"{values.mean():z.3f}", f"{low:z.2f} to {high:z.2f}")
