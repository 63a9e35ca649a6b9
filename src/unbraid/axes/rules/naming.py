"""Describes an axis of rules: names that say exactly what is counted, and a typical line."""

import re
from collections.abc import Sequence

import numpy as np

from unbraid.axes.axis import RESPONSE, SENTENCE, Axis, Part, Value
from unbraid.axes.evidence.tokens import Array, Segments
from unbraid.axes.readers.base import Batch
from unbraid.axes.readers.rule import RuleReader, StepRuleReader, places_of
from unbraid.axes.rules.phrases import SENTENCE_END
from unbraid.axes.rules.rule import term_in_words
from unbraid.axes.spans import values_in

LINES_COMPARED = 40
LONGEST_LINE = 90  # characters
ENOUGH_WORDS = 8  # a longer line makes no better example


def axis_of(reader: RuleReader | StepRuleReader, batch: Batch, source: str) -> Axis:
    """Return the axis that the reader defines, with shares and typical lines from the batch."""
    read, words, (name, names) = reader.read(batch), batch.features.word_counts, names_of(reader)
    given, values = values_in(read), []
    for number, own_name in enumerate(names):
        has, rule = given == number, reader.rule_of(number)
        share = float(has.sum() / max(1, (given >= 0).sum()))
        mean_words = float(np.mean(words[has])) if has.any() else None
        terms = [term_in_words(each) for each in rule.terms] if rule else []
        line = typical_line(rule.terms, batch, has) if rule else []
        values.append(Value(own_name, share, mean_words, terms, rule is None, line))
    unit = SENTENCE if isinstance(reader, StepRuleReader) else RESPONSE
    return Axis(name, values, source, reader=reader, unit=unit)


def names_of(reader: RuleReader | StepRuleReader) -> tuple[str, list[str]]:
    """Return the name of the axis, and the name of each of its values."""
    if isinstance(reader, StepRuleReader):
        rule, percent = reader.rule.name, reader.percent
        name = f"{rule}, in over {percent}% of sentences" if percent else rule
        return name, [f"not: {name}", name]
    names = [rule.name for rule in reader.rules]
    absence = "none of these" if len(names) > 1 else f"not: {names[0]}"
    return " / ".join(names), [absence] * reader.has_an_absence + names


def typical_line(terms: Sequence[str], batch: Batch, among: Array) -> list[Part]:
    """Return the line with a term, in the flagged responses, that is most like the others."""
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

    def typicality(n: int) -> float:
        shared = sum(len(words[n] & other) / max(1, len(words[n] | other)) for other in words)
        return shared * min(len(words[n]), ENOUGH_WORDS) / (1 + texts[n].count("…"))

    return lines[max(range(len(lines)), key=typicality)] if lines else []


def _line_around(text: str, marks: Segments) -> list[Part]:
    """Return the sentence or line with the first mark, cut to be read at a glance."""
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
    if parts:
        parts[0] = "…" * (left > start) + parts[0][0].lstrip(), False
        parts.append((text[place:right].rstrip() + "…" * bool(text[right:end].strip()), False))
    return [(re.sub(r"\s+", " ", each), is_marked) for each, is_marked in parts if each]


def as_text(line: Sequence[Part]) -> str:
    """Return the line as plain text, with its terms between « and »."""
    return "".join(f"«{text}»" if is_marked else text for text, is_marked in line)
