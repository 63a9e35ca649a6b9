"""What an agent does: its calls, their order, what came back, and what it did after that.

Nothing here knows what an error looks like. A reply is known by the words that open its lines, so
the kinds of reply that recur, errors among them, are found as anything else is.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl

from unbraid.axes.evidence.base import Source
from unbraid.axes.evidence.code import LINE_OF_CODE
from unbraid.axes.evidence.observations import Observations, Occurrences, Segments, Text
from unbraid.axes.evidence.tokens import Array
from unbraid.reading.transcripts import MODEL, Span, has_tools_or_turns
from unbraid.storage.tables import Row

# A call that is written in the text: a fenced block, or a tag that follows no word. It runs to the
# next tag, since the closing one is often a stop sequence, and so is cut off.
WRITTEN_CALL = re.compile(
    r"(?<!\w)<([A-Za-z][\w-]+)(?: \w+=[^<>]*)?>.*?(?=</?[A-Za-z][\w-]+>|\Z)|```(\w+)\n.*?```",
    re.DOTALL,
)
WORD = re.compile(r"[^\W\d_]+(?:'[a-z]+)?")
LEAST_SHARE_OF_TRANSCRIPTS = 0.02  # among a table's responses
MOST_TIMES, LINES_OF_A_REPLY, WORDS_OF_A_STOCK_REPLY, LONGEST_NAME = 4, 2, 8, 40
# These stand where a tool's name would.
NO_CALL, ANY_CODE, SAME_TOOL, OTHER_TOOL = "(text)", "(code)", "(same)", "(other)"
# How each kind of feature is put in words. Where several mark a strategy, the first names it.
WORDINGS = {
    "does": "uses {0}",
    "awaits": "uses {0} and waits for the reply",
    "together": "uses {0} and {1} in one turn",
    "times": "uses {0} {1} times or more",
    "repeats": "repeats {0} word for word",
    "then": "uses {0}, then {1}",
    "begins": "begins with {0}",
    "ends": "ends with {0}",
    "reply": "gets a reply like “{0} …”",
    "after": "after a reply like “{0} …”, uses {1}",
}
STAND_INS = {
    NO_CALL: "plain text",
    ANY_CODE: "code",
    SAME_TOOL: "the same tool",
    OTHER_TOOL: "another tool",
}


class Act(NamedTuple):
    """A call, a turn of the model's without one, or a reply."""

    start: int
    end: int
    role: str
    tool: str = NO_CALL


@dataclass(frozen=True)
class ToolCalls(Source):
    looks_for = "tool calls: their order, their replies, and what follows a reply"
    has_own_segments = True

    def suits(self, rows: pl.DataFrame) -> bool:
        if "spans" not in rows.columns:
            return False
        count = sum(map(has_tools_or_turns, rows["spans"].drop_nulls().to_list()))
        return count > LEAST_SHARE_OF_TRANSCRIPTS * len(rows)

    def observe(self, text: Text) -> Observations:
        segments: list[tuple[int, int, int]] = []
        names, owners = list[str](), list[int]()
        for number, row in enumerate(text.rows.iter_rows(named=True)):
            for act, features in _events(row):
                names += features
                owners += [len(segments)] * len(features)
                segments.append((number, act.start, act.end))
        found = pl.Series(names, dtype=pl.String), np.arange(len(names)), np.array(owners, np.int32)
        places = np.array(segments, np.int32).reshape(-1, 3)
        return Observations(Segments(*places.T), [Occurrences(*found)])

    def name_for(self, features: Sequence[str]) -> str:
        best = min(features, key=lambda e: (list(WORDINGS).index(e.split()[0]), -len(e)))
        kind, *words = best.split()
        if kind in ("reply", "after"):
            words[0] = words[0].replace("_", " ")
        return WORDINGS[kind].format(*(STAND_INS.get(word, word) for word in words))

    def is_a_choice(self, feature: str, holders: Callable[[str], Array]) -> bool:
        kind, _, tool = feature.partition(" ")
        if kind != "awaits":
            return kind not in ("reply", "after")
        if tool == ANY_CODE:  # to have code run, by whichever tool
            return True
        # A call gets no reply if the model goes on by itself, or if the environment ends the run,
        # as a grader does on a right answer. A call that every response makes has no feature.
        calls = holders(f"does {tool}")
        unanswered = (calls | ~calls.any()) & ~holders(feature)
        return bool(2 * (unanswered & holders(f"together {tool}")).sum() >= unanswered.sum())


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


def _events(row: Row) -> Iterator[tuple[Act, list[str]]]:
    """Each act of a response, with its features."""
    whole = row.get("whole") or row["response"]
    spans = row.get("spans") or [Span(role=MODEL, kind="text", start=0, end=len(whole))]
    acts, times, seen = list(acts_in(whole, spans)), Counter[str](), set[str]()
    final = max((n for n, act in enumerate(acts) if act.role == MODEL), default=-1)
    last_tool, replies = None, list[str]()
    for n, act in enumerate(acts):
        said, tool = whole[act.start : act.end], act.tool
        if act.role != MODEL:
            # After plain text, a user's turn may be a person's. Only a stock one recurs whole.
            is_a_result = act.role != "user" or last_tool not in (None, NO_CALL)
            replies = _openings(said) if is_a_result else _first_words(said)
            yield act, [f"reply {each}" for each in replies]
            continue
        times[tool] += 1
        found = [f"does {tool}", f"then {last_tool} {tool}" if last_tool else f"begins {tool}"]
        found += [f"times {tool} {times[tool]}"] * (1 < times[tool] <= MOST_TIMES)
        found += [f"repeats {tool}"] * (said in seen) + [f"ends {tool}"] * (n == final)
        if n and acts[n - 1].role == MODEL:
            found.append(f"together {last_tool} {tool}")
        # A model may write a call and then make up its result.
        if n + 1 < len(acts) and acts[n + 1].role != MODEL:
            found += [f"awaits {tool}"]
            found += [f"awaits {ANY_CODE}"] * bool(re.search(LINE_OF_CODE, said))
        follows = SAME_TOOL if tool == last_tool else OTHER_TOOL
        found += [f"after {each} {follows}" for each in replies if "_" not in each]
        seen.add(said)
        last_tool, replies = tool, []
        yield act, found


def _first_words(reply: str) -> list[str]:
    words = WORD.findall(reply[:200].lower())[:WORDS_OF_A_STOCK_REPLY]
    return ["_".join(words)] if words else []


def _openings(reply: str) -> list[str]:
    """The first word, and the first two, of a reply's first lines and of its last ones."""
    lines, found = [line.strip() for line in reply.splitlines() if line.strip()], []
    for line in lines[:LINES_OF_A_REPLY] + lines[LINES_OF_A_REPLY:][-LINES_OF_A_REPLY:]:
        signs = "".join(line[:2].split()).strip("0123456789.")
        words = WORD.findall(line[:80].lower())[:2] or [signs or "0"]
        found += [words[0], "_".join(words)]
    return list(dict.fromkeys(found))
