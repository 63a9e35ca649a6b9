"""Where in a response an axis is decided, and responses to one prompt that show it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise

import numpy as np

from unbraid.axes.axis import Contrast, Example, Part
from unbraid.axes.evidence.base import in_one_order
from unbraid.axes.evidence.tokens import firsts
from unbraid.axes.features import START, Array
from unbraid.axes.readers.base import Reader
from unbraid.axes.search.candidate import Candidate
from unbraid.storage.tables import Row

PROMPTS_SHOWN, MOST_PROMPTS_COMPARED = 4, 60
NOT_THE_MODELS = "environment"
KINDS: list[bool | str] = [False, True, NOT_THE_MODELS]
Span = tuple[int, int]


def decision_points(axis: Candidate, others: Sequence[Candidate]) -> Array:
    """In words from the start: where each response first has something that tells its value.

    Where nothing does, it is where two responses that agree on the other axes part.
    """
    if not _shows_in_text(axis):
        return np.array(list(_partings(axis, others)))
    words, first = axis.context.features, axis.spans.unique("row", keep="first")
    rows = first["row"].to_numpy()
    ends = in_one_order(words.rows, words.end_characters)
    place = ends.searchsorted(in_one_order(rows, first["start"].to_numpy()), "right")
    return np.asarray(place - words.starts[rows])


def contrasts(axis: Candidate, others: Sequence[Candidate]) -> list[Contrast]:
    """For some prompts, a response with each value, and its deciding spans."""
    context, elsewhere = axis.context, _values_on(others, len(axis.values))
    sets = [_most_alike(rows, axis, elsewhere) for rows in _rows_where_it_varies(axis)]
    sets.sort(key=lambda rows: (-len(rows), (elsewhere[rows[0]] != elsewhere[rows[1]]).sum()))

    def example(place: int, compared_with: int) -> Example:
        row = context.rows.row(place, named=True)
        if _shows_in_text(axis):
            spans = axis.spans.filter(row=place).select("start", "end").rows()
        else:
            marked = context.features.stretches(
                _first_difference(axis, place, compared_with, others)
            )
            spans = list(zip(marked.start.tolist(), marked.end.tolist(), strict=True))
        shown = Example(value=int(axis.values[place]), parts=_parts(row, spans))
        return shown | {"prompt": row["prompt"]} if context.pools_prompts else shown

    return [
        Contrast(
            prompt=context.rows["prompt"][rows[0]],
            responses=list(map(example, rows, [*rows[1:], rows[0]])),
        )
        for rows in sets[:PROMPTS_SHOWN]
    ]


def _shows_in_text(axis: Candidate) -> bool:
    return type(axis.reader).spans is not Reader.spans


def _values_on(axes: Sequence[Candidate], responses: int) -> Array:
    """[responses, axes]."""
    return np.array([axis.values for axis in axes], dtype=int).reshape(len(axes), responses).T


def _rows_where_it_varies(axis: Candidate) -> Iterator[Array]:
    """The responses to each of the first prompts that have several of its values."""
    prompts = axis.context.prompts
    values_on_prompt = (axis.context.by_prompt.totals(np.eye(axis.count)[axis.values]) > 0).sum(1)
    for prompt in np.flatnonzero(values_on_prompt > 1)[:MOST_PROMPTS_COMPARED]:
        yield np.flatnonzero(prompts == prompt)


def _partings(axis: Candidate, others: Sequence[Candidate]) -> Iterator[int]:
    words, elsewhere = axis.context.features, _values_on(others, len(axis.values))
    for rows in _rows_where_it_varies(axis):
        found = defaultdict(list)
        for a, b in combinations(rows.tolist(), 2):
            if axis.values[a] != axis.values[b]:
                first, second = (words.of_row(words.exact, row) for row in (a, b))
                shorter = min(len(first), len(second))
                differs = np.append(first[:shorter] != second[:shorter], True)
                found[(elsewhere[a] != elsewhere[b]).sum()].append(int(differs.argmax()) + 1)
        yield found[min(found)][0]


def _most_alike(rows: Array, axis: Candidate, elsewhere: Array) -> list[int]:
    """Of one prompt's `rows`, one with each value: clear cases that differ in little else.

    `elsewhere` has the responses' values on the other axes.
    """
    lengths, others = axis.context.features.word_counts[rows], elsewhere[rows]
    oddness = np.abs(lengths - np.median(lengths))
    # Doubt counts before disagreements on other axes, and those before an unusual length.
    own = (1 - axis.probabilities[rows].max(1).round(1)) * 1e4 + oddness / (2 * oddness.max() + 1)
    costs = own[:, None] + own + (others[:, None] != others).sum(2)
    first, *rest = (np.flatnonzero(axis.values[rows] == e) for e in np.unique(axis.values[rows]))
    best = first[np.sum([costs[first][:, each].min(1) for each in rest], axis=0).argmin()]
    return [int(rows[e]) for e in (best, *(each[costs[best, each].argmin()] for each in rest))]


def _first_difference(axis: Candidate, row: int, other: int, others: Sequence[Candidate]) -> Array:
    """The places at which a response first departs from another, but for other axes' markers."""
    words = axis.context.features
    skipped = [START, *(word for each in others for word in each.marking_words)]
    own, theirs = (
        np.flatnonzero(~np.isin(words.of_row(words.ids, n), skipped)) for n in (row, other)
    )
    a, b = (
        words.of_row(words.exact, n)[kept].tolist() for n, kept in [(row, own), (other, theirs)]
    )
    shared = next(
        (n for n, pair in enumerate(zip(a, b, strict=False)) if pair[0] != pair[1]), len(b)
    )
    differing = own[shared : shared + 3] + words.starts[row] + 1
    return np.arange(differing[0], differing[-1] + 1) if len(differing) else differing


def _parts(row: Row, spans: Sequence[Span]) -> list[Part]:
    """The response's whole text, in runs that are marked, not marked, or NOT_THE_MODELS."""
    own, whole = row["response"], row.get("whole") or row["response"]
    whole = whole[: len(own)]  # of a very long response, only the start is searched
    kinds = np.zeros(len(whole), np.int8)  # places in KINDS
    # The search saw blanks where the transcript has tags, and the turns of tools and users.
    for gap in re.finditer(r"[^\S\n]+", own) if row.get("whole") else ():
        if whole[gap.start() : gap.end()].strip():
            kinds[gap.start() : gap.end()] = KINDS.index(NOT_THE_MODELS)
    end_before = None
    for start, end in sorted(spans):
        if end_before is not None and not whole[end_before:start].strip(" \t"):
            start = min(start, end_before)  # neighbours share one mark
        kinds[start:end], end_before = KINDS.index(True), end
    edges = [*np.flatnonzero(firsts(kinds)).tolist(), len(whole)]
    return [(whole[start:end], KINDS[kinds[start]]) for start, end in pairwise(edges)]
