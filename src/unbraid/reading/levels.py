"""The levels of a column that responses are compared by, such as models, checkpoints or steps."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unbraid.errors import UserError
from unbraid.reading.columns import dotted_names, folded, lookup
from unbraid.reading.level_order import Label, are_no_plain_numbers, order_of
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row

MOST_UNORDERED, MOST_ORDERED = 50, 100_000
BLOCKS = 8  # ordered levels are cut into so many, and each run of blocks is set against the rest
EDGES = (16, 32, 64)  # and so are these fractions at either end, where a run changes fastest
IN_THOUSANDS = re.compile(r"0|[1-9]\d{0,2}(?:[,.'\s]\d{3})*")
OTHERS = "the others"
IN_DOUBT = "Write dates as 2026-01-31 and versions as v1.10, or give a column of numbers."


class Sides(NamedTuple):
    """Two sets of levels to compare, each as a flag for every level."""

    before: NDArray[np.bool_]
    after: NDArray[np.bool_]


@dataclass(frozen=True)
class Levels:
    column: str
    labels: list[Label]  # in their order if they have one, and else in that of the table
    is_ordered: bool
    of_response: NDArray[np.int32]  # a place among the labels, or -1 where the cell is empty
    is_time: bool = False  # later levels come of earlier ones, as steps of training do
    is_in_doubt: bool = False  # they have no order here, since they could have several

    def windows(self, most: int, present: NDArray[Any] | None = None) -> list[NDArray[Any]]:
        """The levels, or the `present` ones, in runs. Levels without an order each stand alone."""
        places = np.arange(len(self.labels)) if present is None else present
        count = min(most, len(places)) if self.is_ordered else len(places)
        return np.split(places, np.arange(1, count) * len(places) // count)

    def called(self, places: NDArray[Any], present: NDArray[Any]) -> str:
        """Some of the `present` levels in words, as one name, a range or "the others"."""
        first, last = self.called_one(places[0]), self.labels[places[-1]]
        if len(places) == 1:
            return first
        is_a_run = ((present >= places[0]) & (present <= places[-1])).sum() == len(places)
        dash = " \N{EN DASH} " if isinstance(last, str) else "\N{EN DASH}"
        return f"{first}{dash}{last}" if self.is_ordered and is_a_run else OTHERS

    def called_one(self, place: int) -> str:
        label = self.labels[place]
        speaks_for_itself = isinstance(label, str) and label.lower() not in ("true", "false")
        return str(label) if speaks_for_itself else f"{self.column} {label}"

    def contrasts(self, present: NDArray[Any]) -> list[Sides]:
        """The comparisons to make among the `present` levels, which are sorted.

        Without an order, each level is set against the others. With one, so is each window. The
        first comparison is then the plainest: the start against the end.
        """
        count = len(present)

        def sides(after: NDArray[Any], before: NDArray[Any] | None = None) -> Sides:
            before = np.setdiff1d(present, after) if before is None else before
            return Sides(*(np.isin(np.arange(len(self.labels)), e) for e in (before, after)))

        if count < 3:
            return [sides(present[1:])] * (count == 2)
        if not self.is_ordered:
            return [sides(present[n : n + 1]) for n in range(count)]
        blocks = self.windows(BLOCKS, present)
        starts = np.cumsum([len(block) for block in blocks[:-1]]).tolist()
        cuts = {*starts, *(cut for e in EDGES for cut in (count // e, count - count // e))}
        return [
            sides(blocks[-1], blocks[0]),
            *(sides(present[cut:]) for cut in sorted(cuts - {0, count})),
            *(sides(present[start:end]) for start in starts for end in starts if start < end),
        ]

    def plain_contrasts(self, present: NDArray[Any]) -> list[Sides]:
        """The start against the end or, without an order, each level against the others."""
        return self.contrasts(present)[: 1 if self.is_ordered else None]

    def late_contrasts(self, present: NDArray[Any]) -> list[Sides]:
        """The few in which a steady or a quickening rise shows first: the end against the start."""
        if not self.is_ordered or len(present) < 4:
            return []
        places, count = np.arange(len(self.labels)), len(present)
        start = np.isin(places, present[: count // 2])
        return [Sides(start, np.isin(places, present[-(count // n) :])) for n in (2, 4)]


class Series(NamedTuple):
    """One comparison: by these levels, among all responses or those at one level of another."""

    levels: Levels
    outer: Levels | None = None
    place: int = 0  # among the labels of `outer`

    @property
    def within(self) -> str | None:
        return str(self.outer.labels[self.place]) if self.outer else None

    def of_response(self, rows: NDArray[Any]) -> NDArray[Any]:
        """The level of each of these rows of the table, or -1 if it takes no part."""
        own = self.levels.of_response[rows]
        return np.where(self.outer.of_response[rows] == self.place, own, -1) if self.outer else own


def series_of(columns: Sequence[Levels]) -> list[Series]:
    """With runs and steps: the runs against each other, and then the steps within each run."""
    outer, *inner = columns
    return [Series(outer), *(Series(e, outer, n) for e in inner for n in range(len(outer.labels)))]


def columns_named(by: Sequence[str]) -> list[str]:
    """The one or two columns that the user gave, perhaps as one text with a comma between."""
    names = list(dict.fromkeys(name.strip() for each in by for name in each.split(",")))
    if len(names) > 2:
        raise UserError(f"--by takes one column, or two such as run and step; got {names}.")
    return names


def _check_has_columns(rows: Iterable[Row], by: Sequence[str]) -> None:
    """Refuses a table that lacks one of the columns. It reads only until it has seen them all."""
    missing, seen = columns_named(by), dict[str, None]()
    for row in rows:
        if not (missing := [name for name in missing if _label(lookup(row, name)) is None]):
            return
        seen |= dict.fromkeys(dotted_names(row))
    if folded(missing[0]) == "group":
        raise UserError(
            "The column `group` gives each kind of prompt its own axes, so it cannot be compared "
            "by. Give it another name."
        )
    others = [name for name in seen if name != missing[0]]
    remedy = f"Choose from {others}." if others else "Add one that has the model or the step."
    raise UserError(f"--by: no row has a value under {missing[0]!r}. {remedy}")


def read_levels(responses: Table, by: Sequence[str]) -> list[Levels]:
    """The levels of each column of a stored table of responses."""
    if by and responses.content != "responses":
        raise UserError("These responses were sampled here, and have no column to compare by.")

    def rows() -> Iterator[tuple[Row, int, int]]:
        for part in responses.frames(["columns", "place", "row_size"]):
            yield from ((json.loads(e or "{}"), place, size) for e, place, size in part.iter_rows())

    return levels_in(rows, by)


def levels_in(
    rows: Callable[[], Iterable[tuple[Row, int, int]]], by: Sequence[str]
) -> list[Levels]:
    """The levels of each column. Of two, the runs come before the steps, and have no order.

    Each call of `rows` gives every response's other columns, its place in its row, and that
    row's size.
    """
    if not by:
        return []
    _check_has_columns((row for row, _, _ in rows()), by)
    cells: dict[str, list[Label | None]] = {name: [] for name in columns_named(by)}
    for row, place, size in rows():
        for name, own in cells.items():
            cell = lookup(row, name)
            own.append(
                _label(cell[place] if isinstance(cell, list) and len(cell) == size else cell)
            )
    columns = sorted(map(_levels, cells, cells.values()), key=lambda each: len(each.labels))
    if len(columns) == 2:
        columns.sort(key=lambda each: (each.is_ordered, each.is_time))
        columns[0] = replace(columns[0], is_ordered=False, is_time=False)
    for each in columns:
        _check_count(each)
    return columns


def _label(cell: Any) -> Label | None:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return cell if isinstance(cell, int) or math.isfinite(cell) else None
    text = "" if cell is None else str(cell).strip()
    return None if text.lower() in ("", "nan") else text


def _levels(column: str, cells: Sequence[Label | None]) -> Levels:
    distinct = [each for each in dict.fromkeys(cells) if each is not None]
    label_of: dict[Label, Label] = {each: str(each) for each in distinct}
    if not are_no_plain_numbers(column, list(map(str, distinct))):
        label_of = _as_numbers(distinct) or label_of
    labels, is_ordered, *facts = order_of(column, list(dict.fromkeys(label_of.values())))
    place = {label: n for n, label in enumerate(labels)}
    places = [-1 if cell is None else place[label_of[cell]] for cell in cells]
    return Levels(column, labels, is_ordered, np.array(places, np.int32), *facts)


def _as_numbers(cells: Sequence[Label]) -> dict[Label, Label] | None:
    """Each cell's number, if all are numbers, as a CSV file's are only once they are read."""
    try:
        numbers = [float(each) for each in _plainly_written(cells)]
    except (ValueError, OverflowError):
        return None
    if not all(abs(each) < 2**53 for each in numbers):
        return None
    if all(each.is_integer() for each in numbers):
        return dict(zip(cells, map(int, numbers), strict=True))
    return dict(zip(cells, numbers, strict=True))


def _plainly_written(cells: Sequence[Label]) -> list[Label]:
    """Without the marks that a spreadsheet puts between thousands, and with decimal points."""
    texts = [each for each in cells if isinstance(each, str)]
    is_grouped = all(map(IN_THOUSANDS.fullmatch, texts))
    # Beside 500, 1.500 is a whole number. Among its like it may be either, in the same order.
    if is_grouped and not all(each.count(".") == 1 for each in texts):
        return [re.sub(r"\D", "", each) if isinstance(each, str) else each for each in cells]
    return [each.replace(",", ".") if isinstance(each, str) else each for each in cells]


def _check_count(levels: Levels) -> None:
    name, labels = levels.column, levels.labels
    if len(labels) < 2:
        raise UserError(
            f"--by: every response has {labels[0]!r} under {name!r}, so there is nothing to "
            "compare. Add another model's or step's responses, or leave out --by."
        )
    most = MOST_ORDERED if levels.is_ordered else MOST_UNORDERED
    if len(labels) > most:
        raise UserError(
            f"--by: {name!r} has {len(labels):,} different values, such as "
            f"{str(labels[0])[:40]!r}. A column may have {MOST_UNORDERED} names, or "
            f"{MOST_ORDERED:,} steps, which are numbers or texts like step_10. "
            + (IN_DOUBT if levels.is_in_doubt else "Give a coarser one.")
        )


def remarks_on(columns: Sequence[Levels]) -> list[str]:
    """A sentence for each column that some responses lack, or whose order is in doubt."""
    empty = {each.column: int((each.of_response < 0).sum()) for each in columns}
    return [
        f"Left out of the comparison: {count:,} responses with nothing under {name!r}."
        for name, count in empty.items()
        if count
    ] + [
        f"The levels of {each.column!r} can be ordered in several ways, and so are compared "
        f"without an order. {IN_DOUBT}"
        for each in columns
        if each.is_in_doubt
    ]
