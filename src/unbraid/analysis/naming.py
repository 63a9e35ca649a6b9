"""Variants that start from the true labels say so wherever they are shown."""

from collections.abc import Sequence

import polars as pl

USES_LABELS = " (uses labels)"


def marked(frame: pl.DataFrame, supervised: Sequence[str]) -> pl.DataFrame:
    name = pl.col("variant")
    return frame.with_columns(
        variant=pl.when(name.is_in(supervised)).then(name + USES_LABELS).otherwise(name)
    )
