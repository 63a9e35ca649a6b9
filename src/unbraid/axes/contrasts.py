"""Where in a response an axis is decided, and responses to one prompt that show it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from unbraid.axes.axis import Axis
from unbraid.axes.words import START, Array, as_written, words_in
from unbraid.storage.tables import Row

PROMPTS_SHOWN, MOST_PROMPTS_COMPARED = 4, 200
NOT_THE_MODELS = "environment"


def decision_points(axis: Axis, others: Sequence[Axis]) -> Array:
    """In words from the start: where a response first has something that tells its value.

    Where nothing does, it is where two responses that agree on the other axes part.
    """
    if not _shows_in_text(axis):
        return np.array(list(_partings(axis, others)))
    words, first = axis.searched.words, np.full(len(axis.values), np.inf)
    for value in range(axis.count):
        starts, _ = _telling_spans(axis, value)
        np.minimum.at(first, words.rows[starts], words.positions[starts].clip(1))
    return np.asarray(first[np.isfinite(first)])


def contrasts(axis: Axis, others: Sequence[Axis]) -> list[Row]:
    """For some prompts, a response with each value, and its deciding spans."""
    searched, sets = axis.searched, []
    for own in _rows_by_prompt(axis):
        by_value = [own[axis.values[own] == value] for value in np.unique(axis.values[own])]
        if len(by_value) > 1:
            sets.append(_most_alike(by_value, axis, others))
    spans = [_telling_spans(axis, value) for value in range(axis.count)]
    examples = []
    sets.sort(key=lambda rows: (-len(rows), _disagreements(others, rows[0], rows[1])))
    for rows in sets[:PROMPTS_SHOWN]:
        responses = []
        for row, other in zip(rows, [*rows[1:], rows[0]], strict=True):
            if _shows_in_text(axis):
                starts, ends = (e - searched.words.starts[row] - 1 for e in spans[axis.values[row]])
                is_own = (ends >= 0) & (ends < searched.words.lengths[row])
                marked = {
                    n
                    for a, b in zip(starts[is_own], ends[is_own], strict=True)
                    for n in range(a, b + 1)
                }
            else:
                marked = _first_difference(axis, row, other, others)
            responses.append({"value": int(axis.values[row]), "parts": _parts(axis, row, marked)})
        examples.append({"prompt": searched.rows["prompt"][rows[0]], "responses": responses})
    return examples


def _shows_in_text(axis: Axis) -> bool:
    return sum(bool(marker.telling) for marker in axis.markers) >= axis.count - 1


def _telling_spans(axis: Axis, value: int) -> tuple[Array, Array]:
    """The places of the first and last words of the value's markers, in responses that have it."""
    words, marker = axis.searched.words, axis.markers[value]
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


def _rows_by_prompt(axis: Axis) -> list[Array]:
    prompts = axis.searched.prompts
    return [
        np.flatnonzero(prompts == n) for n in range(min(prompts.max() + 1, MOST_PROMPTS_COMPARED))
    ]


def _partings(axis: Axis, others: Sequence[Axis]) -> Iterator[int]:
    words = axis.searched.words
    for rows in _rows_by_prompt(axis):
        found = defaultdict(list)
        for a, b in combinations(rows.tolist(), 2):
            if axis.values[a] != axis.values[b]:
                first, second = (words.of_row(words.exact, row) for row in (a, b))
                shorter = min(len(first), len(second))
                differs = np.append(first[:shorter] != second[:shorter], True)
                found[_disagreements(others, a, b)].append(int(differs.argmax()) + 1)
        yield from found[min(found)][:1] if found else ()


def _disagreements(axes: Sequence[Axis], a: int, b: int) -> int:
    return sum(int(axis.values[a] != axis.values[b]) for axis in axes)


def _most_alike(by_value: Sequence[Array], axis: Axis, others: Sequence[Axis]) -> list[int]:
    """A row of each, clear in its value, and differing in as little else as can be."""
    lengths, sureness = axis.searched.words.lengths, axis.probabilities.max(1).round(1)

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


def _first_difference(axis: Axis, row: int, other: int, others: Sequence[Axis]) -> set[int]:
    """The first words in which a response departs from another, but for other axes' markers."""
    words = axis.searched.words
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


def _parts(axis: Axis, row: int, marked: set[int]) -> list[tuple[str, bool | str]]:
    """The response's whole text, in runs that are marked, not marked, or NOT_THE_MODELS."""
    parts: list[tuple[str, bool | str]] = []

    def extend(piece: str, kind: bool | str) -> None:
        if parts and parts[-1][1] == kind:
            parts[-1] = parts[-1][0] + piece, kind
        elif piece:
            parts.append((piece, kind))

    response = axis.searched.rows.row(row, named=True)
    whole, done = response.get("whole") or response["response"], 0
    for place, (gap, word) in enumerate(as_written(response["response"])):
        # The search saw blanks where the transcript has tags, and the turns of tools and users.
        between, done = whole[done : done + len(gap)], done + len(gap) + len(word)
        is_marked = place in marked and bool(word.strip())
        is_inside_a_mark = is_marked and bool(parts) and parts[-1][1] is True
        extend(between, NOT_THE_MODELS if between.strip() else is_inside_a_mark)
        extend(word, is_marked)
    return parts
