"""The turns of a transcript, read back from the tags in its text.

`reading/transcripts.py` writes those tags. The tables that users get keep only the text, so a
model that itself writes `<tool>` on a line of its own is shown as if a tool had spoken.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from unbraid.reading.transcripts import TAGS

PROSE, CODE, CALL = "prose", "code", "call"
# The tags of the model's own turns, and of the roles that speak to it.
KINDS = {tag: kind for kind, tag in TAGS.items()}
OTHER_ROLES = ("tool", "user", "system", "developer", "environment")
OPENING = re.compile(rf"(?:\A|\n\n)<({'|'.join([*KINDS, *OTHER_ROLES])})>\n")
LINE_OF_CODE = re.compile(r"^(?:\t|  +[^-*\s\d])|[;{}]$", re.MULTILINE)
CALL_OPENING = re.compile(r"[\w.-]*\(\{\s*")
SEPARATOR = re.compile(r"\s*[:,]\s*")


class Turn(NamedTuple):
    """A stretch of a response, in characters and without its tags."""

    kind: str  # prose, code, reasoning or call for the model's own, or else another's role
    start: int
    end: int


def turns_in(response: str) -> Iterator[Turn]:
    """In their order. A plain response is one turn, and a tag that is never closed is text."""
    place, never_closed = 0, set()
    for opening in OPENING.finditer(response):
        tag = opening[1]
        if opening.start() < place or tag in never_closed:
            continue
        closing = f"\n</{tag}>"
        if (end := response.find(closing, opening.end())) < 0:
            never_closed.add(tag)
            continue
        yield from _reply(response, place, opening.start())
        yield Turn(KINDS.get(tag, tag), opening.end(), end)
        place = end + len(closing)
    yield from _reply(response, place, len(response))


def arguments_in(call: str) -> list[int]:
    """Where each argument of `name({"key": value, …})` begins, as far as that is JSON."""
    places: list[int] = []
    decoder, before = json.JSONDecoder(), CALL_OPENING.match(call)
    with suppress(ValueError, RecursionError):
        # Keys and values take turns, with a separator before each.
        while before:
            end = decoder.raw_decode(call, before.end())[1]
            places.append(before.end())
            before = SEPARATOR.match(call, end)
    return places[::2]


def _reply(response: str, start: int, end: int) -> Iterator[Turn]:
    """What the model said between two tags, if anything, without the blank lines around it."""
    text = response[start:end]
    if text.strip():
        start, text = end - len(text.lstrip("\n")), text.strip("\n")
        is_code = 3 * len(LINE_OF_CODE.findall(text)) > text.count("\n") > 0
        yield Turn(CODE if is_code else PROSE, start, start + len(text))
