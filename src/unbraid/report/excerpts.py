"""A response as a page shows it: in turns, with places marked, and cut if it is long.

The text is split here and not in the browser, since spans count code points and JavaScript's
strings count UTF-16 units.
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
# Of a response that is cut, this many characters stay on each side of a mark.
CONTEXT = 160
# Of a long answer from a tool or a user, this many stay at each end.
ENDS_OF_OTHERS = 300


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


class Mark(NamedTuple):
    start: int
    end: int
    axis: int


class Run(NamedTuple):
    """Text throughout which the same axes show."""

    text: str
    axes: list[int]


class Block(NamedTuple):
    """A turn. A number among its runs counts characters that are left out."""

    kind: str
    runs: list[Run | int]


def excerpt(response: str, marks: Sequence[Mark], most: int) -> list[Block]:
    """With at most `most` of the response's characters. Marks may overlap."""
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
    """The same for one of an axis's contrasting examples, which is stored in marked parts."""
    marks, place = [], 0
    for text, kind in parts:
        if kind is True:
            marks.append(Mark(place, place + len(text), 0))
        place += len(text)
    return excerpt("".join(text for text, _ in parts), marks, most)


def both_ends(text: str, most: int) -> str:
    """A long prompt keeps its end too, since that is where the question usually stands."""
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]} [{len(text) - 2 * half:,} characters left out] {text[-half:]}"


def _kept(length: int, turns: Sequence[Turn], marks: Sequence[Mark], most: int) -> bytearray:
    """For each character, 1 if it is shown."""
    if length <= most:
        return bytearray(b"\1" * length)
    kept, room = bytearray(length), most
    for start, end in _by_worth(length, turns, marks, most):
        start, end = max(start, 0), min(end, length)
        while room and (first := kept.find(0, start, end)) >= 0:
            shown = kept.find(1, first, end)
            count = min(room, (end if shown < 0 else shown) - first)
            kept[first : first + count] = b"\1" * count
            room -= count
    return kept


def _by_worth(
    length: int, turns: Sequence[Turn], marks: Sequence[Mark], most: int
) -> Iterator[tuple[int, int]]:
    """Stretches of a response that is too long, from the one most worth showing to the least."""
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
    """One turn's text, split wherever a mark, a cut or a call's argument begins or ends."""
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
