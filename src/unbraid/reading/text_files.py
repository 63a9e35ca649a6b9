"""From a user's file, compressed or not, to lines of text."""

import io
import logging
import re
from collections.abc import Iterator
from itertools import chain
from math import inf
from pathlib import Path

import pyarrow as pa
from charset_normalizer import from_bytes

from unbraid.errors import UserError

logger = logging.getLogger(__name__)
MOST_BYTES = 256 * 2**20
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# What another alphabet, or UTF-8 with one bad byte, looks like in cp1252.
GIBBERISH = re.compile(r"[\xa1-\xff]{4}|Ã[\x80-\xbf]\w|â€")
COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh91AY": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
UNREAD = {
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"\xfd7zXZ": "compressed with xz. Unpack it",
    b"ARROW1": "an Arrow file. Save it as Parquet",
    b"\xff\xff\xff\xff": "an Arrow file. Save it as Parquet",
    b"version https://git-lfs": "only a pointer of Git LFS. Run `git lfs pull`",
}


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(32)


def too_large(path: Path) -> UserError:
    return UserError(f"{path} holds over {MOST_BYTES >> 20} MiB. Give a part of it.")


def lines_of(path: Path, any_size: bool) -> Iterator[str]:
    """Each ends in a newline, whatever it ended in. Past MOST_BYTES, a file must be UTF-8."""
    start = first_bytes(path)
    for sign, what in UNREAD.items():
        if start.startswith(sign):
            raise UserError(f"{path} is {what}.")
    compression = next((c for sign, c in COMPRESSIONS.items() if start.startswith(sign)), None)
    try:
        with pa.input_stream(str(path), compression) as stream:
            data = stream.read(MOST_BYTES + 1)
        if len(data) <= MOST_BYTES:
            yield from io.StringIO(_decoded(data, path), newline=None)
            return
        if not any_size:
            raise too_large(path)
        del data
        with io.TextIOWrapper(pa.input_stream(str(path), compression), "utf-8-sig") as lines:
            yield from lines
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8. Save it as UTF-8.") from error
    except OSError as error:
        if not compression:
            raise
        raise UserError(
            f"{path} is {compression}, and cut short or damaged. Fetch it again."
        ) from error


def _decoded(data: bytes, path: Path) -> str:
    matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=inf, preemptive_behaviour=False)
    # Valid Unicode is taken however odd its text.
    match = min(matches, key=lambda each: each.encoding == "cp1252", default=None)
    if match is None or (match.encoding == "cp1252" and GIBBERISH.search(str(match))):
        line = data.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise UserError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.")
    if "\0" in (text := str(match)) or (match.encoding in ENCODINGS[1:3] and not match.bom):
        raise UserError(f"{path} is not plain UTF-8 text. Save it as UTF-8.")
    if match.encoding == "cp1252":
        logger.warning("%s is not UTF-8, so it was read as Western European Windows text.", path)
    return text.removesuffix("\x1a")


def unfenced(lines: Iterator[str]) -> Iterator[str]:
    """What was pasted from a chat may still be in its code fence. Lines keep their numbers."""
    for first in lines:
        if first.strip().startswith("```"):
            rest = list(lines)
            last = max((n for n, line in enumerate(rest) if line.strip()), default=0)
            is_closed = rest and rest[last].strip() == "```"
            yield from ["\n", *rest[:last]] if is_closed else [first, *rest]
        elif first.strip():
            yield from chain([first], lines)
        else:
            yield first
