"""A response as a page holds it: in turns, with places marked, and cut if it is very long."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TypedDict

import numpy as np

from unbraid.axes.evidence.agent_facts import WRITTEN_CALL
from unbraid.reading.transcripts import MODEL, Span, has_tools_or_turns

# The kinds of turn. Any other turn is of the kind of its role.
PROSE, CODE, REASONING, CALL, REPLY = "prose", "code", "reasoning", "call", "tool"
LINE_OF_CODE = re.compile(r"^(?:\t|  +[^-*\s\d])|[;{}]$", re.MULTILINE)
# A chat template often writes the opening tag itself, and a length limit may cut the closing one.
THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)|\A.*?</think>", re.DOTALL)
FENCED = re.compile(r"^[ \t]*```.*?(?:\n[ \t]*```|\Z)", re.DOTALL | re.MULTILINE)
THOUGHT_TAGS = ("think", "thinking", "thought", "reasoning")
CLOSING_TAG = re.compile(r"</[\w-]+>")
CALL_OPENING = re.compile(r"[\w.-]*\(\{\s*")
SEPARATOR = re.compile(r"\s*[:,]\s*")
# When a response is cut, this many characters stay on each side of a mark.
CONTEXT = 160
# When a long reply from a tool or a user is cut, this many characters stay at each end.
ENDS_OF_OTHERS = 300


class Turn(NamedTuple):
    start: int
    end: int
    kind: str


class Mark(NamedTuple):
    start: int
    end: int
    axis: int


class Excerpt(TypedDict):
    """A response for a page's script. Offsets count UTF-16 units of `text`, as JavaScript does."""

    text: str
    turns: list[Turn]
    marks: list[Mark]
    cuts: list[tuple[int, int]]  # each offset at which characters are left out, and their number
    breaks: list[int]  # the offsets at which a call's arguments begin


def excerpt(
    response: str, spans: Sequence[Span] | None, marks: Sequence[Mark], most: int
) -> Excerpt:
    """Lay out the response, keeping at most `most` of its characters. Marks may overlap."""
    turns, cuts = list(turns_in(response, spans)), []
    breaks = [
        start + each
        for start, end, kind in turns
        for each in (_arguments_in(response[start:end]) if kind == CALL else ())
    ]
    codes = np.frombuffer(response.encode("utf-32-le", "replace"), np.uint32)
    widths = 1 + (codes > 0xFFFF)
    if len(response) > most:
        is_kept = np.frombuffer(_kept(len(response), turns, marks, most), bool)
        response, widths = codes[is_kept].tobytes().decode("utf-32-le"), widths * is_kept
        cuts = (
            np.flatnonzero(np.diff(~is_kept, prepend=False, append=False)).reshape(-1, 2).tolist()
        )
    offsets = np.append(0, widths.cumsum())

    def at(place: int) -> int:
        return int(offsets[min(place, len(codes))])

    return Excerpt(
        text=response,
        turns=[Turn(at(a), at(b), kind) for a, b, kind in turns if at(a) < at(b)],
        marks=[Mark(at(a), at(b), axis) for a, b, axis in marks if at(a) < at(b)],
        cuts=[(at(start), end - start) for start, end in cuts],
        breaks=[at(each) for each in breaks if at(each) < at(each + 1)],
    )


def turns_in(response: str, spans: Sequence[Span] | None) -> Iterator[Turn]:
    """Yield the turns in order. `spans` are a transcript's parts, or None for plain text.

    Some agents write their calls as tags or fenced blocks, and get the results as a user's message.
    """
    is_a_transcript, follows_a_call = has_tools_or_turns(spans), False
    for span in spans or [Span(role=MODEL, kind="text", start=0, end=len(response))]:
        start, end, role = span["start"], span["end"], span["role"]
        if role != MODEL:
            yield Turn(start, end, REPLY if follows_a_call and role == "user" else role)
            follows_a_call = False
        elif span["kind"] != "text":
            yield Turn(start, end, span["kind"])
        else:
            own = list(_parts_of_text(response, start, end, is_a_transcript))
            follows_a_call = any(each.kind == CALL for each in own)
            yield from own


def _parts_of_text(response: str, start: int, end: int, has_calls: bool) -> Iterator[Turn]:
    """Divide the model's text into its reasoning, its calls or blocks of code, and the rest."""
    if thinking := THINKING.match(response[start:end]):
        yield Turn(start, start := start + thinking.end(), REASONING)
    for block in (WRITTEN_CALL if has_calls else FENCED).finditer(response[(first := start) : end]):
        if first + block.start() < start:
            continue
        yield from _plain(response, start, first + block.start())
        closing = CLOSING_TAG.match(response, first + block.end(), end) if has_calls else None
        start = closing.end() if closing else first + block.end()
        kind = CODE if not has_calls else REASONING if block[1] in THOUGHT_TAGS else CALL
        yield Turn(first + block.start(), start, kind)
    yield from _plain(response, start, end)


def _plain(response: str, start: int, end: int) -> Iterator[Turn]:
    """Yield this stretch of the model's text, if it has any, without the blank lines around it."""
    text = response[start:end]
    if text.strip():
        start, text = end - len(text.lstrip("\n")), text.strip("\n")
        is_code = 3 * len(LINE_OF_CODE.findall(text)) > text.count("\n") > 0
        yield Turn(start, start + len(text), CODE if is_code else PROSE)


def _arguments_in(call: str) -> list[int]:
    """Return the offset of each argument in `name({"key": value, …})`, if it has several."""
    places: list[int] = []
    decoder, before = json.JSONDecoder(), CALL_OPENING.match(call)
    with suppress(ValueError, RecursionError):
        # Keys and values alternate, with a separator before each.
        while before:
            end = decoder.raw_decode(call, before.end())[1]
            places.append(before.end())
            before = SEPARATOR.match(call, end)
    return places[::2] if len(places) > 2 else []


def both_ends(text: str, most: int) -> str:
    """Shorten a text in the middle, since a long prompt's question usually comes at its end."""
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]} [{len(text) - 2 * half:,} characters left out] {text[-half:]}"


def _kept(length: int, turns: Sequence[Turn], marks: Sequence[Mark], most: int) -> bytearray:
    """Return a mask of the characters that are shown."""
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
    before = 0  # a turn is kept with the tags before it, so that no cut falls between two turns
    for start, end, kind in turns:
        if kind not in (PROSE, CODE, REASONING, CALL) and end - start > 3 * ENDS_OF_OTHERS:
            yield from [(before, start + ENDS_OF_OTHERS), (end - ENDS_OF_OTHERS, end)]
        else:
            yield before, end
        before = end
