"""Run unbraid through its public calls, and turn its axes into marks."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import unbraid

from .labelled import Task
from .scorer import BUDGET


def variants(task: Task, seed: int, cache: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the marks of the default settings. A table that is refused gets none, and scores 0."""
    try:
        found = unbraid.discover(task.responses.with_row_index("row"), settings={"seed": seed})
    except unbraid.UserError as error:
        print(f"unbraid refused the table: {error}", file=sys.stderr)
        yield "default", np.zeros((task.items.height, 0), dtype=bool)
    else:
        yield "default", marks_of(task, found.assignments, found.spans)


def marks_of(task: Task, assignments: pl.DataFrame, spans: pl.DataFrame | None) -> np.ndarray:
    """Return a column for each value of the first axes that fit the budget.

    A sentence has a value if one of the value's spans overlaps it. Without spans, it has the
    values of its whole response.
    """
    items = task.items.with_row_index("item").cast({"row": pl.Int64})
    if task.is_by_sentence and spans is not None:
        if spans.is_empty():  # and so it may lack the column `row`
            return np.zeros((items.height, 0), dtype=bool)
        places = spans.select("axis", "value", "start", "end", pl.col("row").cast(pl.Int64))
        shown = items.select("item", "row", "start", "end").join(places, on="row", suffix="_span")
        shown = shown.filter(
            pl.col("start_span") < pl.col("end"), pl.col("end_span") > pl.col("start")
        )
    else:
        values = assignments.select("axis", "value", pl.col("row").cast(pl.Int64))
        shown = items.select("item", "row").join(values, on="row")
    shown = shown.filter(pl.col("axis").is_in(_affordable_axes(assignments)))
    columns = shown.group_by("axis", "value").agg("item").sort("axis", "value")["item"]
    marks = np.zeros((items.height, len(columns)), dtype=bool)
    for column, marked in enumerate(columns):
        marks[marked.to_numpy(), column] = True
    return marks


def _affordable_axes(assignments: pl.DataFrame) -> list[int]:
    """Return the first axes within the budget. One value of each is implied, and so is free."""
    sizes = assignments.group_by("axis").agg(pl.n_unique("value")).sort("axis")
    return sizes.filter((pl.col("value") - 1).cum_sum() <= BUDGET)["axis"].to_list()
