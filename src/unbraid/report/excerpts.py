"""A response as a page shows it: in turns, with places marked, and cut if it is long.

The text is split here and not in the browser, since spans count code points and JavaScript's
strings count UTF-16 units. Turns are recovered from the tags that `reading/transcripts.py` writes,
so a model that itself writes `<tool>` on a line of its own is shown as if a tool had spoken.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from unbraid.axes.axis import Part
from unbraid.reading.transcripts import TAGS

PROSE, CODE, CALL = "prose", "code", "call"
# The tags of the model's own turns, and of the roles that speak to it.
KINDS = {tag: kind for kind, tag in TAGS.items()}
OTHER_ROLES = ("tool", "user", "system", "developer", "environment")
OPENING = re.compile(rf"(?:\A|\n\n)<({'|'.join([*KINDS, *OTHER_ROLES])})>\n")
LINE_OF_CODE = re.compile(r"^(?:\t|  +[^-*\s\d])|[;{}]$", re.MULTILINE)
CALL_OPENING = re.compile(r"[\w.-]*\(\{\s*")
SEPARATOR = re.compile(r"\s*[:,]\s*")
# When a response is cut, this many characters stay on each side of a mark.
CONTEXT = 160
# When a long reply from a tool or a user is cut, this many characters stay at each end.
ENDS_OF_OTHERS = 300


class Turn(NamedTuple):
    """A range of a response's characters, without its tags."""

    kind: str  # prose, code, reasoning or call for the model's turns, and otherwise the role
    start: int
    end: int


def turns_in(response: str) -> Iterator[Turn]:
    """Yield the turns in order. A plain response is one turn, and an unclosed tag is plain text."""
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
    """Return the offset of each argument in `name({"key": value, …})`, as far as that is JSON."""
    places: list[int] = []
    decoder, before = json.JSONDecoder(), CALL_OPENING.match(call)
    with suppress(ValueError, RecursionError):
        # Keys and values alternate, with a separator before each.
        while before:
            end = decoder.raw_decode(call, before.end())[1]
            places.append(before.end())
            before = SEPARATOR.match(call, end)
    return places[::2]


def _reply(response: str, start: int, end: int) -> Iterator[Turn]:
    """Yield the model's text between two tags, if any, without the blank lines around it."""
    text = response[start:end]
    if text.strip():
        start, text = end - len(text.lstrip("\n")), text.strip("\n")
        is_code = 3 * len(LINE_OF_CODE.findall(text)) > text.count("\n") > 0
        yield Turn(CODE if is_code else PROSE, start, start + len(text))


class Mark(NamedTuple):
    start: int
    end: int
    axis: int


class Run(NamedTuple):
    """A piece of text, all of which is marked by the same axes."""

    text: str
    axes: list[int]


class Block(NamedTuple):
    """A turn as it is shown. A number among its runs counts characters that are left out."""

    kind: str
    runs: list[Run | int]


def excerpt(response: str, marks: Sequence[Mark], most: int) -> list[Block]:
    """Lay out the response, keeping at most `most` of its characters. Marks may overlap."""
    turns = list(turns_in(response))
    kept = _kept(len(response), turns, marks, most)
    blocks: list[Block] = []
    for turn in turns:
        runs = list(_runs(response, turn, marks, kept))
        if any(isinstance(run, Run) for run in runs):
            blocks.append(Block(turn.kind, runs))
        elif runs:
            # Turns that are left out whole become one note, since there may be thousands.
            before = blocks.pop().runs[0] if blocks and blocks[-1].kind == "gap" else 0
            assert isinstance(before, int)
            blocks.append(Block("gap", [before + turn.end - turn.start]))
    return blocks


def excerpt_of_example(parts: Sequence[Part], most: int) -> list[Block]:
    """Lay out one of an axis's contrasting examples, which is stored as marked parts."""
    marks, place = [], 0
    for text, kind in parts:
        if kind is True:
            marks.append(Mark(place, place + len(text), 0))
        place += len(text)
    return excerpt("".join(text for text, _ in parts), marks, most)


def both_ends(text: str, most: int) -> str:
    """Shorten a text in the middle, since a long prompt's question usually comes at its end."""
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]} [{len(text) - 2 * half:,} characters left out] {text[-half:]}"


def _kept(length: int, turns: Sequence[Turn], marks: Sequence[Mark], most: int) -> bytearray:
    """Return a mask of the characters that are shown."""
    if length <= most:
        return bytearray(b"\1" * length)
    kept, room = bytearray(length), most
    for start, end in _ranges_by_priority(length, turns, marks, most):
        start, end = max(start, 0), min(end, length)
        while room and (first := kept.find(0, start, end)) >= 0:
            shown = kept.find(1, first, end)
            count = min(room, (end if shown < 0 else shown) - first)
            kept[first : first + count] = b"\1" * count
            room -= count
    return kept


def _ranges_by_priority(
    length: int, turns: Sequence[Turn], marks: Sequence[Mark], most: int
) -> Iterator[tuple[int, int]]:
    """Yield ranges of a response that is too long, the most important first."""
    yield from [(0, most // 8), (length - most // 16, length)]
    # Every axis has its first mark shown before any has its second.
    seen, ranked = Counter[int](), []
    for mark in sorted(marks):
        seen[mark.axis] += 1
        ranked.append((seen[mark.axis], mark))
    for _, mark in sorted(ranked):
        yield mark.start - CONTEXT, min(mark.end, mark.start + 2 * CONTEXT) + CONTEXT
    for kind, start, end in turns:
        if kind in OTHER_ROLES and end - start > 3 * ENDS_OF_OTHERS:
            yield from [(start, start + ENDS_OF_OTHERS), (end - ENDS_OF_OTHERS, end)]
        else:
            yield start, end


def _runs(response: str, turn: Turn, marks: Sequence[Mark], kept: bytearray) -> Iterator[Run | int]:
    """Yield one turn's text, split wherever a mark, a cut or a call's argument begins or ends."""
    marks = [mark for mark in marks if mark.start < turn.end and mark.end > turn.start]
    arguments = arguments_in(response[turn.start : turn.end]) if turn.kind == CALL else []
    new_lines = {turn.start + place for place in arguments if len(arguments) > 1}
    edges = new_lines | {place for mark in marks for place in (mark.start, mark.end)}
    start = turn.start
    while start < turn.end:
        change = kept.find(1 - kept[start], start, turn.end)
        end = turn.end if change < 0 else change
        if kept[start]:
            for left, right in pairwise(
                sorted({start, end, *(e for e in edges if start < e < end)})
            ):
                axes = sorted({mark.axis for mark in marks if mark.start <= left < mark.end})
                yield Run("\n  " * (left in new_lines) + response[left:right], axes)
        else:
            yield end - start
        start = end
