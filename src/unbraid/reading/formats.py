"""Reads the records of a user's table: CSV, JSON, plain text, Parquet or an Inspect log."""

import csv
import json
import logging
import math
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from unbraid.errors import UserError, first_line
from unbraid.reading import text_files
from unbraid.reading.columns import folded
from unbraid.reading.folders import files_in, format_of, tables_among
from unbraid.reading.memory_tables import Source, TableInMemory
from unbraid.reading.messages import BEGINS_THE_RESPONSE, holds_turns, turns_in
from unbraid.reading.text_files import lines_of, unfenced
from unbraid.storage.tables import Row

logger = logging.getLogger(__name__)
EXAMPLE = '{"prompt": "Name a colour."}'
DELIMITERS, HEADER_WITHIN_LINES = ",;\t|", 20
NO_DELIMITER = "\0"  # for a lone column: a file with this character is refused as binary
NOT_SPACE = re.compile(r"\S")
WRAPPERS = {"data", "examples", "rows", "items", "prompts", "questions", "instances", "results"}
HALF_WRITTEN = "half-written last lines"
REST_OF_A_TOKEN = re.compile(r"[\w\\.+-]*")  # the start of a number, a `true` or an escape
STARTS_LIKE_JSON = re.compile(r'\s*(\[\s*)*\{\s*"[^"\n]*"\s*:|\s*\[\s*"')

INSPECT_FIELDS = {"id", "epoch", "input", "choices", "target", "messages", "scores", "metadata"}
INSPECT_LIMITS = ("message", "token", "turn", "time", "working", "context", "cost")


@dataclass(slots=True)
class Record:
    """One row of a user's table."""

    where: str  # for messages: the file, and the line or row
    fields: Row
    is_cells: bool = False  # true in CSV, where every value is text and may have stray spaces
    repeats: int = 0  # further rows that logged the same responses, and were folded into this one
    left_out_as: str = ""  # the reason, if the row is only counted; it then has no fields


def read_records(
    source: Source, headings: Collection[str], is_a_log: bool = False
) -> Iterator[Record]:
    """Stream the records of a file, of every table in a folder, or of a table in memory.

    A CSV file's header is its first row with one of the `headings`, which are in lower case.
    With `is_a_log`, a file may be over `text_files.MOST_BYTES`, and may still be being written.
    """
    return chain.from_iterable(records_by_file(source, headings, is_a_log))


def records_by_file(
    source: Source, headings: Collection[str], is_a_log: bool
) -> Iterator[Iterator[Record]]:
    """Yield an iterator of records for each file. A folder's records get `source_file`."""
    if isinstance(source, TableInMemory) or (files := files_in(source)) == [source]:
        yield _one_file(source, headings, is_a_log, {})
        return
    for file in tables_among(files, source):
        added = {"source_file": file.relative_to(source).as_posix()}
        # Messages should name the user's file, and not a link that `as_a_source` made to it.
        is_a_link = file.is_symlink() and file.resolve().name == file.name
        yield _one_file(file.resolve() if is_a_link else file, headings, is_a_log, added)


def _one_file(
    source: Source, headings: Collection[str], is_a_log: bool, added: Row
) -> Iterator[Record]:
    try:
        for record in _by_format(source, headings, is_a_log):
            for name, value in record.fields.items():
                if isinstance(value, float) and math.isnan(value):  # as pandas writes a gap
                    record.fields[name] = None
            if added and not record.left_out_as:
                record.fields = added | record.fields
            yield record
    except OSError as error:
        if error.errno:
            cause = os.strerror(error.errno)
            raise UserError(f"{source} cannot be read: {cause}. Check its path.") from error
        raise UserError(
            f"{source} is cut short, damaged, or not what its name says. Fetch it again."
        ) from error


def _by_format(path: Source, headings: Collection[str], is_a_log: bool) -> Iterable[Record]:
    if isinstance(path, TableInMemory):
        values = enumerate(map(json.loads, path.lines()), 1)
        return (e for n, row in values for e in _records_in(row, f"{path}, row {n}", headings))
    suffix = format_of(path)
    if suffix == ".eval":
        return _inspect_samples(path)
    if suffix == ".parquet":
        rows = enumerate(_parquet_rows(path, is_a_log), 1)
        filled = ((n, row) for n, row in rows if any(each is not None for each in row.values()))
        return (Record(f"{path}, row {number}", row) for number, row in filled)
    if suffix == ".txt":
        return _plain_text(path, list(lines_of(path, is_a_log)), headings)
    if suffix in (".csv", ".tsv"):
        return _csv_records(path, unfenced(lines_of(path, is_a_log)), headings)
    may_grow = is_a_log and suffix in (".jsonl", ".ndjson")
    return _json(path, unfenced(lines_of(path, is_a_log, may_grow)), headings, may_grow)


def _plain_text(path: Path, lines: list[str], headings: Collection[str]) -> Iterable[Record]:
    """Read a .txt file as one prompt a line, or as JSON if it is that."""
    inside = list(unfenced(iter(lines)))
    if STARTS_LIKE_JSON.match(start := "".join(inside)[:4096].lstrip()):
        try:
            return list(_json(path, iter(inside), headings))
        except UserError:
            # A prompt may begin with some JSON, but is not JSON to the end of its line.
            if re.fullmatch(r"[\[{]|\{.*\},?|\[\s*\{.*", start.partition("\n")[0].strip()):
                raise
    numbered = ((n, line) for n, line in enumerate(lines, 1) if line.strip())
    return [Record(f"{path}, line {n}", {"prompt": line.strip()}) for n, line in numbered]


def _json(
    path: Path, lines: Iterator[str], headings: Collection[str], may_grow: bool = False
) -> Iterator[Record]:
    """Read JSON Lines, or values that span lines: an array, or objects one after another."""
    for number, line in enumerate(lines, 1):
        if not (stripped := line.rstrip()):
            continue
        try:
            value = json.loads(stripped)
        except (ValueError, RecursionError) as error:
            ahead, lines = tee(lines)
            if (
                may_grow
                and _stops_short(stripped, error)
                and not any(each.strip() for each in ahead)
            ):
                yield Record(f"{path}, line {number}", {}, left_out_as=HALF_WRITTEN)
                return
            del ahead  # otherwise `tee` would keep every later line in memory
            for at, value in _spanning_lines(path, number, chain([line], lines)):
                yield from _records_in(value, f"{path}, line {at}", headings)
            return
        yield from _records_in(value, f"{path}, line {number}", headings)


def _stops_short(line: str, error: Exception) -> bool:
    """Whether the parser's `error` on a stripped line says only that the JSON is unfinished."""
    if not isinstance(error, json.JSONDecodeError):
        return False
    is_open = error.msg.startswith("Unterminated") or REST_OF_A_TOKEN.fullmatch(line, error.pos)
    return bool(is_open) and line.lstrip()[0] in "{[" and error.msg != "Extra data"


def _spanning_lines(path: Path, first: int, lines: Iterable[str]) -> Iterator[tuple[int, Any]]:
    """Parse the rest of a file, from line `first`. Yield each value with its line number."""
    kept, size = [], 0
    for line in lines:
        kept.append(line)
        if (size := size + len(line)) > text_files.MOST_BYTES:
            raise UserError(f"{path}, line {first}: not JSON Lines, as so large a file must be.")
    text, decoder = "".join(kept), json.JSONDecoder()
    end, line_number = 0, first
    while value_ahead := NOT_SPACE.search(text, end):
        start = value_ahead.start()
        line_number += text.count("\n", end, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too long or too deep")
            # In JSON Lines, the parser notices an unclosed line only on the next.
            is_array = text[start] == "["
            at = first + getattr(error, "lineno", 1) - 1 if is_array else line_number
            raise UserError(
                f"{path}, line {at}: not JSON ({cause}). Write one object a line, like "
                f"{EXAMPLE}. A table's name must end in .csv, and that of plain text in .txt."
            ) from error
        yield line_number, value
        line_number += text.count("\n", start, end)


def _records_in(value: Any, where: str, headings: Collection[str]) -> Iterator[Record]:
    """Turn one JSON value into records: an object is one, and an array has one for each item."""
    if isinstance(value, dict):
        # An array may be wrapped, as in {"data": [...]}, with or without some notes beside it.
        wrapped = [e for key, e in value.items() if key in WRAPPERS and isinstance(e, list)]
        if len(wrapped) != 1 or any(folded(key) in headings for key in value):
            yield Record(where, value)
            return
        (value,) = wrapped
    if not isinstance(value, list):
        raise UserError(f"{where}: not an object. Write one a line, like {EXAMPLE}.")
    if _is_one_conversation(value, headings):
        yield Record(where, {"messages": value})
        return
    for number, item in enumerate(value, 1):
        yield Record(
            f"{where}, item {number}", item if isinstance(item, dict) else {"prompt": item}
        )


def _is_one_conversation(items: list[Any], headings: Collection[str]) -> bool:
    """Whether an array holds the messages of one row, and not rows that have a `role` column."""
    if not (items and all(isinstance(each, dict) for each in items)):
        return False
    if all(each.keys() == {"role", "content"} for each in items):
        return True
    has_prompts = all(any(folded(key) in headings for key in each) for each in items)
    return not has_prompts and bool(turns_in(items)) and holds_turns(items)


def _csv_records(path: Path, lines: Iterator[str], headings: Collection[str]) -> Iterator[Record]:
    """Find the header and the delimiter of a CSV file, and read the rows below it."""
    head = list(islice(lines, HEADER_WITHIN_LINES))
    if STARTS_LIKE_JSON.match("".join(head)[:4096]):
        yield from _json(path, chain(head, lines), headings)
        return
    # The header is the first line that has a known heading.
    named = [{folded(e) for e in re.split(f'[{DELIMITERS}"\n]', line)} for line in head]
    filled = [n for n, cells in enumerate(named) if any(cells)]
    if not filled:
        return
    headed = [n for n in filled if not named[n].isdisjoint(headings)]
    # A title such as "Question" may look like a heading, but it stands alone on its line.
    headers = [
        n
        for n in headed
        if named[n] & {"prompt", "messages"} or (n == headed[0] and len(named[n] - {""}) > 1)
    ]
    start = (headers or headed or filled)[0]
    for above in (n for n in filled if n < start):
        logger.warning("%s, line %d stands above the headings, and is skipped.", path, above + 1)
    # The delimiter is the one beside a known heading, since others may hold commas of their own.
    pieces = re.split(f"([{DELIMITERS}])", head[start][:4096].replace('"', ""))
    at = next((n for n, each in enumerate(pieces) if folded(each) in headings), 0)
    delimiter, beside = NO_DELIMITER, "".join(pieces[max(0, at - 1) : at + 2])
    with suppress(csv.Error):  # a lone column has none
        delimiter = csv.Sniffer().sniff(beside, DELIMITERS).delimiter
    yield from _csv_rows(path, chain(head[start:], lines), start, delimiter)


def _csv_rows(path: Path, lines: Iterable[str], skipped: int, delimiter: str) -> Iterator[Record]:
    csv.field_size_limit(text_files.MOST_BYTES)
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        header = next(rows)
        names = [name.strip() for name in header]
        for name in {e for e in names if e and names.count(e) > 1}:
            # Spaces make the names distinct, so no cell is lost. Two prompts are refused later.
            places = [n for n, each in enumerate(names) if each == name]
            for count, place in enumerate(places):
                names[place] += " " * count
        line += 1
        for cells in rows:
            where, line = f"{path}, line {line}", skipped + rows.line_num + 1
            if "".join(cells[len(header) :]).strip():
                raise UserError(
                    f"{where}: has {len(cells)} cells under {len(header)} headings. "
                    f"Put double quotes around a prompt that holds {delimiter!r}."
                )
            if "".join(cells).strip() and cells != header:  # joined files repeat the header
                yield Record(where, dict(zip(names, cells, strict=False)), is_cells=True)
    except csv.Error as error:
        raise UserError(
            f"{path}, line {line}: a double quote opens a cell and does not end it. "
            'Quote the whole cell, and write each quote inside it as "".'
        ) from error


def _parquet_rows(path: Path, any_size: bool) -> Iterator[dict[str, Any]]:
    """Stream the rows. Without `any_size`, the prompts may take only `text_files.MOST_BYTES`."""
    try:
        file, size = pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20), 0
        schema = file.schema_arrow
        encoded = {each.name: each.type for each in schema if "arrow.json" in str(each.type)}
        labels = _class_labels(schema)
        counted = [n for n, e in enumerate(schema.names) if folded(e) in ("prompt", "messages")]
        for batch in file.iter_batches(256):
            size += (batch.select(counted) if counted else batch).nbytes
            if size > text_files.MOST_BYTES and not any_size:
                raise text_files.too_large(path)
            for row in batch.to_pylist():
                row |= {name: _decoded(row[name], dtype) for name, dtype in encoded.items()}
                yield row | {name: names.get(row[name]) for name, names in labels.items()}
    except (pa.ArrowException, json.JSONDecodeError) as error:
        raise UserError(f"{path} is cut short or not Parquet. Write it again.") from error


def _decoded(value: Any, dtype: pa.DataType) -> Any:
    """Parse the JSON text in which `datasets` stores a field of mixed types, at any depth."""
    if value is None:
        return None
    if isinstance(dtype, pa.JsonType):
        return json.loads(value)
    if pa.types.is_struct(dtype):
        return {each.name: _decoded(value[each.name], each.type) for each in dtype}
    if isinstance(value, list) and hasattr(dtype, "value_type"):
        return [_decoded(each, dtype.value_type) for each in value]
    return value


def _class_labels(schema: pa.Schema) -> dict[str, dict[int, str]]:
    """Return the name of each number, for each `ClassLabel` column that `datasets` wrote."""
    with suppress(KeyError, TypeError, ValueError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            name: dict(enumerate(each["names"]))
            for name, each in features.items()
            if isinstance(each, dict)
            and each.get("_type") == "ClassLabel"
            and pa.types.is_integer(schema.field(name).type)
        }
    return {}


def _inspect_samples(path: Path) -> Iterator[Record]:
    """Yield a record for each sample and epoch, also from an interrupted evaluation's log."""
    try:
        from inspect_ai.log import read_eval_log, read_eval_log_samples
    except ImportError as error:
        raise UserError(
            f"{path} is an Inspect log. To read it, run: pip install inspect-ai"
        ) from error
    try:
        about = read_eval_log(str(path), header_only=True).eval
        samples = read_eval_log_samples(str(path), False, resolve_attachments=True)
        for n, sample in enumerate(samples, 1):
            row = sample.model_dump(mode="json", include=INSPECT_FIELDS, exclude_none=True)
            for message in row["messages"]:
                message[BEGINS_THE_RESPONSE] = message.get("source") == "generate"
            was_limited = sample.limit is not None and sample.limit.type in INSPECT_LIMITS
            reason = sample.output.stop_reason if sample.output.choices else None
            row |= {"stop_reason": reason, "is_truncated": was_limited}
            yield Record(f"{path}, sample {n}", row | {"task": about.task, "model": about.model})
    except Exception as error:  # from zip, JSON and pydantic, with no common base
        raise UserError(
            f"Inspect cannot read {path} ({first_line(error)}). Copy the log again."
        ) from error
