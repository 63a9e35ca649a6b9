"""Finds the rows of a step that was logged more than once, as after a run was resumed."""

import polars as pl

LEAST_SHARE = 0.9  # of a level's oversized cells are whole copies, or the level was not relogged


def is_a_repeat(rows: pl.DataFrame, levels: list[str]) -> pl.Series:
    """Flags the later copies among `rows`, which have `prompt_id`, a `text_hash` and `levels`.

    A model may well give one response twice. So a level counts as relogged only if its prompts
    have several times the usual number of responses, and every one of those has its copies.
    """
    cell = ["prompt_id", *levels]
    sizes = rows.group_by(cell).len("size")
    usual = sizes.group_by(levels).agg(pl.median("size"))["size"].quantile(0.1, "lower")
    own = rows.with_columns(
        size=pl.len().over(cell),
        alike=pl.len().over(*cell, "text_hash"),
        place=pl.int_range(pl.len()).over(*cell, "text_hash"),
    )
    times = (pl.col("size") / usual).round().cast(pl.Int64)
    # The most copies into which the cell divides, with a usual number of responses in each.
    divides = [
        pl.when((times >= n) & (pl.col("alike") % n == 0).all().over(cell)).then(n)
        for n in (4, 3, 2)
    ]
    own = own.with_columns(copies=pl.coalesce(*divides, 1), is_oversized=times > 1)
    is_relogged = (pl.col("copies") > 1).filter("is_oversized").mean().over(levels) >= LEAST_SHARE
    is_later = pl.col("place") >= pl.col("alike") // pl.col("copies")
    return own.select((is_relogged & is_later).fill_null(False)).to_series()
