"""The responses that a page holds, as the data that `templates/explorer.js` reads."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from unbraid.report.excerpts import Mark, both_ends, excerpt
from unbraid.report.outline import Outline
from unbraid.report.sampling import WIDE_ROWS, Sample, rows_of, sample_of
from unbraid.report.shown_prompts import ShownPrompts
from unbraid.report.user_columns import NamedColumns, as_column
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row

# A table is held whole if it has so few responses, and they take so few bytes.
MOST_RESPONSES, MOST_BYTES = 3000, 3_500_000
# A larger one gives fewer, since each costs unpacking its neighbours in the file.
SAMPLE_SIZE = 1000
LONGEST_RESPONSE, LONGEST_PROMPT = 12_000, 2000  # characters
MOST_MARKS = 50  # in one response, for each axis


class Explorer(NamedTuple):
    data: str  # JSON that is safe inside a <script> element
    responses: int
    columns: list[str]  # of the user's own


def explorer(
    outlines: Mapping[str, Outline],
    responses: int,
    assignments: Table,
    spans: Table,
    named: NamedColumns,
    shown_prompt: ShownPrompts,
) -> Explorer | None:
    """None if no response has a value. `responses` counts those of the whole table."""
    sample = sample_of(assignments, MOST_RESPONSES if responses <= MOST_RESPONSES else SAMPLE_SIZE)
    if not sample.ids:
        return None
    rows = _shown_rows(sample.ids, assignments, spans, named, shown_prompt)
    # By id, so that they are read in a random order.
    held = sorted(
        _as_many_as_fit([rows[each] for each in sample.ids]), key=lambda e: e["sample_id"]
    )
    names = dict.fromkeys(name for row in held for name in row["cells"])
    columns = [as_column(name, [row["cells"].get(name) for row in held]) for name in names]
    prompts = {row["prompt_id"]: row["prompt"] for row in held}
    prompt_number = {prompt_id: number for number, prompt_id in enumerate(prompts)}
    # A lone group's axes serve the responses of every group.
    group_number = defaultdict(int, {name: number for number, name in enumerate(outlines)})
    data = {
        "groups": [_group(outline, group_number, sample) for outline in outlines.values()],
        "columns": columns,
        "prompts": list(prompts.values()),
        "responses": [
            {
                "id": row["sample_id"],
                "group": group_number[row["group"]],
                "prompt": prompt_number[row["prompt_id"]],
                "values": row["values"],
                "blocks": row["blocks"],
            }
            for row in held
        ],
    }
    return Explorer(_as_json(data), len(held), [column["name"] for column in columns])


def _group(outline: Outline, group_number: Mapping[str, int], sample: Sample) -> Row:
    """One group's axes in the page's order, with each value's count in the whole table.

    If some responses have no value on an axis, a last value stands for that.
    """
    counts: dict[int, dict[int | None, int]] = defaultdict(lambda: defaultdict(int))
    for (group, axis, value), count in sample.counts.items():
        if group_number[group] == group_number[outline.name]:
            counts[axis][value] += count
    axes = [
        {
            "number": entry.axis.number,
            "title": entry.scored_title,
            "values": [
                {
                    "label": value.label,
                    "isAbsence": value.is_absence,
                    "count": counts[entry.axis.number][value.number],
                }
                for value in entry.values
            ]
            + [{"label": "no value", "isAbsence": True, "count": counts[entry.axis.number][None]}]
            * bool(counts[entry.axis.number][None]),
            "isYesOrNo": entry.is_yes_or_no,
            "isAside": bool(entry.axis.explained_by),
        }
        for entry in outline.entries
    ]
    size = max((sum(each.values()) for each in counts.values()), default=0)
    return {"size": size, "axes": axes}


def _shown_rows(
    ids: Sequence[str],
    assignments: Table,
    spans: Table,
    named: NamedColumns,
    shown_prompt: ShownPrompts,
) -> dict[str, Row]:
    """Each response is cut as soon as it is read, so that few are ever in memory whole."""
    values, marks = _values(ids, assignments), _marks(ids, spans)
    ours = ["sample_id", "group", "prompt_id", "prompt", "response"]
    shown: dict[str, Row] = {}
    for batch in rows_of(assignments, ids, [*ours, *named.stored], WIDE_ROWS):
        # The table repeats a response for each axis.
        for place, sample_id in enumerate(batch["sample_id"].to_pylist()):
            if sample_id not in shown:
                (row,) = batch.slice(place, 1).to_pylist()
                shown[sample_id] = {name: row[name] for name in ours[:3]} | {
                    "prompt": both_ends(shown_prompt(row["prompt"]), LONGEST_PROMPT),
                    "values": values[sample_id],
                    "blocks": excerpt(row["response"] or "", marks[sample_id], LONGEST_RESPONSE),
                    "cells": named.cells_in(row),
                }
    return shown


def _values(ids: Sequence[str], assignments: Table) -> dict[str, list[int | None]]:
    """Each response's values, by axis number."""
    values: dict[str, list[int | None]] = defaultdict(list)
    for batch in rows_of(assignments, ids, ["sample_id", "axis", "value"]):
        for sample_id, axis, value in pl.DataFrame(batch).iter_rows():
            own = values[sample_id]
            own += [None] * (axis + 1 - len(own))
            own[axis] = value
    return values


def _marks(ids: Sequence[str], spans: Table) -> dict[str, list[Mark]]:
    """Each response's first places on each axis."""
    marks: dict[str, list[Mark]] = defaultdict(list)
    is_early = pl.int_range(pl.len()).over("sample_id", "axis") < MOST_MARKS

    def first(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.sort("start", "end", "axis").filter(is_early)

    batches = rows_of(spans, ids, ["sample_id", *Mark._fields])
    if parts := [first(pl.DataFrame(batch)) for batch in batches]:
        for sample_id, *mark in first(pl.concat(parts)).iter_rows():
            marks[sample_id].append(Mark(*mark))
    return marks


def _as_many_as_fit(rows: Sequence[Row]) -> Iterator[Row]:
    """The first rows. To pass over a long one for a shorter would bias the sample."""
    room, prompts = MOST_BYTES, set()
    for row in rows:
        stored = [row["sample_id"], row["values"], row["blocks"]]
        stored += row["cells"].values()
        stored += [row["prompt"]] * (row["prompt_id"] not in prompts)
        prompts.add(row["prompt_id"])
        if (room := room - len(_as_json(stored).encode())) < 0:
            return
        yield row


def _as_json(data: Any) -> str:
    """With no `<`, nothing in it can end the element, or begin a comment that hides its end."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
