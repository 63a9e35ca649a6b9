"""One group's responses as arrays, and the traits of them that are compared."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import polars as pl

from unbraid.analysis.estimates import Array
from unbraid.axes.adding import groups_in
from unbraid.axes.axes import Axes
from unbraid.axes.axis import CONTRAST, ENVIRONMENT, LENGTH, PARTITION, TOPIC, Axis
from unbraid.axes.readers.surface import LengthReader, count_words
from unbraid.reading.levels import Levels, Series
from unbraid.reading.response_frames import models_part
from unbraid.storage.frames import Table

NO_VALUE = -1
MID_SENTENCE = r"[\p{L},]\s*\z"
LEAST_COPIED = 0.9  # share of a level's oversized cells that are copies, if it was relogged


@dataclass(frozen=True)
class Rollouts:
    """One group's responses. Every array has a row for each response."""

    row: Array  # index in the table of responses
    prompt: Array  # numbered from 0, in the random order of their ids
    # A cell is one prompt at one level of every column. In RL it is a group of rollouts.
    cell: Array
    level: Array  # index among the levels of the series that is being compared
    words: Array
    values: Array  # [responses, axes by number], before any merging; -1 where there is none
    scores: Array  # [responses, scores]; NaN where there is none
    is_held_out: Array  # whether the search for contrasts never saw the prompt
    is_marked_cut_off: Array  # whether the table says that the response was truncated
    ends_open: Array  # whether the response stops in the middle of a sentence

    def __len__(self) -> int:
        return len(self.row)

    def where(self, kept: Array) -> "Rollouts":
        return Rollouts(*(getattr(self, each.name)[kept] for each in fields(self)))

    def in_series(self, series: Series) -> "Rollouts":
        """Return the responses that take part in the series, with their levels in it."""
        level = series.of_response(self.row)
        return replace(self, level=level).where(level >= 0)

    @cached_property
    def present(self) -> Array:
        """The levels that have responses."""
        return np.unique(self.level)

    @cached_property
    def prompt_and_level_of_cells(self) -> Array:
        """[2, cells]: each cell's prompt and level."""
        keys = np.zeros((2, self.cell.max(initial=0) + 1), np.int64)
        keys[:, self.cell] = self.prompt, self.level
        return keys

    def values_on(self, axis: Axis) -> Array:
        """Return each response's value after any merging, or -1."""
        return axis.renumbered(self.values[:, axis.number])


@dataclass(frozen=True, eq=False)
class Trait:
    """Having one value of an axis or, with `NO_VALUE`, having no value on the axis."""

    axis: Axis
    value: int

    @property
    def is_length(self) -> bool:
        return isinstance(self.axis.reader, LengthReader)

    @property
    def is_a_choice(self) -> bool:
        """Whether the trait says how the model goes about a prompt. Wording and layout count."""
        return (
            self.axis.explained_by not in (LENGTH, TOPIC, ENVIRONMENT)
            and self.value != NO_VALUE
            and not self.axis.is_poor
        )

    def flags(self, rollouts: Rollouts) -> Array:
        """Return whether each response has the trait."""
        if self.value == NO_VALUE:
            return np.asarray(rollouts.values[:, self.axis.number] == NO_VALUE)
        return np.asarray(rollouts.values_on(self.axis) == self.value)

    def is_due(self, rollouts: Rollouts) -> Array:
        """Return a mask of the responses that count for this trait.

        Responses with a dropped value do not count. Nor do those on which a contrast's rule was
        chosen, since they would exaggerate its change.
        """
        was_dropped = (rollouts.values[:, self.axis.number] >= 0) & (
            rollouts.values_on(self.axis) < 0
        )
        return np.asarray((rollouts.is_held_out | (self.axis.source != CONTRAST)) & ~was_dropped)

    def has(self, rollouts: Rollouts) -> Array:
        """Return 1 or 0 for each response, and NaN where it has no value or does not count."""
        is_known = (rollouts.values_on(self.axis) >= 0) | (self.value == NO_VALUE)
        return np.where(is_known & self.is_due(rollouts), self.flags(rollouts), np.nan)

    def measure(self, rollouts: Rollouts) -> Array:
        """Return what is compared between levels: the number of words, or having the trait."""
        return rollouts.words.astype(float) if self.is_length else self.has(rollouts)


def traits_of(axes: Sequence[Axis]) -> list[Trait]:
    """Return a trait for every value, except for a value that is only the others' absence."""
    return [
        Trait(axis, number)
        for axis in axes
        for number, value in enumerate(axis.values)
        if axis.source != PARTITION and not value.is_absence
    ]


def no_value_traits(axes: Sequence[Axis], rollouts: Rollouts) -> list[Trait]:
    """Return a trait for each found axis on which some responses have no value."""
    traits = (Trait(axis, NO_VALUE) for axis in axes if axis.is_found)
    return [each for each in traits if each.flags(rollouts).any()]


def read_rollouts(
    axes: Axes, responses: Table, values: Table, verdicts: Table | None, columns: Sequence[Levels]
) -> tuple[dict[str, Rollouts], Array]:
    """Return each group's rollouts, and the rows that are left out as logged twice.

    A response that lacks a level is left out too.
    """
    needed = ["prompt_id", "group", "response", "spans", "finished"]
    index = pl.concat(_response_facts(axes, part) for part in responses.frames(needed))
    read = values_by_axis(axes, values)
    scores = scores_in(verdicts) if verdicts else np.zeros((len(index), 0))
    levels = {f"level {n}": each.of_response for n, each in enumerate(columns)}
    index = index.with_row_index("row").with_columns(**levels)
    index = index.filter(pl.min_horizontal(list(levels)) >= 0)
    is_repeated = _is_logged_again(index, list(levels))
    repeated, index, result = index["row"].filter(is_repeated), index.filter(~is_repeated), {}
    for (name,), own in sorted(index.partition_by("group", as_dict=True).items()):
        searched = pl.Series(axes.groups[name].contrast_prompts, dtype=pl.String).implode()
        row, prompt = own["row"].to_numpy(), _numbered(own["prompt_id"])
        cell = _numbered(own.select(pl.struct("prompt_id", *levels)).to_series())
        is_held_out = ~own["prompt_id"].is_in(searched).to_numpy()
        words, level = own["words"].to_numpy(), np.zeros_like(prompt)
        ends = own["is_marked_cut_off"].to_numpy(), own["ends_open"].to_numpy()
        result[name] = Rollouts(
            row, prompt, cell, level, words, read[row], scores[row], is_held_out, *ends
        )
    return result, repeated.to_numpy()


def values_by_axis(axes: Axes, values: Table) -> Array:
    """Return [responses, axes by number], before any merging, with -1 where there is no value."""
    width = 1 + max((axis.number for g in axes.groups.values() for axis in g.axes), default=0)
    entries = [pl.col("values").list.get(n, null_on_oob=True).alias(str(n)) for n in range(width)]
    parts = (part.select(entries).fill_null(-1).cast(pl.Int8) for part in values.frames(["values"]))
    return np.concatenate([part.to_numpy() for part in parts])


def _response_facts(axes: Axes, part: pl.DataFrame) -> pl.DataFrame:
    own_text = models_part(part)
    return part.select(
        "prompt_id",
        groups_in(axes, part),
        words=count_words(own_text),
        text_hash=pl.col("response").hash(),
        is_marked_cut_off=~pl.col("finished").fill_null(True),
        ends_open=own_text.str.contains(MID_SENTENCE),
    )


def _numbered(keys: pl.Series) -> Array:
    return keys.rank("dense").to_numpy().astype(np.int64) - 1


def scores_in(verdicts: Table) -> Array:
    """Return [responses, scores], with NaN where a score is missing."""
    others = range(len(verdicts.settings["names"]) - 1)
    rest = [pl.col("others").list.get(n, null_on_oob=True).struct.field("score") for n in others]
    columns = [pl.col("score"), *(each.alias(str(n)) for n, each in enumerate(rest))]
    parts = (part.select(columns) for part in verdicts.frames(["score", "others"]))
    return np.concatenate([part.to_numpy() for part in parts])


def _is_logged_again(rows: pl.DataFrame, levels: list[str]) -> pl.Series:
    """Flag the later copies of a step that was logged again, as after a run was resumed.

    `rows` have `prompt_id`, `text_hash` and the `levels`. A model may well give one response twice,
    so a level counts as relogged only if its prompts have several times the usual number of
    responses, and every one of those has its copies.
    """
    cell = ["prompt_id", *levels]
    sizes = rows.group_by(cell).len("size")
    usual = sizes.group_by(levels).agg(pl.median("size"))["size"].quantile(0.1, "lower")
    own = rows.with_columns(
        size=pl.len().over(cell),
        alike=pl.len().over(*cell, "text_hash"),
        place=pl.int_range(pl.len()).over(*cell, "text_hash"),
    )
    times = (pl.col("size") / usual).round().cast(pl.Int64)
    # The most copies into which the cell divides, with a usual number of responses in each.
    divides = [
        pl.when((times >= n) & (pl.col("alike") % n == 0).all().over(cell)).then(n)
        for n in (4, 3, 2)
    ]
    own = own.with_columns(copies=pl.coalesce(*divides, 1), is_oversized=times > 1)
    is_relogged = (pl.col("copies") > 1).filter("is_oversized").mean().over(levels) >= LEAST_COPIED
    is_later = pl.col("place") >= pl.col("alike") // pl.col("copies")
    return own.select((is_relogged & is_later).fill_null(False)).to_series()
