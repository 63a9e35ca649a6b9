"""The readers of axes that a user defines by a function, or by a column of the table."""

import json
import logging
import signal
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from unbraid.axes.features import Array
from unbraid.axes.readers.base import Batch, Reader
from unbraid.axes.readers.linear import Head, probabilities_by
from unbraid.axes.stored_types import NOT_STORED
from unbraid.errors import UserError, first_line
from unbraid.reading.columns import lookup

logger = logging.getLogger(__name__)
Function = Callable[[str, str], Any]
MOST_SECONDS = 30.0  # for one call of a function, which may have to ask a server


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelReader(Reader):
    """Gives each response the value whose label it has, or none if its label is missing or new."""

    name: str  # of the axis
    labels: Sequence[str] = ()
    # The labels of the table that it was fitted on, by sample_id: a function runs once on each.
    known: dict[str, str | None] = field(default_factory=dict, metadata=NOT_STORED)

    @abstractmethod
    def cells(self, rows: pl.DataFrame) -> list[Any]:
        """Return what the user's function or column says of each response."""

    def labels_of(self, rows: pl.DataFrame) -> list[str | None]:
        ids = rows.get_column("sample_id", default=pl.Series([None]))
        if all(each in self.known for each in ids):
            return [self.known[each] for each in ids]
        return list(map(_as_label, self.cells(rows)))

    def read(self, batch: Batch) -> Array:
        labels = self.labels_of(batch.rows)
        if new := set(labels) - {None, *self.labels}:
            message = "The axis %r has no value %r, so such responses get none."
            logger.warning(message, self.name, min(map(str, new)))
        return np.array([[label == each for each in self.labels] for label in labels], dtype=float)


@dataclass(frozen=True, eq=False, kw_only=True)
class FunctionReader(LabelReader):
    """Reads by a user's function, which is not stored: opening a folder must never run code."""

    function: Function | None = field(default=None, metadata=NOT_STORED)

    def cells(self, rows: pl.DataFrame) -> list[Any]:
        if self.function is None:
            raise UserError(
                f"The axis {self.name!r} is a function, and saved axes hold no code. Give it "
                f"again: --define {self.name}=FILE.py:FUNCTION, or in Python with define=."
            )
        results = []
        for row in rows.iter_rows(named=True):
            response = row.get("whole") or row["response"]
            try:
                with time_limit(MOST_SECONDS):
                    results.append(self.function(row["prompt"], response))
            except OutOfTime:
                raise UserError(
                    f"The function of the axis {self.name!r} was stopped after {MOST_SECONDS:g} "
                    f"seconds on {response[:80]!r}. Make it return sooner, and load any model when "
                    "its file is imported. Or put its results in a column, and give column:NAME."
                ) from None
            except Exception as error:
                raise UserError(
                    f"The function of the axis {self.name!r} failed on {response[:80]!r} "
                    f"({type(error).__name__}: {first_line(error)}). It must take any "
                    "(prompt, response)."
                ) from error
        return results


@dataclass(frozen=True, eq=False, kw_only=True)
class ColumnReader(LabelReader):
    """Reads a column. For a newly generated response, a classifier stands in for the column."""

    column: str
    keys: Sequence[int] = ()  # the n-grams that the classifier sees
    head: Head = ()

    def cells(self, rows: pl.DataFrame) -> list[Any]:
        return [lookup(json.loads(each or "{}"), self.column) for each in rows["columns"]]

    def read(self, batch: Batch) -> Array:
        if "columns" in batch.rows.columns or "whole" in batch.rows.columns:
            return super().read(batch)
        if not self.head:
            raise UserError(f"Too few responses have a {self.column!r} to learn it from. Add some.")
        return probabilities_by(self.head, batch.features.presence(np.array(self.keys)))


def _as_label(cell: Any) -> str | None:
    """Normalise a cell: True, 1, 1.0 and "true" all become "1", from CSV or from a data frame."""
    if isinstance(cell, list | tuple | set | frozenset):
        return " + ".join(sorted(map(str, cell))) or "none"
    text = str(cell).strip()
    if cell is None or text.lower() in ("", "nan"):
        return None
    return {"true": "1", "false": "0"}.get(text.lower(), text.removesuffix(".0"))


class OutOfTime(BaseException):
    """The limit has passed. A function that retries after any `Exception` does not catch this."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise `OutOfTime` in the block once it has taken this long.

    The limit needs the process's alarm. So there is none on Windows, outside the main thread, or
    while the caller has set an alarm of its own.
    """
    if (
        not hasattr(signal, "setitimer")
        or threading.current_thread() is not threading.main_thread()
        or signal.getitimer(signal.ITIMER_REAL)[0]
    ):
        yield
        return

    def stop(*_: object) -> None:
        raise OutOfTime

    before = signal.signal(signal.SIGALRM, stop)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before or signal.SIG_DFL)
