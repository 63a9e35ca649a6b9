"""From a user's file, compressed or not, to lines of text."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from bs4.dammit import UnicodeDammit

from unbraid.errors import UserError

logger = logging.getLogger(__name__)
MOST_BYTES = 256 * 2**20
SAMPLED_BYTES = 8 * 2**20  # the encoding is taken from these, so that any file can be streamed
BYTES_AT_ONCE = 2**16
BEGUN_CHARACTER = re.compile(rb"[\xc2-\xf4][\x80-\xbf]*\Z")  # in UTF-8
CUT_AT_THE_END = "unbraid.cut_at_the_end"  # the name of a handler of decoding errors
ENDS_WITHIN_A_CHARACTER = ("unexpected end of data", "truncated data")
# No Western text has these: they are another alphabet, or UTF-8 with a bad byte, read as cp1252.
GARBLED = re.compile(r"[\xa1-\xff]{4}|Ã[\x80-\xbf]\w|â€")


def too_large(path: Path) -> UserError:
    return UserError(f"{path} holds over {MOST_BYTES >> 20} MiB. Give a part of it.")


def lines_of(path: Path, any_size: bool, may_grow: bool = False) -> Iterator[str]:
    """Stream the file's lines. pyarrow decompresses it if its name ends in .gz, .bz2 or .zst.

    `may_grow` is for JSON Lines that may end within a character, or within a compressed stream.
    """
    try:
        encoding, errors = _encoding_of(path, may_grow), CUT_AT_THE_END if may_grow else "strict"
        raw = _Bytes(path, may_grow)
        with io.TextIOWrapper(io.BufferedReader(raw, BYTES_AT_ONCE), encoding, errors) as lines:
            size, last = 0, "\n"
            while line := lines.readline(MOST_BYTES + 1):
                if (size := size + len(last := line)) > MOST_BYTES and not any_size:
                    raise too_large(path)
                # Joined files have byte-order marks on later lines too. DOS ends a file in 0x1a.
                yield line.lstrip("\ufeff").removesuffix("\x1a")
            if raw.is_cut and last.endswith("\n"):
                yield "{"  # stands for what is still to come, so that it is counted
    except UnicodeError as error:
        raise UserError(
            f"{path} is not UTF-8 text. Save it as UTF-8, or a workbook's sheet as CSV. Unpack an "
            "archive, and end the name of a compressed or Parquet file in its own suffix."
        ) from error


class _Bytes(io.RawIOBase):
    """A file's bytes, decompressed. With `may_grow`, as many as an unfinished stream has."""

    def __init__(self, path: Path, may_grow: bool) -> None:
        self._path, self._may_grow, self._given = str(path), may_grow, 0
        self._stream: Any = io.BytesIO()  # for `close`, if the file cannot be opened
        self._stream = pa.input_stream(self._path)
        self.is_cut = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._stream.read(min(len(buffer), BYTES_AT_ONCE))
        except OSError as error:
            if not (self._may_grow and "Truncated" in str(error)):
                raise
            self._stream.close()
            self._stream, self.is_cut = io.BytesIO(self._rest()), True
            return self.readinto(buffer)
        buffer[: len(data)] = data
        self._given += len(data)
        return len(data)

    def close(self) -> None:
        self._stream.close()
        super().close()

    def _rest(self) -> bytearray:
        """The bytes that the failed read had got. pyarrow drops them, unless read one by one."""
        rest = bytearray()
        with pa.input_stream(self._path) as stream, suppress(OSError):
            for start in range(0, self._given, BYTES_AT_ONCE):
                stream.read(min(BYTES_AT_ONCE, self._given - start))
            while byte := stream.read(1):
                rest += byte
        return rest


def _without_a_cut_character(error: UnicodeError) -> tuple[str, int]:
    if isinstance(error, UnicodeDecodeError) and error.reason in ENDS_WITHIN_A_CHARACTER:
        return "", error.end
    raise error


codecs.register_error(CUT_AT_THE_END, _without_a_cut_character)


def _encoding_of(path: Path, may_grow: bool) -> str:
    """The encoding that a byte-order mark names, or else UTF-8, or else Excel's cp1252."""
    with io.BufferedReader(_Bytes(path, may_grow)) as stream:
        sample = stream.read(SAMPLED_BYTES)
    if len(sample) == SAMPLED_BYTES:
        sample = sample.rpartition(b"\n")[0]  # so that it does not end within a character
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
