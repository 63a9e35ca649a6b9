"""Finds exact facts about a transcript: its calls, their number and order, and what came back.

Stored rules hold these names, so a change to what a fact means needs a new name.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import polars as pl

from unbraid.axes.evidence.base import Evidence, Feature
from unbraid.axes.evidence.code_facts import LINE_OF_CODE
from unbraid.reading.transcripts import MODEL, Span, has_tools_or_turns
from unbraid.storage.tables import Row

LEAST_SHARE_OF_TRANSCRIPTS = 0.02  # among a table's responses
TIMES = (2, 3, 4, 6, 10)
REPLY = "gets a reply with a line that begins"
WORDS_OF_A_REPLY = 4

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


@dataclass(frozen=True)
class AgentFacts(Evidence):
    looks_for = "tool calls: their number, their order and their replies"
    reads_turns = True

    def suits(self, rows: pl.DataFrame) -> bool:
        if "spans" not in rows.columns:
            return False
        count = sum(map(has_tools_or_turns, rows["spans"].drop_nulls().to_list()))
        return count > LEAST_SHARE_OF_TRANSCRIPTS * len(rows)

    def features(self, row: Row) -> list[Feature]:
        whole, acts = acts_in(row)
        found = [Feature(name, act.start, act.end) for act, name in _of_calls(whole, acts)]
        return found + [e for act in acts if act.role != MODEL for e in _of_reply(whole, act)]

    def implies(self, name: str, other: str) -> bool:
        """Whether `name` extends `other`, as "calls sql first" extends "calls sql"."""
        return f"{name} ".startswith(f"{other} ") and not self.is_the_environments(name)

    def is_the_environments(self, name: str) -> bool:
        return name.startswith(REPLY)


def _of_calls(whole: str, acts: Sequence[Act]) -> Iterator[tuple[Act, str]]:
    times, seen, last = Counter[str](), set[str](), None
    for place, act in enumerate(acts):
        if act.role != MODEL or act.tool == NO_CALL:
            continue
        said = whole[act.start : act.end].strip()
        verb, tool = _in_words(act.tool, said)
        has_code = re.search(LINE_OF_CODE, said)
        times[tool] += 1
        yield act, f"{verb} {tool}"
        if times[tool] in TIMES:
            yield act, f"{verb} {tool} {times[tool]} times or more"
        if said in seen:
            yield act, "repeats a call"
        if place + 1 == len(acts) or acts[place + 1].role != MODEL:
            yield act, f"ends a turn with {tool}"
        if place + 1 < len(acts) and acts[place + 1].role != MODEL and has_code:
            yield act, "sends code and waits for the reply"
        if last is None:
            yield act, f"{verb} {tool} first"
        elif acts[place - 1].role == MODEL:
            yield act, f"{last[0]} {last[1]} and then {tool} in one turn"
        if last not in (None, (verb, tool)):
            yield act, f"{last[0]} {last[1]} and then {tool}"
        seen.add(said)
        last = verb, tool


def _in_words(tool: str, call: str) -> tuple[str, str]:
    """Return a verb and its object. A tag or a fenced block may be no call, so it is "written"."""
    if call.startswith(f"<{tool}"):
        return "writes", f"<{tool}>"
    return ("writes", f"a {tool} block") if call.startswith("```") else ("calls", tool)


def _of_reply(whole: str, reply: Act) -> Iterator[Feature]:
    start = reply.start
    for line in whole[reply.start : reply.end].split("\n"):
        ends = [each.end() for each in WORD.finditer(line[:80])][:WORDS_OF_A_REPLY]
        for end in {*ends[:1], *ends[-1:]}:
            yield Feature(f"{REPLY} “{' '.join(line[:end].split())}”", start, start + end)
        start += len(line) + 1


def acts_in(row: Row) -> tuple[str, list[Act]]:
    """Return the whole text of a response, and its acts in order."""
    whole, acts = row.get("whole") or row["response"], list[Act]()
    spans = row.get("spans") or [Span(role=MODEL, kind="text", start=0, end=len(whole))]
    for role, turn in groupby(spans, key=lambda span: span["role"]):
        own = list(turn)
        if role == MODEL:
            calls = [call for span in own for call in _calls(whole, span)]
            acts += calls or [Act(own[0]["start"], own[-1]["end"], role)]
        else:
            acts += [Act(span["start"], span["end"], role) for span in own]
    return whole, acts


def _calls(whole: str, span: Span) -> Iterator[Act]:
    start, end = span["start"], span["end"]
    if span["kind"] == "call":
        name = "_".join(whole[start:end].partition("(")[0][:LONGEST_NAME].split())
        yield Act(start, end, MODEL, name or "(unnamed)")
    elif span["kind"] == "text":
        for found in WRITTEN_CALL.finditer(whole[start:end]):
            yield Act(start + found.start(), start + found.end(), MODEL, found[1] or found[2])
