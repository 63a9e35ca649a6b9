"""Where in a response an axis is decided, and responses to one prompt that show it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, groupby
from operator import itemgetter

import numpy as np
import polars as pl

from unbraid.axes.axis import Contrast, Example, Part
from unbraid.axes.evidence.words import split
from unbraid.axes.features import START, Array, words_in
from unbraid.axes.search.candidate import Candidate
from unbraid.storage.tables import Row

PROMPTS_SHOWN, MOST_PROMPTS_COMPARED = 4, 200
NOT_THE_MODELS = "environment"
Span = tuple[int, int]


def decision_points(axis: Candidate, others: Sequence[Candidate]) -> Array:
    """In words from the start: where each response first has something that tells its value.

    Where nothing does, it is where two responses that agree on the other axes part.
    """
    rows, words = axis.context.rows, axis.context.features
    if axis.reader.spans("") is not None:
        spans = ((text, axis.reader.spans(text)) for text in rows["response"])
        return _words_up_to([text[: own[0][0] + 1] for text, own in spans if own])
    if not _shows_in_text(axis):
        return np.array(list(_partings(axis, others)))
    first = np.full(len(axis.values), np.inf)
    for value in range(axis.count):
        starts, _ = _telling_spans(axis, value)
        np.minimum.at(first, words.rows[starts], words.positions[starts].clip(1))
    # The features of other evidence come after the words, wherever in the text they show.
    for place in np.flatnonzero(np.isfinite(first) & (first > words.word_counts)).tolist():
        row = rows.row(place, named=True)
        feature = axis.context.batch.vocabulary.located(row)[int(first[place]) - 1]
        first[place] = _words_up_to([row["response"][: feature.start + 1]])[0]
    return np.asarray(first[np.isfinite(first)])


def contrasts(axis: Candidate, others: Sequence[Candidate]) -> list[Contrast]:
    """For some prompts, a response with each value, and its deciding spans."""
    sets = []
    for own in _rows_by_prompt(axis):
        by_value = [own[axis.values[own] == value] for value in np.unique(axis.values[own])]
        if len(by_value) > 1:
            sets.append(_most_alike(by_value, axis, others))
    sets.sort(key=lambda rows: (-len(rows), _disagreements(others, rows[0], rows[1])))
    telling = [_telling_spans(axis, value) for value in range(axis.count)]

    def example(place: int, compared_with: int) -> Example:
        words, row = axis.context.features, axis.context.rows.row(place, named=True)
        if (spans := axis.reader.spans(row["response"])) is None:
            if _shows_in_text(axis):
                starts, ends = (e - words.starts[place] - 1 for e in telling[axis.values[place]])
                is_own = (ends >= 0) & (ends < words.lengths[place])
                runs = map(range, starts[is_own].clip(0), ends[is_own] + 1)
                marked = {number for run in runs for number in run}
            else:
                marked = _first_difference(axis, place, compared_with, others)
            located = axis.context.batch.vocabulary.located(row)
            spans = [located[n][1:] for n in marked if located[n].name.strip()]
        return Example(value=int(axis.values[place]), parts=_parts(row, spans))

    return [
        Contrast(
            prompt=axis.context.rows["prompt"][rows[0]],
            responses=list(map(example, rows, [*rows[1:], rows[0]])),
        )
        for rows in sets[:PROMPTS_SHOWN]
    ]


def _words_up_to(beginnings: list[str]) -> Array:
    return split(pl.Series(beginnings, dtype=pl.String)).list.len().to_numpy().clip(1)


def _shows_in_text(axis: Candidate) -> bool:
    return sum(bool(marker.telling) for marker in axis.markers) >= axis.count - 1


def _telling_spans(axis: Candidate, value: int) -> tuple[Array, Array]:
    """The places of the first and last words of the value's markers, in responses that have it."""
    words, marker = axis.context.features, axis.markers[value]
    if not marker.telling:
        return np.zeros(0, dtype=int), np.zeros(0, dtype=int)
    keys = np.sort(marker.telling)
    ends, indices = words.occurrences(keys)
    starts = ends + 1 - np.array([len(words_in(key)) for key in keys.tolist()])[indices]
    for phrase in marker.phrases:
        whole = words.places_of(phrase)
        starts, ends = np.append(starts, whole), np.append(ends, whole + len(phrase) - 1)
    is_own = axis.values[words.rows[ends]] == value
    return starts[is_own], ends[is_own]


def _rows_by_prompt(axis: Candidate) -> list[Array]:
    prompts = axis.context.prompts
    return [
        np.flatnonzero(prompts == n) for n in range(min(prompts.max() + 1, MOST_PROMPTS_COMPARED))
    ]


def _partings(axis: Candidate, others: Sequence[Candidate]) -> Iterator[int]:
    words = axis.context.features
    for rows in _rows_by_prompt(axis):
        found = defaultdict(list)
        for a, b in combinations(rows.tolist(), 2):
            if axis.values[a] != axis.values[b]:
                first, second = (words.of_row(words.exact, row) for row in (a, b))
                shorter = min(len(first), len(second))
                differs = np.append(first[:shorter] != second[:shorter], True)
                found[_disagreements(others, a, b)].append(int(differs.argmax()) + 1)
        yield from found[min(found)][:1] if found else ()


def _disagreements(axes: Sequence[Candidate], a: int, b: int) -> int:
    return sum(int(axis.values[a] != axis.values[b]) for axis in axes)


def _most_alike(
    by_value: Sequence[Array], axis: Candidate, others: Sequence[Candidate]
) -> list[int]:
    """A response with each value: clear cases, which differ in as little else as can be."""
    lengths, sureness = axis.context.features.word_counts, axis.probabilities.max(1).round(1)

    typical = np.median(lengths[np.concatenate(by_value)])

    def cost(a: int, b: int) -> tuple[float, int, float]:
        return (
            -sureness[a] - sureness[b],
            _disagreements(others, a, b),
            abs(lengths[a] - typical) + abs(lengths[b] - typical),
        )

    sets = [
        [a, *(min(rows, key=lambda b: cost(a, b)) for rows in by_value[1:])] for a in by_value[0]
    ]
    best = min(sets, key=lambda rows: tuple(np.sum([cost(rows[0], b) for b in rows[1:]], axis=0)))
    return list(map(int, best))


def _first_difference(
    axis: Candidate, row: int, other: int, others: Sequence[Candidate]
) -> set[int]:
    """The first words in which a response departs from another, but for other axes' markers."""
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
    differing = own[shared : shared + 3].tolist()
    return set(range(differing[0], differing[-1] + 1)) if differing else set()


def _parts(row: Row, spans: Sequence[Span]) -> list[Part]:
    """The response's whole text, in runs that are marked, not marked, or NOT_THE_MODELS."""
    own, whole = row["response"], row.get("whole") or row["response"]
    kinds: list[bool | str] = [False] * len(whole)
    # The search saw blanks where the transcript has tags, and the turns of tools and users.
    for gap in re.finditer(r"[^\S\n]+", own):
        if whole[gap.start() : gap.end()].strip():
            kinds[gap.start() : gap.end()] = [NOT_THE_MODELS] * len(gap[0])
    end_before = None
    for start, end in sorted(spans):
        if end_before is not None and not whole[end_before:start].strip(" \t"):
            start = min(start, end_before)  # neighbours share one mark
        kinds[start:end], end_before = [True] * (end - start), end
    runs = groupby(zip(whole, kinds, strict=True), key=itemgetter(1))
    return [("".join(character for character, _ in run), kind) for kind, run in runs]
