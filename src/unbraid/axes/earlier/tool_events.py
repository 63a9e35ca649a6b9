"""What an agent does: its calls, their order, what came back, and what it did after that.

Nothing here knows what an error looks like. A reply is known by the words that open its lines, so
the kinds of reply that recur, errors among them, are found as anything else is.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from unbraid.axes.evidence.base import Source
from unbraid.axes.evidence.code import LINE_OF_CODE
from unbraid.axes.evidence.observations import Observations, Occurrences, Segments, Text
from unbraid.axes.evidence.tool_calls import NO_CALL, WORD, Act, acts_in
from unbraid.reading.transcripts import MODEL, Span
from unbraid.storage.tables import Row

MOST_TIMES, LINES_OF_A_REPLY, WORDS_OF_A_STOCK_REPLY = 4, 2, 8
# These stand where a tool's name would.
ANY_CODE, SAME_TOOL, OTHER_TOOL = "(code)", "(same)", "(other)"


@dataclass(frozen=True)
class ToolCalls(Source):
    has_own_segments = True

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


def _events(row: Row) -> Iterator[tuple[Act, list[str]]]:
    """Yields each act of a response, with its features."""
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
