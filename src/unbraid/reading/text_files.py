"""From a user's file, compressed or not, to lines of text."""

import io
import logging
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
from bs4.dammit import UnicodeDammit

from unbraid.errors import UserError

logger = logging.getLogger(__name__)
MOST_BYTES = 256 * 2**20
SAMPLED_BYTES = 8 * 2**20  # the encoding is taken from these, so that any file can be streamed
# No Western text has these: they are another alphabet, or UTF-8 with a bad byte, read as cp1252.
GARBLED = re.compile(r"[\xa1-\xff]{4}|Ã[\x80-\xbf]\w|â€")


def too_large(path: Path) -> UserError:
    return UserError(f"{path} holds over {MOST_BYTES >> 20} MiB. Give a part of it.")


def lines_of(path: Path, any_size: bool) -> Iterator[str]:
    """Stream the file's lines. pyarrow decompresses it if its name ends in .gz, .bz2 or .zst."""
    try:
        with io.TextIOWrapper(pa.input_stream(str(path)), _encoding_of(path)) as lines:
            size = 0
            while line := lines.readline(MOST_BYTES + 1):
                if (size := size + len(line)) > MOST_BYTES and not any_size:
                    raise too_large(path)
                # Joined files have byte-order marks on later lines too. DOS ends a file in 0x1a.
                yield line.lstrip("\ufeff").removesuffix("\x1a")
    except UnicodeError as error:
        raise UserError(
            f"{path} is not UTF-8 text. Save it as UTF-8, or a workbook's sheet as CSV. Unpack an "
            "archive, and end the name of a compressed or Parquet file in its own suffix."
        ) from error


def _encoding_of(path: Path) -> str:
    """The encoding that a byte-order mark names, or else UTF-8, or else Excel's cp1252."""
    with pa.input_stream(str(path)) as stream:
        sample = stream.read(SAMPLED_BYTES)
    if len(sample) == SAMPLED_BYTES:
        sample = sample.rpartition(b"\n")[0]  # so that it does not end within a character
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
