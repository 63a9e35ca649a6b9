"""Reads a user's file, compressed or not, as lines of text."""

import io
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from bs4.dammit import EncodingDetector, UnicodeDammit

from unbraid.errors import UserError

logger = logging.getLogger(__name__)
MOST_BYTES = 256 * 2**20
SAMPLED_BYTES = 8 * 2**20  # only these decide the encoding, so that any file can be streamed
BYTES_AT_ONCE = 2**16
BEGUN_CHARACTER = re.compile(rb"[\xc2-\xf4][\x80-\xbf]*\Z")  # in UTF-8
ENDS_WITHIN_A_CHARACTER = ("unexpected end of data", "truncated data")  # as Python's codecs say it
HALF_A_LINE = "{"  # stands for a line that is still being written, so that it is counted
# Another alphabet, or UTF-8 with a bad byte, gives these runs when it is read as cp1252.
GARBLED = re.compile(r"[\xa1-\xff]{4}|Ã[\x80-\xbf]\w|â€")


def too_large(path: Path) -> UserError:
    return UserError(f"{path} holds over {MOST_BYTES >> 20} MiB. Give a part of it.")


def lines_of(path: Path, any_size: bool, may_grow: bool = False) -> Iterator[str]:
    """Stream the file's lines. pyarrow decompresses it if its name ends in .gz, .bz2 or .zst.

    `may_grow` is for JSON Lines that may end within a character, or within a compressed stream.
    """
    try:
        with pa.input_stream(str(path)) as stream:
            raw = _Bytes(stream, path, may_grow)
            lines = io.TextIOWrapper(io.BufferedReader(raw), _encoding_of(path, may_grow))
            size, last = 0, "\n"
            while line := lines.readline(MOST_BYTES + 1):
                if (size := size + len(last := line)) > MOST_BYTES and not any_size:
                    raise too_large(path)
                # Joined files have byte-order marks on later lines too. DOS ends a file in 0x1a.
                yield line.lstrip("\ufeff").removesuffix("\x1a")
            if raw.is_cut and last.endswith("\n"):
                yield HALF_A_LINE
    except UnicodeError as error:
        if not (may_grow and getattr(error, "reason", "") in ENDS_WITHIN_A_CHARACTER):
            raise UserError(
                f"{path} is not UTF-8 text. Save it as UTF-8, or a workbook's sheet as CSV. Unpack "
                "an archive, and end the name of a compressed or Parquet file in its own suffix."
            ) from error
        yield HALF_A_LINE


class _Bytes(io.RawIOBase):
    """A file's decompressed bytes. With `may_grow`, an unfinished stream ends without an error."""

    def __init__(self, stream: Any, path: Path, may_grow: bool) -> None:
        self._stream, self._path, self._may_grow = stream, path, may_grow
        self._position, self.is_cut = 0, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count: int = self._stream.readinto(memoryview(buffer)[:BYTES_AT_ONCE])
        except OSError as error:
            if not (self._may_grow and "Truncated" in str(error)):
                raise
            self._stream, self.is_cut = io.BytesIO(self._rest()), True
            return self.readinto(buffer)
        self._position += count
        return count

    def _rest(self) -> bytearray:
        """Return the bytes of the failed read. pyarrow drops them, unless asked one by one."""
        rest = bytearray()
        with pa.input_stream(str(self._path)) as stream, suppress(OSError):
            for start in range(0, self._position, BYTES_AT_ONCE):
                stream.read(min(BYTES_AT_ONCE, self._position - start))
            while byte := stream.read(1):
                rest += byte
        return rest


def _encoding_of(path: Path, may_grow: bool) -> str:
    """Return the encoding that a byte-order mark names, or else UTF-8, or else Excel's cp1252.

    Nearly any bytes decode as cp1252, so a result that is plainly no text raises `UnicodeError`.
    """
    with pa.input_stream(str(path)) as stream:
        sample = io.BufferedReader(_Bytes(stream, path, may_grow)).read(SAMPLED_BYTES)
    if (marked := EncodingDetector.strip_byte_order_mark(sample)[1]) not in (None, "utf-8"):
        return str(marked)  # its characters span several bytes, so the sample cannot be cut
    if len(sample) == SAMPLED_BYTES:
        sample = sample.rpartition(b"\n")[0]  # so that the sample does not end within a character
    elif may_grow and (cut := BEGUN_CHARACTER.search(sample[-3:])):
        sample = sample[: -len(cut[0])]
    # Any bytes are Latin-1, so the library never gets as far as guessing.
    found = UnicodeDammit(sample, user_encodings=["utf-8", "cp1252", "latin-1"])
    encoding, text = found.original_encoding or "utf-8", found.unicode_markup or ""
    if "\0" in text or encoding == "latin-1" or (encoding == "cp1252" and GARBLED.search(text)):
        raise UnicodeError
    if encoding == "cp1252":
        logger.warning("%s is not UTF-8, so it was read as Western European Windows text.", path)
    return encoding


def unfenced(lines: Iterator[str]) -> Iterator[str]:
    """Remove a code fence around text that was pasted from a chat. Lines keep their numbers."""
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
