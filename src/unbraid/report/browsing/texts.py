"""The texts that a page holds: responses with their turns and marks, and their prompts."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from unbraid.analysis.estimates import Array
from unbraid.axes.adding import rows_at, rows_in_parts
from unbraid.axes.tables import with_other_columns
from unbraid.reading.columns import lookup
from unbraid.report.browsing.packing import packed_json
from unbraid.report.browsing.rows import Rows, text_columns
from unbraid.report.contents import Contents
from unbraid.report.excerpts import Mark, both_ends, excerpt
from unbraid.report.user_columns import hidden_contexts, without_contexts
from unbraid.storage.tables import Row

MOST_CHARACTERS = 12_000_000  # of all the texts, before they are compressed
OVERHEAD = 100  # characters for each response, beside its text
LONGEST_RESPONSE, LONGEST_PROMPT = 40_000, 8000  # characters
MOST_MARKS = 50  # in one response, for each axis
ODD_PLACE = -1  # stands for an axis, in the mark of an unusual response


class Texts(NamedTuple):
    packed: str
    responses: int
    prompts: dict[int, str]  # by their numbers
    hidden: list[str]  # the columns that were joined to the prompts unasked, and are not shown


def read_texts(
    contents: Contents, config: Mapping[str, Any], rows: Rows, order: Array, room: int
) -> Texts:
    """Read as many responses, from the start of `order`, as fit into `room` bytes when packed."""
    order = _as_many_as_fit(rows, order)
    contexts, hidden = hidden_contexts(contents.responses, config), dict[str, None]()
    records, prompts = {}, dict[int, str]()
    for place, row, marks in _stored_rows(contents, np.sort(order)):
        if (number := int(rows.prompt[place])) not in prompts:
            others = json.loads(row["columns"] or "{}") if contexts else {}
            # Only a column that was joined unasked is also stored apart from the prompt.
            hidden |= {name: None for name in contexts if lookup(others, name) is not None}
            shown = without_contexts(row["prompt"], others, contexts)
            prompts[number] = both_ends(shown, LONGEST_PROMPT)
        cells = {name: own[place] for name, own in rows.texts.items()}
        laid_out = excerpt(row["response"] or "", row.get("spans"), marks, LONGEST_RESPONSE)
        records[place] = {"row": place, "id": row["sample_id"], "cells": cells, **laid_out}
    while True:
        held = {number: prompts[number] for number in np.unique(rows.prompt[order]).tolist()}
        responses = [records[place] for place in sorted(order.tolist())]
        packed = packed_json({"responses": responses, "prompts": held})
        if len(packed) <= room or len(order) < 2:
            return Texts(packed, len(order), held, list(hidden))
        order = order[: max(1, int(0.95 * len(order) * room / len(packed)))]


def _as_many_as_fit(rows: Rows, order: Array) -> Array:
    """Return the first rows that fit. Skipping only the long ones would bias the sample."""
    response, prompt = np.minimum(rows.characters[order], [LONGEST_RESPONSE, LONGEST_PROMPT]).T
    is_first = np.zeros(len(order), bool)
    is_first[np.unique(rows.prompt[order], return_index=True)[1]] = True
    return np.asarray(order[(OVERHEAD + response + prompt * is_first).cumsum() <= MOST_CHARACTERS])


def _stored_rows(contents: Contents, places: Array) -> Iterator[tuple[int, Row, list[Mark]]]:
    """Yield the rows at these sorted places one by one, so that few are ever in memory whole."""
    responses, odd = contents.responses, {}
    if contents.unusual:
        listed = contents.unusual.frame(["sample_id", "start", "end"]).rows()
        odd = {sample_id: [Mark(start, end, ODD_PLACE)] for sample_id, start, end in listed}
    parts = with_other_columns(responses, contents.prompts, text_columns(responses))
    rows = (row for part in rows_in_parts(parts, places) for row in part.iter_rows(named=True))
    marked = rows_at(contents.values, places, ["spans"])
    spans = (own for part in marked for (own,) in part.iter_rows())
    for place, row, own in zip(places.tolist(), rows, spans, strict=True):
        yield place, row, [*_first_marks(own or ()), *odd.get(row["sample_id"], ())]


def _first_marks(spans: Sequence[Row]) -> Iterator[Mark]:
    counts = Counter[int]()
    for mark in sorted(Mark(each["start"], each["end"], each["axis"]) for each in spans):
        counts[mark.axis] += 1
        if counts[mark.axis] <= MOST_MARKS:
            yield mark
