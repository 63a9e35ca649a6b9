"""Reads the levels of a column that responses are compared by, such as models or steps.

A wrong order would reverse a trend. So levels get an order only if every plausible reading of their
labels (as numbers, versions or dates) gives the same one.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unbraid.errors import UserError
from unbraid.reading.columns import dotted_names, folded, lookup
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row

MOST_UNORDERED, MOST_ORDERED = 50, 100_000
BLOCKS = 8  # ordered levels are cut into this many; each run of blocks is compared with the rest
EDGES = (16, 32, 64)  # the first and last 1/n of the levels too, where training changes fastest
IN_THOUSANDS = re.compile(r"0|[1-9]\d{0,2}(?:[,.'\s]\d{3})*")
OTHERS = "the others"
IN_DOUBT = "Write dates as 2026-01-31 and versions as v1.10, or give a column of numbers."

Label = str | int | float
SortKey = Callable[[str], Any]
DIGITS = re.compile(r"\d+")
DECIMAL = re.compile(r"(?:(?<![^_= ])-)?\d+(?:\.\d+)?(?:e[-+]?\d+(?![a-z\d]))?", re.IGNORECASE)
DAY = re.compile(r"(?<![\d.])(\d{1,4})([./_-])(\d{1,2})\2(\d{4}|\d{1,2})(?!\d)")
MONTH = re.compile(r"(?<![\d.])(0[1-9]|1[0-2])[./-]((?:19|20)\d\d)(?![\d.])")
DATE_FORMATS = ["%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%y", "%b %Y", "%B %Y"]
# Only a version is written as v2.1 or 2.1.3.
MARKED_VERSION = re.compile(r"(?<![a-z])v\d|\d\.\d+\.\d", re.IGNORECASE)
# Words in a column's name or labels, which show whether its numbers count time or only name.
TIME_WORDS = {"step", "epoch", "iter", "iteration", "checkpoint", "ckpt", "update", "episode"}
TIME_WORDS |= {"batch", "round", "stage", "token"}
TIME_WORDS |= {"date", "time", "timestamp", "day", "week", "month", "year"}
VERSION_WORDS = {"v", "version", "release"}
NAME_WORDS = {"run", "seed", "trial", "replica", "fold", "shard", "worker", "id", "model", "policy"}
NAME_WORDS |= {"agent", "arm", "variant", "experiment", "exp", "config", "job", "task"}


class Sides(NamedTuple):
    """Two sets of levels to compare, each as a mask over the levels."""

    before: NDArray[np.bool_]
    after: NDArray[np.bool_]


@dataclass(frozen=True)
class Levels:
    column: str
    labels: list[Label]  # sorted if they have an order, and else in the order of the table
    is_ordered: bool
    of_response: NDArray[np.int32]  # an index into `labels`, or -1 where the cell is empty
    is_time: bool = False  # later levels descend from earlier ones, as steps of training do
    is_in_doubt: bool = False  # the labels could be ordered in several ways, so they get no order

    def windows(self, most: int, present: NDArray[Any] | None = None) -> list[NDArray[Any]]:
        """Split the (`present`) levels into at most `most` runs. Unordered levels stand alone."""
        places = np.arange(len(self.labels)) if present is None else present
        count = min(most, len(places)) if self.is_ordered else len(places)
        return np.split(places, np.arange(1, count) * len(places) // count)

    def called(self, places: NDArray[Any], present: NDArray[Any]) -> str:
        """Describe some of the `present` levels, as one name, a range or "the others"."""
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
        """Return the comparisons to make among the `present` levels, which are sorted.

        Without an order, each level is compared with the others. With an order, the first
        comparison is the start against the end, and each window against the rest follows.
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
        """Return the start against the end or, without an order, each level against the rest."""
        return self.contrasts(present)[: 1 if self.is_ordered else None]

    def late_contrasts(self, present: NDArray[Any]) -> list[Sides]:
        """Return the last half and the last quarter against the first half, for a late rise."""
        if not self.is_ordered or len(present) < 4:
            return []
        places, count = np.arange(len(self.labels)), len(present)
        start = np.isin(places, present[: count // 2])
        return [Sides(start, np.isin(places, present[-(count // n) :])) for n in (2, 4)]


class Series(NamedTuple):
    """One comparison by `levels`: among all responses, or those at one level of `outer`."""

    levels: Levels
    outer: Levels | None = None
    place: int = 0  # an index into the labels of `outer`

    @property
    def within(self) -> str | None:
        return str(self.outer.labels[self.place]) if self.outer else None

    def of_response(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Return the level of each of these rows of the table, or -1 if it takes no part."""
        own = self.levels.of_response[rows]
        return np.where(self.outer.of_response[rows] == self.place, own, -1) if self.outer else own


def series_of(columns: Sequence[Levels]) -> list[Series]:
    """Return the comparisons: runs against each other, and then the steps within each run."""
    outer, *inner = columns
    return [Series(outer), *(Series(e, outer, n) for e in inner for n in range(len(outer.labels)))]


def columns_named(by: Sequence[str]) -> list[str]:
    """Return the one or two columns that the user gave, perhaps as one text with a comma."""
    names = list(dict.fromkeys(name.strip() for each in by for name in each.split(",")))
    if len(names) > 2:
        raise UserError(f"--by takes one column, or two such as run and step; got {names}.")
    return names


def _check_has_columns(rows: Iterable[Row], by: Sequence[str]) -> None:
    """Refuse a table that lacks one of the columns. Reading stops once all have been seen."""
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
    """Return the levels of each `by` column of a stored table of responses."""
    if by and responses.content != "responses":
        raise UserError("These responses were sampled here, and have no column to compare by.")

    def rows() -> Iterator[tuple[Row, int, int]]:
        for part in responses.frames(["columns", "place", "row_size"]):
            yield from ((json.loads(e or "{}"), place, size) for e, place, size in part.iter_rows())

    return levels_in(rows, by)


def levels_in(
    rows: Callable[[], Iterable[tuple[Row, int, int]]], by: Sequence[str]
) -> list[Levels]:
    """Return the levels of each column. Of two, the runs come first, and have no order.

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
            has_one_each = isinstance(cell, list) and len(cell) == size
            own.append(_label(cell[place] if has_one_each else cell))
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
    if not _may_be_versions_or_dates(column, list(map(str, distinct))):
        label_of = _as_numbers(distinct) or label_of
    labels = list(dict.fromkeys(label_of.values()))
    levels = _in_order(Levels(column, labels, False, np.zeros(0, np.int32)))
    place = {label: n for n, label in enumerate(levels.labels)}
    places = [-1 if cell is None else place[label_of[cell]] for cell in cells]
    return replace(levels, of_response=np.array(places, np.int32))


def _as_numbers(cells: Sequence[Label]) -> dict[Label, Label] | None:
    """Return each cell's number, or None unless all are numbers. CSV stores numbers as text."""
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
    """Remove a spreadsheet's thousands separators, and turn decimal commas into points."""
    texts = [each for each in cells if isinstance(each, str)]
    is_grouped = all(map(IN_THOUSANDS.fullmatch, texts))
    # Beside 500, 1.500 is a whole number. If all have one point, both readings sort alike.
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
    """Return a sentence for each column that some responses lack, or whose order is in doubt."""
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


def _in_order(unordered: Levels) -> Levels:
    """Sort the labels, which are all numbers or all texts, if they have exactly one order."""
    labels, words = unordered.labels, _words_in(f"{unordered.column} {unordered.labels[0]}")
    is_time = bool(words & (TIME_WORDS | VERSION_WORDS))
    texts = [each for each in labels if isinstance(each, str)]
    for form in DATE_FORMATS if texts else ():
        with suppress(ValueError):
            days = sorted(texts, key=lambda each: datetime.strptime(each, form))
            return replace(unordered, labels=list(days), is_ordered=True, is_time=True)
    dates = list(_date_keys(texts)) if texts else []
    if len(set(map(_without_numbers, texts))) > 1:
        return unordered
    is_a_flag = set(labels) == {0, 1}
    if not (is_time or dates) and (is_a_flag or words & NAME_WORDS):
        return unordered
    if not texts:
        return replace(unordered, labels=sorted(labels), is_ordered=True, is_time=is_time)
    orders = [sorted(texts, key=each) for each in dates or _number_keys(texts, words)]
    if not orders or any(each != orders[0] for each in orders):
        return replace(unordered, is_in_doubt=True)
    return replace(unordered, labels=[*orders[0]], is_ordered=True, is_time=is_time or bool(dates))


def _may_be_versions_or_dates(column: str, texts: Sequence[str]) -> bool:
    """Whether texts that look like decimals may be versions, or dates such as 01.2026."""
    if not all(re.fullmatch(r"\d+\.\d+", each) for each in texts):
        return False
    decimals = [each.partition(".")[2] for each in texts]
    has_a_ten = any(re.fullmatch(r"[1-9]\d*0", e) for e in decimals) and 1 in map(len, decimals)
    are_dates = any(re.match(r"0\d", each) for each in texts) or all(map(MONTH.match, texts))
    return has_a_ten or are_dates or bool(_words_in(column) & VERSION_WORDS)


def _without_numbers(text: str) -> str:
    return re.sub(r"0(?:\.0)*(?:\s?[AaPp][Mm]\b)?", "0", DECIMAL.sub("0", text))


def _words_in(text: str) -> set[str]:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)
    return {each.lower().removesuffix("s") for each in words}


def _date_keys(texts: Sequence[str]) -> Iterator[SortKey]:
    """Yield a sort key for each date format that all the texts fit."""
    with suppress(ValueError, TypeError):  # mixing times with and without a zone is a TypeError
        if all(re.match(r"\d{4}-", each) for each in texts):
            sorted(map(datetime.fromisoformat, texts))
            yield datetime.fromisoformat
            return
    if all(map(DAY.search, texts)):
        _, mark, _, _ = DAY.findall(texts[0])[0]
        fields = [re.split(r"\D", found[0]) for each in texts if (found := DAY.search(each))]
        has_years = all(4 in map(len, each) for each in fields)
        if mark == "." and not has_years and any(1 in map(len, each) for each in fields):
            return  # 1.9.12 is a version
        # Nobody writes the month first with dots.
        for places in ["ymd", "dmy", *["mdy"] * (mark != ".")]:
            with suppress(ValueError):
                yield {each: _day_in(each, places) for each in texts}.__getitem__
    elif all(map(MONTH.search, texts)):
        yield lambda text: (MONTH.findall(text)[0][::-1], _whole_numbers(text))


def _day_in(text: str, places: str) -> tuple[date, list[int]]:
    """Return the date, whose fields are in the order of `places` ("dmy"), and any later time."""
    (first, _, second, third), *_ = DAY.findall(text)
    own = dict(zip(places, (first, second, third), strict=True))
    if len(own["y"]) not in (2, 4):
        raise ValueError(text)
    time = _whole_numbers(DAY.split(text, maxsplit=1)[-1])
    if time and (half := re.search(r"\d\s?([ap])m\b", text.lower())):
        time[0] = time[0] % 12 + 12 * (half[1] == "p")
    return date(int(own["y"]) or 2000, int(own["m"]), int(own["d"])), time


def _number_keys(texts: Sequence[str], words: set[str]) -> list[SortKey]:
    """Return the plausible sort keys of texts that differ only in their numbers."""
    if words & VERSION_WORDS or any(map(MARKED_VERSION.search, texts)):
        return [_whole_numbers]
    if any(re.fullmatch(r"0\d\.\d+", each) for each in texts):
        return []  # a day and a month, with no year
    keys = sorted(map(_decimals, texts))
    varying = [n for n, each in enumerate(zip(*keys, strict=False)) if len(set(each)) > 1]
    # In epoch2_step10 the first number leads. In run2_step10, the two may count unrelated things.
    lead = _words_in(DECIMAL.split(texts[0])[varying[0]]) if varying else set()
    rise_together = all(a[n] <= b[n] for a, b in pairwise(keys) for n in varying)
    if len(set(map(tuple, keys))) < len(keys) or not (rise_together or lead & TIME_WORDS):
        return []
    is_a_quantity = "epoch" in words or not all(re.search(r"\d\.\d+(?!\w)", e) for e in texts)
    return [_decimals] if is_a_quantity else [_decimals, _whole_numbers]


def _decimals(text: str) -> list[float]:
    return list(map(float, DECIMAL.findall(text)))


def _whole_numbers(text: str) -> list[int]:
    return list(map(int, DIGITS.findall(text)))
