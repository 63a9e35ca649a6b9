"""Set `transfer`, which needs no labels, beside the labelled `consistency` of finished runs.

    python experiments/transfer.py results/published/repair/transfer.csv results/published/full

Each folder needs `generations.parquet`, packed or not, and `metrics.csv`.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from unbraid.analysis.estimates import Bootstrap
from unbraid.analysis.transfer import transfer_metrics
from unbraid.analysis.variants import MIN_TRANSFER
from unbraid.storage.tables import Row

KEYS = ["variant", "seed", "group"]
# The measure's features, penalty and threshold were chosen on the first seed of these, in `full`.
USED_IN_DESIGN = [
    "warm_start",
    "elbo",
    "beta_elbo",
    "global_scale",
    "global_token",
    "token_inverse",
    "hard_em",
]
FAILING, SOUND = 0.75, 0.9  # labelled consistencies


def measured(run: Path) -> Iterator[Row]:
    """Yield a row for each variant, seed and family."""
    labelled = pl.read_csv(run / "metrics.csv").filter(metric="consistency")
    for rows in pl.read_parquet(run / "generations.parquet").partition_by(KEYS):
        names = rows.select(KEYS).row(0, named=True)
        if metrics := transfer_metrics(rows, Bootstrap(rows["prompt_id"], 1, 0)):
            is_first = run.name == "full" and names["seed"] == 0
            yield {
                "run": run.name,
                **names,
                "used_in_design": is_first and names["variant"] in USED_IN_DESIGN,
                "consistency": labelled.filter(**names)["value"].item(),
                **{name: estimate.to_row()["value"] for name, estimate in metrics.items()},
            }


def summary(table: pl.DataFrame) -> pl.DataFrame:
    """Give the correlation, and how many failing and sound families are marked."""
    is_marked, labelled = pl.col("transfer") < MIN_TRANSFER, pl.col("consistency")
    return table.group_by("used_in_design").agg(
        pl.len(),
        correlation=pl.corr("consistency", "transfer"),
        failing=(labelled < FAILING).sum(),
        failing_marked=((labelled < FAILING) & is_marked).sum(),
        sound=(labelled >= SOUND).sum(),
        sound_marked=((labelled >= SOUND) & is_marked).sum(),
    )


if __name__ == "__main__":
    out, *runs = map(Path, sys.argv[1:])
    table = pl.DataFrame([row for run in runs for row in measured(run)]).sort("run", *KEYS)
    table.write_csv(out, float_precision=3)
    print(summary(table))
