"""The axes that a comparison adds to fitted ones: length, layouts, formulas and contrasts.

An added axis takes the next free number, so that no other axis changes its number.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from unbraid.axes.axes import Axes, Group
from unbraid.axes.axis import Axis
from unbraid.axes.features import Array
from unbraid.axes.measures import measure_axes
from unbraid.axes.readers.base import Batch
from unbraid.axes.readers.surface import LengthReader
from unbraid.axes.search.across_levels import Sample, contrast_axes, formula_axes
from unbraid.axes.values import values_of
from unbraid.reading.levels import Levels, Series, series_of
from unbraid.reading.response_frames import models_part, searched_frames
from unbraid.settings.axis_names import number_or_name
from unbraid.storage.frames import Table

logger = logging.getLogger(__name__)
MOST_ADDED_AXES = 100  # in a group, however often its table grows
# The most that the search reads from each half of a group's prompts.
MOST_RESPONSES, MOST_CHARACTERS = 6000, 5_000_000
HEAD, TAIL = 4000, 2000  # the characters that are read at each end of a long response
# Ids are hashes, so the ids below this one are a random half that stays fixed as a table grows.
MIDDLE_ID = "8"


def with_added_axes(
    axes: Axes, responses: Table, columns: Sequence[Levels], values: Table | None = None
) -> Axes:
    """Add the measures that the axes lack. Given the responses' `values`, search for contrasts too.

    Axes that were added for other columns are removed first.
    """
    by = [each.column for each in columns]
    if values and axes.compared_by != by:
        axes = without_added_axes(axes)
    if not columns:
        return axes
    index = _sampled(axes, responses, columns)
    if values:
        index = index.hstack(pl.concat(rows_at(values, index["row"].to_numpy(), ["values"])))
    index = index.sort("sample_id")  # so that the order of the table's rows changes nothing
    groups = dict(axes.groups)
    for (name,), rows in index.partition_by("group", as_dict=True).items():
        group = _extended(groups[name], list(measure_axes(rows["response"], groups[name].axes)))
        if values and sum(axis.is_added for axis in group.axes) >= MOST_ADDED_AXES:
            logger.warning("No more axes are added. To search afresh, give --overwrite.")
        elif values:
            group = _with_contrasts(_with_formulas(group, rows), rows, series_of(columns))
        groups[name] = group
    return replace(axes, groups=groups, compared_by=by)


def without_added_axes(axes: Axes) -> Axes:
    plain = axes.changed(lambda axis: None if axis.is_added else axis)
    groups = {name: replace(group, contrast_prompts=[]) for name, group in plain.groups.items()}
    return replace(plain, groups=groups, compared_by=[])


def names_of_searched(axes: Axes, names: Mapping[str, Any]) -> dict[str, Any]:
    """Return the user's `names` without those for the axes that a comparison added."""
    added = {name: {e.number for e in g.axes if e.is_added} for name, g in axes.groups.items()}
    return {
        group: {key: each for key, each in own.items() if number_or_name(key) not in added[group]}
        for group, own in names.items()
    }


def with_new_values(
    axes: Axes, responses: Table, values: Table, out: Path | None, is_new: Callable[[Axis], bool]
) -> Table:
    """Return the table `values` with the new axes read afresh.

    The other axes keep their stored values, since reading them may need a model or a function.
    """
    added = axes.changed(lambda axis: axis if is_new(axis) else None)

    def parts() -> Iterator[pa.Table]:
        for rows, stored in zip(searched_frames(responses, True), values.frames(), strict=True):
            new = pl.DataFrame(values_of(added, rows, None)).select(pl.all().name.prefix("new_"))
            both = stored.hstack(new).with_columns(groups_in(axes, rows)).with_row_index()
            by_group = both.partition_by("group", as_dict=True).items()
            spliced = (_spliced(own, axes.groups[name], is_new) for (name,), own in by_group)
            yield pl.concat(spliced).sort("index").to_arrow()

    return Table.write(out, "axis_values", parts(), {})


def _spliced(rows: pl.DataFrame, group: Group, is_new: Callable[[Axis], bool]) -> pl.DataFrame:
    """Take each new axis's entry from the `new_` columns, and the others from the stored ones."""
    stored = [axis.number for axis in group.axes if not is_new(axis)]
    size = max((axis.number + 1 for axis in group.axes), default=0)

    def joined(name: str) -> pl.Expr:
        columns = [pl.col(name if n in stored else f"new_{name}") for n in range(size)]
        entries = [each.list.get(n, null_on_oob=True) for n, each in enumerate(columns)]
        return pl.concat_list(entries or f"new_{name}").alias(name)

    kept_spans = pl.col("spans").list.filter(pl.element().struct.field("axis").is_in(stored))
    lists = map(joined, ["values", "probabilities", "rates"])
    return rows.with_columns(*lists, spans=pl.concat_list(kept_spans, "new_spans"))


def groups_in(axes: Axes, rows: pl.DataFrame) -> pl.Series:
    """Return, for each response, the name of the group whose axes serve it."""
    return rows["group"].replace({e: axes.name_of_group(e) for e in rows["group"].unique()})


def _with_formulas(group: Group, rows: pl.DataFrame) -> Group:
    found = formula_axes(Batch.plain(rows), _known(group, rows))
    return _extended(group, list(found))


def _with_contrasts(group: Group, rows: pl.DataFrame, series: Sequence[Series]) -> Group:
    searched, others = rows.filter("is_searched"), rows.filter(~pl.col("is_searched"))
    if not (len(searched) and len(others)):
        return group
    found = list(contrast_axes(_sample(searched), _sample(others), _known(group, searched), series))
    ids = {*group.contrast_prompts, *(searched["prompt_id"] if found else ())}
    return replace(_extended(group, found), contrast_prompts=sorted(ids))


def _extended(group: Group, new: Sequence[Axis]) -> Group:
    first = max((axis.number + 1 for axis in group.axes), default=0)
    numbered = [replace(axis, number=number) for number, axis in enumerate(new, first)]
    return replace(group, axes=[*group.axes, *numbered])


def _sampled(axes: Axes, responses: Table, columns: Sequence[Levels]) -> pl.DataFrame:
    """Sample responses from both halves of each group's prompts, each prompt at all its levels."""
    size = pl.col("response").str.len_chars().clip(upper_bound=HEAD + TAIL).cast(pl.Int64)
    index = pl.concat(
        part.select("sample_id", "prompt_id", groups_in(axes, part), size=size)
        for part in responses.frames(["sample_id", "prompt_id", "group", "response"])
    )
    levels = {f"level {n}": each.of_response for n, each in enumerate(columns)}
    index = index.with_row_index("row").with_columns(**levels)
    place, half = pl.int_range(pl.len()), ["group", "is_searched"]
    index = (
        index.filter(pl.min_horizontal(list(levels)) >= 0)
        .sort("sample_id")
        .with_columns(is_searched=pl.col("prompt_id") < MIDDLE_ID)
        .with_columns(at_level=place.over("prompt_id", *levels))
        .sort("at_level", maintain_order=True)
        .with_columns(
            turn=pl.max_horizontal(pl.col("at_level") // 2, place.over("prompt_id") // 16)
        )
        .sort("turn", "prompt_id", maintain_order=True)
        .filter((place < MOST_RESPONSES).over(half))
        .filter(pl.col("size").cum_sum().over(half) <= MOST_CHARACTERS)
        .sort("row")
    )
    parts = rows_at(responses, index["row"].to_numpy(), ["prompt", "response", "spans"])
    text = pl.col("response")
    ends = text.str.head(HEAD) + "\n" + text.str.tail(TAIL)
    cut = pl.when(text.str.len_chars() > HEAD + TAIL).then(ends).otherwise(text + "")
    prompt = pl.col("prompt").str.tail(TAIL) + ""
    texts = pl.concat(
        e.with_columns(response=models_part(e)).select(prompt, response=cut) for e in parts
    )
    return index.hstack(texts)


def rows_at(table: Table, places: Array, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Yield the table's rows at these sorted indices, a part at a time."""
    return rows_in_parts(table.frames(columns), places)


def rows_in_parts(parts: Iterable[pl.DataFrame], places: Array) -> Iterator[pl.DataFrame]:
    start = 0
    for part in parts:
        first, end = places.searchsorted([start, start + len(part)])
        yield part[places[first:end] - start]
        start += len(part)


def _sample(rows: pl.DataFrame) -> Sample:
    prompts = rows["prompt_id"].rank("dense").to_numpy().astype(np.int64) - 1
    return Sample(rows["row"].to_numpy(), Batch.plain(rows), prompts)


def _known(group: Group, rows: pl.DataFrame) -> Array:
    """Return one indicator column for each value of the found axes, as [responses, values].

    Defined axes are left out, since a defined column may be the very contrast that is sought.
    """
    batch, columns = Batch(rows, group.vocabulary), [np.zeros((len(rows), 1))]
    for axis in (e for e in group.axes if e.is_found and not isinstance(e.reader, LengthReader)):
        if axis.is_added:
            columns.append(axis.read(batch))
        else:
            read = rows["values"].list.get(axis.number).to_numpy()
            columns.append(read[:, None] == np.arange(len(axis.values)))
    return np.column_stack(columns)
