"""What an exported adapter does on held-out prompts, beside the base model and the generator."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from math import sqrt
from statistics import fmean
from typing import NamedTuple

from unbraid.analysis.verifying.functions import Case
from unbraid.analysis.verifying.verifiers import Judge
from unbraid.axes.readers.taught import TaughtReader
from unbraid.axes.strategies import NamedAxis
from unbraid.model.steering.readers import Readers
from unbraid.settings.schema import Verifier
from unbraid.storage.tables import Row

# Another axis has moved if a value's share differs by this many standard errors.
CLEAR, MOST_MOVES, SAMPLES_SHOWN = 3, 5, 3


class Figures(NamedTuple):
    """The figures of one model's responses."""

    control: float | None
    tokens: float
    finished: float
    score: float | None


class Move(NamedTuple):
    axis: str
    value: str | int
    before: float  # the value's share of the base model's responses
    after: float  # and of the adapter's


@dataclass(frozen=True)
class Effects:
    responses: int
    figures: Mapping[str, Figures]  # of the base model, the generator and the adapter, in order
    moves: Sequence[Move] | None  # None if no other axis could be read
    samples: Sequence[str]
    precision: float | None  # of the reader, if an axis that was asked for is taught


def effects(
    base: Sequence[Row],
    generator: Sequence[Row],
    adapter: Sequence[Row],
    readers: Readers | None,
    group: int,
    axes: Sequence[NamedAxis],
    asked: Mapping[int, int],
    verifier: Verifier | None,
) -> Effects:
    """Compare three models' responses to the same prompts. The rows have their prompts' fields."""
    readable, figures, read = readers.readable(group) if readers else [], {}, []
    for name, rows in {"base model": base, "generator": generator, "adapter": adapter}.items():
        read.append(readers.values(group, readable, rows) if readers else [])
        control = fmean(asked.items() <= e.items() for e in read[-1]) if asked else None
        tokens = fmean(len(row["response_ids"]) for row in rows)
        finished = fmean(row["finished"] for row in rows)
        figures[name] = Figures(control, tokens, finished, verifier and _score(rows, verifier))
    others = {index: axes[index] for index in readable if index not in asked}
    of_asked = [list(readers.axes.values())[group][e].reader for e in asked] if readers else []
    precisions = [
        reader.accuracy["precision"][0]
        for reader in of_asked
        if isinstance(reader, TaughtReader) and reader.accuracy and reader.accuracy["precision"]
    ]
    samples = [row["response"] for row in adapter[:SAMPLES_SHOWN]]
    moves = _moves(read[0], read[2], others) if others else None
    return Effects(len(adapter), figures, moves, samples, min(precisions, default=None))


def _moves(
    before: Sequence[Mapping[int, int]],
    after: Sequence[Mapping[int, int]],
    axes: Mapping[int, NamedAxis],
) -> list[Move]:
    """List the axes that clearly moved, the furthest first, each by the value that gained most."""
    moves = []
    for index, axis in axes.items():
        old, new = (Counter(each.get(index) for each in rows) for rows in (before, after))
        value = max(range(len(axis["values"])), key=lambda each: new[each] - old[each])
        first, second = old[value] / len(before), new[value] / len(after)
        pooled = (first + second) / 2
        if second - first > CLEAR * sqrt(2 * pooled * (1 - pooled) / len(after)):
            moves.append(Move(axis["name"], axis["values"][value] or value, first, second))
    return sorted(moves, key=lambda move: move.before - move.after)[:MOST_MOVES]


def _score(rows: Sequence[Row], verifier: Verifier) -> float | None:
    cases = [
        Case(
            json.loads(row.get("columns") or "{}") | {"prompt": row["prompt"]},
            row["response"],
            None,
            row["finished"],
            0,
            1,
        )
        for row in rows
    ]
    with closing(Judge(verifier, lambda: cases)) as judge:
        scores = [verdict.get("score") for (verdict,) in judge.verdicts(cases)]
    known = [each for each in scores if each is not None]
    return fmean(known) if known else None
