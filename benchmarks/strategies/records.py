"""Keep the scores in CSV files, and choose one variant of each method.

`scores.csv` has each label's phi under each seed. The other two are made from it: `variants.csv`
has the mean over labels, with its range over seeds, and `summary.csv` the chosen variants' rows.
"""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

SEEDS = (0, 1, 2)
SEED_COLUMNS = [f"seed_{seed}" for seed in SEEDS]
SCHEMA = dict.fromkeys(["method", "variant", "table", "label"], pl.String) | dict.fromkeys(
    SEED_COLUMNS, pl.Float64
)
# For each variant and label, the phi under each seed.
Scores = dict[tuple[str, str], list[float]]


def record(folder: Path, method: str, table: str, scores: Scores, tuned_on: Sequence[str]) -> None:
    """Add or replace one method's rows for one table, and leave all other scores as they are."""
    rows = [
        {"method": method, "variant": variant, "table": table, "label": label}
        | {column: round(phi, 4) for column, phi in zip(SEED_COLUMNS, phis, strict=False)}
        for (variant, label), phis in scores.items()
    ]
    everything, file = pl.DataFrame(rows, schema=SCHEMA), folder / "scores.csv"
    if file.exists():
        others = pl.read_csv(file, schema=SCHEMA).remove(method=method, table=table)
        everything = pl.concat([others, everything]).sort("method", "table", maintain_order=True)
    variants = _over_labels(everything)
    folder.mkdir(parents=True, exist_ok=True)
    everything.write_csv(file, float_precision=4)
    variants.write_csv(folder / "variants.csv", float_precision=3)
    _chosen(variants, tuned_on).write_csv(folder / "summary.csv", float_precision=3)


def _over_labels(scores: pl.DataFrame) -> pl.DataFrame:
    keys = ["method", "variant", "table"]
    means = scores.group_by(keys, maintain_order=True).agg(pl.col(SEED_COLUMNS).mean())
    return means.select(
        *keys,
        phi=pl.mean_horizontal(SEED_COLUMNS),
        lowest=pl.min_horizontal(SEED_COLUMNS),
        highest=pl.max_horizontal(SEED_COLUMNS),
    )


def _chosen(variants: pl.DataFrame, tuned_on: Sequence[str]) -> pl.DataFrame:
    """Keep each method's variant with the best mean on `tuned_on`, or else its first variant."""
    mean_phi = pl.col("phi").filter(pl.col("table").is_in(tuned_on)).mean()
    means = variants.group_by("method", "variant", maintain_order=True).agg(mean_phi)
    best = means.sort("phi", descending=True, maintain_order=True).unique("method", keep="first")
    return variants.join(best, on=["method", "variant"], how="semi", maintain_order="left")
