"""A typical line that meets a rule, with the rule's terms marked in it."""

import re
from collections.abc import Sequence

import numpy as np

from unbraid.axes.axis import Part
from unbraid.axes.evidence.observations import Segments
from unbraid.axes.evidence.tokens import Array
from unbraid.axes.readers.base import Batch
from unbraid.axes.readers.rule import places_of
from unbraid.axes.rules.phrases import SENTENCE_END

LINES_COMPARED = 40
LONGEST_LINE = 90  # characters
ENOUGH_WORDS = 8  # a longer line makes no better example


def typical_line(terms: Sequence[str], batch: Batch, among: Array) -> list[Part]:
    """The line with a term, in the flagged responses, whose words most such lines share."""
    rows = np.flatnonzero(among)
    rows = rows[:: len(rows) // LINES_COMPARED + 1]
    places = places_of(terms, batch, np.isin(np.arange(len(among)), rows))
    lines = []
    for row in np.unique(places.row).tolist():
        given = batch.rows.row(row, named=True)
        own = Segments(*(each[places.row == row] for each in places))
        lines.append(_line_around(given.get("whole") or given["response"], own))
    texts = ["".join(text for text, _ in line) for line in lines]
    words = [set(re.findall(r"\w+|\S", each.lower())) for each in texts]

    def likeness(n: int) -> float:
        shared = sum(len(words[n] & other) / max(1, len(words[n] | other)) for other in words)
        return shared * min(len(words[n]), ENOUGH_WORDS) / (1 + texts[n].count("…"))

    return lines[max(range(len(lines)), key=likeness)] if lines else []


def _line_around(text: str, marks: Segments) -> list[Part]:
    """The sentence or line with the first mark, cut to a length that can be read at a glance."""
    first, last = int(marks.start[0]), int(marks.end[0])
    before = [each.end() for each in re.finditer(SENTENCE_END, text[:first])]
    after = re.compile(SENTENCE_END).search(text, max(first, last - 1))
    start, end = max(before, default=0), after.end() if after else len(text)
    left = start if last - start <= LONGEST_LINE else max(start, first - LONGEST_LINE // 3)
    right, parts, place = min(end, left + LONGEST_LINE), list[Part](), left
    for begins, ends in zip(marks.start.tolist(), marks.end.tolist(), strict=True):
        if place <= begins < right:
            parts += [(text[place:begins], False), (text[begins : min(ends, right)], True)]
            place = min(ends, right)
    rest = text[place:right].rstrip() + "…" * bool(text[right:end].strip())
    parts = (
        [("…" * (left > start) + parts[0][0].lstrip(), False), *parts[1:], (rest, False)]
        if parts
        else []
    )
    return [(re.sub(r"\s+", " ", each), is_marked) for each, is_marked in parts if each]


def as_text(line: Sequence[Part]) -> str:
    """The line as plain text, with its terms between « and »."""
    return "".join(f"«{text}»" if is_marked else text for text, is_marked in line)
