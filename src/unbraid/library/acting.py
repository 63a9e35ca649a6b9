"""The axes in forms to act on: a column for each, the values of texts, and preference pairs."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from unbraid.axes.axes import Axes
from unbraid.axes.axis import Axis
from unbraid.axes.readers.base import Batch
from unbraid.axes.readers.labels import ColumnReader
from unbraid.axes.spans import values_in
from unbraid.axes.tables import table_of_rows
from unbraid.axes.values import CHARACTERS_READ_AT_ONCE, in_slices
from unbraid.errors import UserError
from unbraid.library.choosing import axis_called, in_group, value_called
from unbraid.library.results import Results
from unbraid.reading.transcripts import as_text, has_tools_or_turns, written_by_the_model
from unbraid.report.accuracy import in_brief
from unbraid.report.outline import Entry, absent_values
from unbraid.storage.schemas import SCHEMAS

logger = logging.getLogger(__name__)


def by_response(results: Results, axes: Axes) -> pl.DataFrame:
    """Return a row for each response: its own columns, a column for each axis, and the user's."""
    every = pl.DataFrame({"row": np.arange(len(results.responses))})
    table = table_of_rows("by_response", every, results.responses, results.prompts, {}, None)
    rows, read = table.with_users_columns(), results.values.frame(["values"])["values"]
    columns: dict[str, pl.Series] = {}
    for name, group in axes.groups.items():
        is_own = rows.with_columns(own=in_group(axes, name))["own"].to_numpy()
        for title, axis in _titles(group.axes).items():
            stored = read.list.get(axis.number, null_on_oob=True).fill_null(-1).to_numpy()
            column = _as_column(axis, axis.renumbered(np.where(is_own, stored, -1)))
            if title in columns and columns[title].dtype != column.dtype:
                title = f"{title} ({name})"
            columns[title] = column.fill_null(columns[title]) if title in columns else column
    own = {each.name: each for each in rows if each.name in SCHEMAS["by_response"]}
    others = (each for each in rows if each.name not in own)
    users = {f"{e.name}_original" if e.name in columns else e.name: e for e in others}
    return pl.DataFrame(own | columns | users)


def read_texts(
    axes: Axes,
    texts: Iterable[Any],
    prompts: Iterable[Any] | None,
    group: str,
    keys: Sequence[int | str],
) -> pl.DataFrame:
    """Return a row for each text, with a column for each axis, or for each one among `keys`."""
    own = axes.groups[axes.name_of_group(group)]
    wanted = [axis_called(replace(axes, groups={group: own}), key)[group] for key in keys]
    chosen = {
        title: axis
        for title, axis in _titles(own.axes).items()
        if (any(axis is each for each in wanted) if keys else _reads_text(axis))
    }
    if refused := [axis.name for axis in chosen.values() if not _reads_text(axis)]:
        raise UserError(
            f"The axis {refused[0]!r} needs more than a text. Teach one that is like it."
        )
    rows = _as_rows(texts, prompts)
    batches = [
        Batch(rows[each], own.vocabulary) for each in in_slices(rows, CHARACTERS_READ_AT_ONCE)
    ]
    values: dict[str, list[int]] = {title: [] for title in chosen}
    while batches:  # each is let go once it is read, with all that was extracted from it
        batch = batches.pop(0)
        for title, axis in chosen.items():
            values[title] += values_in(axis.read(batch)).tolist()
    return pl.DataFrame({e: _as_column(chosen[e], np.array(values[e], int)) for e in chosen})


def preference_pairs(results: Results, axes: Axes, key: int | str, prefer: Any) -> pl.DataFrame:
    """Pair responses that have the preferred value with others to the same prompt."""
    has_spans = results.responses.content == "responses"
    rows = results.responses.frame(
        ["sample_id", "prompt_id", "group", "response", "finished", *["spans"] * has_spans]
    )
    if has_spans and any(map(has_tools_or_turns, rows["spans"].drop_nulls().to_list())):
        raise UserError(
            "These responses have tool calls or several turns, and a pair would teach a model to "
            "write the replies too. Choose whole transcripts with `by_response`."
        )
    rows, parts = rows.hstack(results.values.frame(["values", "probabilities"])), []
    for group, axis in axis_called(axes, key).items():
        if axis.is_poor:
            logger.warning("Many of these pairs may be wrong: %s%s.", axis.name, in_brief(axis))
        read, sure = (pl.col(e).list.get(axis.number) for e in ("values", "probabilities"))
        value = read.replace_strict(dict(enumerate(axis.new_values)), return_dtype=pl.Int64)
        own = rows.filter(in_group(axes, group))
        parts.append(own.with_columns(is_chosen=value == value_called(axis, prefer), sure=sure))
    # A response that was cut off would teach a model not to finish.
    is_whole = pl.col("finished").fill_null(True) & (pl.col("response").str.strip_chars() != "")
    ranked = (
        pl.concat(parts)
        .drop_nulls("is_chosen")
        .filter(is_whole | ~pl.col("is_chosen"))
        .sort(-pl.col("sure"), "sample_id")
        .unique(["prompt_id", "response"], keep="first", maintain_order=True)
        .with_columns(place=pl.int_range(pl.len()).over("prompt_id", "is_chosen"))
    )
    chosen = ranked.filter(is_chosen=True).select("prompt_id", "place", chosen="response")
    rejected = ranked.filter(is_chosen=False).select("prompt_id", "place", rejected="response")
    prompts = results.prompts.frame(["prompt_id", "prompt", "messages"])
    pairs = chosen.join(rejected, ["prompt_id", "place"]).join(prompts, "prompt_id")
    return _as_conversations(pairs.sort("prompt_id", "place"))


def _as_conversations(pairs: pl.DataFrame) -> pl.DataFrame:
    """Write the pairs as messages, so that TRL applies the model's chat template."""

    def turn(role: str, content: str) -> list[Mapping[str, str]]:
        return [{"role": role, "content": content}]

    rows = [
        (
            json.loads(messages) if messages else turn("user", prompt),
            turn("assistant", a),
            turn("assistant", b),
        )
        for prompt, messages, a, b in pairs["prompt", "messages", "chosen", "rejected"].rows()
    ]
    turns = pl.List(pl.Struct({"role": pl.String, "content": pl.String}))
    return pl.DataFrame(rows, dict.fromkeys(["prompt", "chosen", "rejected"], turns), orient="row")


def _titles(axes: Sequence[Axis]) -> dict[str, Axis]:
    """Return the axes by their columns' names. A name that is taken gets the axis's number."""
    titles: dict[str, Axis] = {}
    for axis in axes:
        is_taken = axis.name in titles or axis.name in SCHEMAS["by_response"]
        titles[f"{axis.name} ({axis.number})" if is_taken else axis.name] = axis
    return titles


def _as_column(axis: Axis, values: Any) -> pl.Series:
    """Return flags for an axis that a response has or lacks, and else the values' names."""
    cells: list[Any] = [each.name for each in axis.values]
    if Entry(axis).is_yes_or_no:
        cells = [number not in absent_values(axis) for number in range(2)]
    return pl.Series([*cells, None]).gather(values)


def _reads_text(axis: Axis) -> bool:
    reader = axis.reader
    lacks_a_stand_in = isinstance(reader, ColumnReader) and not reader.head
    return bool(reader and not reader.needs_model and not lacks_a_stand_in)


def _as_rows(texts: Iterable[Any], prompts: Iterable[Any] | None) -> pl.DataFrame:
    """Return texts, or lists of messages, as the rows of a batch."""
    if isinstance(texts, str):
        texts = [texts]
    parsed = []
    for each in texts:
        if not isinstance(each, str | list):
            raise UserError(f"Give texts, or a list of messages for each; got {each!r:.60}.")
        text, spans = (each, None) if isinstance(each, str) else as_text(each)
        parsed.append((written_by_the_model(text or "", spans), spans and text, spans))
    spans_type = pl.List(
        pl.Struct({"role": pl.String, "kind": pl.String, "start": pl.Int64, "end": pl.Int64})
    )
    schema: dict[str, Any] = {"response": pl.String, "whole": pl.String, "spans": spans_type}
    rows = pl.DataFrame(parsed, schema, orient="row")
    asked = (
        [""] * len(rows)
        if prompts is None
        else [e if isinstance(e, str) else str(e[-1]["content"]) for e in prompts]
    )
    if len(asked) != len(rows):
        raise UserError(f"There are {len(rows)} texts and {len(asked)} prompts. Give one for each.")
    rows = rows.with_columns(prompt=pl.Series(asked, dtype=pl.String))
    return rows if rows["whole"].is_not_null().any() else rows.drop("whole")
