"""Finds the rows of totals and averages that a spreadsheet has among its responses.

Such a row has no response, and a label or nothing in place of a prompt. A real prompt may have
an empty response too, so the row's numbers and its place decide.
"""

import math
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unbraid.reading.columns import folded, lookup
from unbraid.reading.formats import Record

TOTALS = "rows of totals or averages"
WORDS = (
    "(?:grand |sub-?|overall )?(?:totals?|sum|average|avg|mean)|overall|median|count|min|max"
    "|std(?:ev)?|gesamt(?:summe|ergebnis)?|(?:zwischen)?summe|ergebnis|mittelwert|durchschnitt"
    "|total g[eé]n[eé]ral|somme|moyenne|suma|promedio|m[eé]dia|totale|totaal"
    "|итого|合計|合计|总计|平均"
)
LABEL = re.compile(rf"\W*(?:{WORDS})(?: ?\([^()]*\))?\W*", re.IGNORECASE)
ENDS_IN_A_LABEL = re.compile(rf"\b(?:{WORDS})(?: ?\([^()]*\))?\W*\Z", re.IGNORECASE)
BLANK = re.compile(r"[\s\-\u2013\u2014]*|nan|n/a|#[\w/]+[!?]?", re.IGNORECASE)
NUMBER = re.compile(r"[-+]?[\d.,]*\d(?:e[-+]?\d{1,2})?%?", re.IGNORECASE)
LONGEST_LABEL, FEWEST_SUMMED = 40, 3
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Suspect:
    """A row that may be a total, to judge by its prompt and its response alone."""

    where: str
    prompt: str
    is_labelled: bool  # with a known word, such as "Total"
    is_empty: bool  # the response's cell is blank, and holds no count or label


class Totals:
    """Marks the totals in a table, which is read once more only if some row may be a total."""

    def __init__(
        self,
        records: Callable[[], Iterable[Record]],
        prompts: Collection[str],
        responses: Sequence[str],
    ) -> None:
        """`prompts` are the names that a prompt's column may have."""
        self._records, self._responses = records, responses
        self._prompts = {e for name in map(folded, prompts) for e in (name, name.partition(".")[0])}

    def marked(self) -> Iterator[Record]:
        """Yield the table's records, with the totals among them marked as left out."""
        for record in self._records():
            is_a_total = self._suspect(record) and record.where in self._places
            yield Record(record.where, {}, left_out_as=TOTALS) if is_a_total else record

    @cached_property
    def _places(self) -> set[str]:
        records = (each for each in self._records() if not each.left_out_as)
        files = groupby(records, lambda record: record.fields.get("source_file"))
        return {place for _, rows in files for place in self._in_one_file(rows)}

    def _in_one_file(self, records: Iterable[Record]) -> Iterator[str]:
        columns: dict[str, array[float]] = defaultdict(lambda: array("d"))
        suspects, roundings = dict[int, Suspect](), dict[int, dict[str, float]]()
        answered, size = array("q"), 0  # the hashes of the other rows' prompts
        for record in records:
            cells = (e for e in record.fields.items() if e[0] not in self._responses)
            numbers = {name: number for name, cell in cells if (number := _number(cell))}
            for name, (value, _) in numbers.items():
                columns[name].extend([*[math.nan] * (size - len(columns[name])), value])
            if suspect := self._suspect(record):
                suspects[size], roundings[size] = suspect, {k: e for k, (_, e) in numbers.items()}
            else:
                answered.append(hash(self._prompt(record)))
            size += 1
        table = np.full((size, len(columns)), np.nan)
        for place, column in enumerate(columns.values()):
            table[: len(column), place] = column
        slack = {row: [own.get(name, 0) for name in columns] for row, own in roundings.items()}
        for row in _totals_among(_unanswered(suspects, answered), table, slack):
            yield suspects[row].where

    def _suspect(self, record: Record) -> Suspect | None:
        filled = []
        for name in self._responses:
            cell = lookup(record.fields, name)
            if isinstance(cell, list | dict) or len(text := str(cell)) > LONGEST_LABEL:
                return None
            if cell is not None and not BLANK.fullmatch(text):
                filled.append(text)
        prompt = self._prompt(record)
        is_short = len(prompt) <= LONGEST_LABEL
        is_labelled = is_short and bool(LABEL.fullmatch(prompt))
        if record.left_out_as or (filled and prompt and not is_labelled):
            return None
        if not all(_number(each) or LABEL.fullmatch(each) for each in filled):
            return None
        if not prompt:
            texts = (each for each in record.fields.values() if isinstance(each, str))
            is_labelled = any(_without_its_label(each) is not None for each in texts)
            return Suspect(record.where, "", is_labelled, not filled)
        is_no_sentence = is_short and not prompt.endswith(("?", "."))
        if is_labelled or is_no_sentence or _without_its_label(prompt):
            return Suspect(record.where, prompt, is_labelled, not filled)
        return None

    def _prompt(self, record: Record) -> str:
        cells = (
            str(cell).strip()
            for name, cell in record.fields.items()
            if folded(name) in self._prompts and name not in self._responses and cell is not None
        )
        return " ".join(each for each in cells if not BLANK.fullmatch(each))


def _without_its_label(text: str) -> str | None:
    """Return what stands before a final label, as in Excel's "Why? Total", or else None."""
    label = ENDS_IN_A_LABEL.search(text, max(0, len(text) - LONGEST_LABEL))
    return text[: label.start()].strip() if label else None


def _unanswered(suspects: dict[int, Suspect], answered: Sequence[int]) -> dict[int, Suspect]:
    """Return the suspects whose prompt has no response in another row, and so may not be real.

    A real prompt with a label after it heads a subtotal, and counts as labelled.
    """
    prompts = [each.prompt for each in suspects.values()]
    are_real = np.isin([hash(each or None) for each in prompts], answered)
    are_subtotals = np.isin([hash(_without_its_label(each)) for each in prompts], answered)
    return {
        row: replace(each, is_labelled=each.is_labelled or is_a_subtotal)
        for (row, each), is_real, is_a_subtotal in zip(
            suspects.items(), are_real, are_subtotals, strict=True
        )
        if not is_real
    }


def _totals_among(
    suspects: dict[int, Suspect], numbers: Floats, roundings: dict[int, list[float]]
) -> Iterator[int]:
    """Yield the suspects' rows that are totals. `numbers` is [rows, columns], NaN for a gap."""
    ordinary = np.delete(numbers, list(suspects), axis=0)
    if not len(ordinary):
        return
    least, most = np.fmin.reduce(ordinary), np.fmax.reduce(ordinary)
    last = next(row for row in reversed(range(len(numbers))) if row not in suspects)
    whole = _tally(ordinary)
    above = block = _tally(numbers[:0])  # all the rows so far, and those since the last total
    start, last_total = 0, -2
    for row, suspect in suspects.items():
        between = _tally(numbers[start:row])
        above = above + between
        block = between if start == last_total + 1 and row > start else block + between
        own = numbers[row]
        matches = _is_a_sum_or_mean(own, np.array(roundings[row]), [above, block, whole])
        fits = matches.any() and (matches | np.isnan(own)).all()
        # A real row may equal a sum or a mean by chance, but is then like the other rows.
        is_unlike = (own > most + 1) | (own < least - 1)
        if fits and row > last:
            for place in np.flatnonzero(own % 1 > 0):
                is_unlike[place] |= own[place] not in ordinary[:, place]
        is_striking = (matches & is_unlike & (whole[1] >= FEWEST_SUMMED)).any()
        if suspect.is_labelled:
            is_a_total = is_striking or fits or (suspect.is_empty and row > last)
        else:
            is_a_total = is_striking and fits
        # A median or a deviation matches nothing, and is known by the total above it.
        if is_a_total or (row == last_total + 1 and (row > last or suspect.is_labelled)):
            last_total = row
            yield row
        start = row + (last_total == row)


def _is_a_sum_or_mean(own: Floats, rounding: Floats, tallies: list[Floats]) -> NDArray[np.bool_]:
    """Return whether each number of a row is its column's sum or mean in any of the tallies."""
    sums, counts = np.stack(tallies, axis=1)
    values = np.stack([sums, sums / np.maximum(counts, 1)])
    is_near = np.abs(values - own) <= rounding + 1e-6 * np.abs(own)
    return np.asarray((is_near & (counts > 0)).any(axis=(0, 1)))


def _tally(rows: Floats) -> Floats:
    """Return [2, columns]: the sum of each column, and the count of its numbers."""
    return np.array([np.nansum(rows, axis=0), (~np.isnan(rows)).sum(axis=0)])


def _number(cell: Any) -> tuple[float, float] | None:
    """Return the cell's number and its largest rounding error, or None if it has no number."""
    if isinstance(cell, list | dict) or len(text := str(cell)) > LONGEST_LABEL:
        return None
    if text.isdecimal():
        return float(text), 0.5
    text = re.sub(r"[\s'$€£]", "", text).lower().replace("\u2212", "-")
    text = {"true": "1", "false": "0"}.get(text, text)
    if not NUMBER.fullmatch(text):
        return None
    if text.rfind(",") > text.rfind(".") and not re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+", text):
        text = text.replace(".", "").replace(",", ".")
    scale = 0.01 if text.endswith("%") else 1
    text = text.replace(",", "").removesuffix("%")
    try:
        return float(text) * scale, 0.5 * scale * 10.0 ** -len(text.partition(".")[2])
    except ValueError:  # a date or a version, with several points
        return None
