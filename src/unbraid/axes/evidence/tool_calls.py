"""The acts in a transcript: the model's calls, its turns without one, and the replies."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from unbraid.reading.transcripts import MODEL, Span

# A call that is written in the text: a fenced block, or a tag that follows no word. It runs to the
# next tag, since the closing one is often a stop sequence, and so is cut off.
WRITTEN_CALL = re.compile(
    r"(?<!\w)<([A-Za-z][\w-]+)(?: \w+=[^<>]*)?>.*?(?=</?[A-Za-z][\w-]+>|\Z)|```(\w+)\n.*?```",
    re.DOTALL,
)
WORD = re.compile(r"[^\W\d_]+(?:'[a-z]+)?")
LONGEST_NAME = 40  # characters, of a tool
NO_CALL = "(text)"  # stands where a tool's name would


class Act(NamedTuple):
    """A call, a turn of the model's without one, or a reply."""

    start: int
    end: int
    role: str
    tool: str = NO_CALL


def acts_in(whole: str, spans: Sequence[Span]) -> Iterator[Act]:
    for role, turn in groupby(spans, key=lambda span: span["role"]):
        own = list(turn)
        if role != MODEL:
            yield from (Act(span["start"], span["end"], role) for span in own)
        elif calls := [call for span in own for call in _calls(whole, span)]:
            yield from calls
        else:
            yield Act(own[0]["start"], own[-1]["end"], role)


def _calls(whole: str, span: Span) -> Iterator[Act]:
    start, end = span["start"], span["end"]
    if span["kind"] == "call":
        name = "_".join(whole[start:end].partition("(")[0][:LONGEST_NAME].split())
        yield Act(start, end, MODEL, name or "(unnamed)")
    elif span["kind"] == "text":
        for found in WRITTEN_CALL.finditer(whole[start:end]):
            yield Act(start + found.start(), start + found.end(), MODEL, found[1] or found[2])
