"""The records of a prompts file, whatever its format."""

import codecs
import csv
import io
import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from unbraid.errors import UserError

logger = logging.getLogger(__name__)
COLUMNS = ("prompt", "messages", "group")
EXAMPLE = '{"prompt": "Name a colour."}'
MOST_BYTES = 256 * 2**20
HEADER_WITHIN_ROWS = 20
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@dataclass(frozen=True)
class Record:
    where: str  # for messages: the file, and the line or row
    fields: dict[str, Any]


def read_records(path: Path) -> Iterator[Record]:
    """A file whose name gives no other format is JSON Lines."""
    reader = READERS.get(path.suffix.lower(), _json_lines)
    try:
        if path.stat().st_size > MOST_BYTES:
            raise _too_large(path)
        yield from reader(path)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}. Check its path.") from error


def _too_large(path: Path) -> UserError:
    return UserError(f"{path} holds over {MOST_BYTES >> 20} MiB. Give a part of it.")


def _record(where: str, fields: Iterable[tuple[str, Any]]) -> Record:
    named: dict[str, Any] = {}
    for key, value in fields:
        name = _column(key)
        if name in COLUMNS and name in named:
            raise UserError(f"{where}: there are two {name!r} columns. Keep one.")
        named[name] = value
    return Record(where, named)


def _column(name: str) -> str:
    return name.strip(" \t\xa0\ufeff").lower()


def _text(path: Path) -> str:
    """With every line ending as a newline."""
    data = path.read_bytes()
    marked = (name for mark, name in BYTE_ORDER_MARKS.items() if data.startswith(mark))
    try:
        text = data.decode(next(marked, "utf-8-sig"))
    except UnicodeDecodeError as error:
        text = _as_windows_wrote_it(data)
        line = data[: error.start].count(b"\n") + 1
        if not text:
            raise UserError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.") from error
        logger.warning("%s is not UTF-8, so it was read as Western European Windows text.", path)
    if "\0" in text:
        raise UserError(f"{path} is not plain UTF-8 text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def _as_windows_wrote_it(data: bytes) -> str:
    """Empty if in doubt. Other alphabets have runs of high bytes, and so has broken UTF-8."""
    if re.search(rb"[\xa1-\xff]{4}|[\xc2-\xdf][\x80-\xbf]\w|\xe2\x80|[\x81\x8d\x8f\x90\x9d]", data):
        return ""
    return data.decode("cp1252")


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    # Not `splitlines`, which also breaks at characters that belong to a prompt.
    for number, line in enumerate(_text(path).split("\n"), 1):
        if line.strip():
            yield f"{path}, line {number}", line


def _plain_text(path: Path) -> Iterator[Record]:
    lines = list(_lines(path))
    if lines and re.match(r'\s*\{.*"(prompt|messages)"\s*:', lines[0][1], re.IGNORECASE):
        return _json_lines(path)
    return (Record(where, {"prompt": line.strip()}) for where, line in lines)


def _json_lines(path: Path) -> Iterator[Record]:
    remedy = f"Write one object a line, like {EXAMPLE}, or name the file {', '.join(READERS)}."
    for where, line in _lines(path):
        try:
            value = json.loads(line.lstrip("\ufeff"))
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too long or too deep")
            raise UserError(f"{where}: not JSON ({cause}). {remedy}") from error
        if not isinstance(value, dict):
            raise UserError(f"{where}: not an object. {remedy}")
        yield _record(where, value.items())


def _parquet(path: Path) -> Iterator[Record]:
    try:
        file = pq.ParquetFile(path)
        names = file.schema_arrow.names
        wanted = [name for name in names if _column(name) in COLUMNS]
        number, size = 0, 0
        for batch in file.iter_batches(256, columns=wanted or names):
            if (size := size + batch.nbytes) > MOST_BYTES:
                raise _too_large(path)
            for row in batch.to_pylist():
                number += 1
                if any(value is not None for value in row.values()):
                    yield _record(f"{path}, row {number}", row.items())
    except pa.ArrowException as error:
        raise UserError(f"{path} is cut short or not Parquet. Write it again.") from error


def _delimited(path: Path) -> Iterator[Record]:
    # A table pasted from a chat may still be in its code fence. Lines keep their numbers.
    text = re.sub(r"\A\s*```\w*(\n.*\n)```\s*\Z", r"\1", _text(path), flags=re.DOTALL)
    csv.field_size_limit(MOST_BYTES)
    delimiters = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
    widths = {each: len(_header(text, each)) for each in delimiters}
    if not (widest := max(widths.values())):
        start = text.strip().partition("\n")[0][:60]
        raise UserError(
            f"{path}: no column is headed 'prompt' or 'messages'; the file starts {start!r}. "
            "Add that heading, or save one prompt a line as .txt."
        )
    # A lone column does not show its delimiter. The right one splits none of its rows.
    problems = []
    for delimiter in (each for each in delimiters if widths[each] == widest):
        try:
            return iter(list(_table(path, text, delimiter)))
        except UserError as problem:
            problems.append(problem)
    raise problems[0]


def _is_header(cells: list[str]) -> bool:
    return any(_column(cell) in ("prompt", "messages") for cell in cells)


def _header(text: str, delimiter: str) -> list[str]:
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    return next(filter(_is_header, islice(rows, HEADER_WITHIN_ROWS)), [])


def _table(path: Path, text: str, delimiter: str) -> Iterator[Record]:
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    line = 1
    try:
        for cells in rows:
            where, line = f"{path}, line {line}", rows.line_num + 1
            if not "".join(cells).strip():
                continue
            if not header:
                header = cells if _is_header(cells) else []
                if not header:
                    logger.warning("%s stands above the headings, and is skipped.", where)
            elif "".join(cells[len(header) :]).strip():
                raise UserError(
                    f"{where}: has {len(cells)} cells under {len(header)} headings. "
                    f"Put double quotes around a prompt that holds {delimiter!r}."
                )
            elif cells != header:  # joined files repeat it
                yield _record(where, zip(header, map(str.strip, cells), strict=False))
    except csv.Error as error:
        raise UserError(
            f"{path}, line {line}: a double quote opens a cell and does not end it. "
            'Quote the whole cell, and write each quote inside it as "".'
        ) from error


READERS: dict[str, Callable[[Path], Iterator[Record]]] = {
    ".csv": _delimited,
    ".tsv": _delimited,
    ".parquet": _parquet,
    ".txt": _plain_text,
}
