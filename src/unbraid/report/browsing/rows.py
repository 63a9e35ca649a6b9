"""Every response of a table without its text: its prompt, values, levels, scores and length."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from unbraid.analysis.changes.rollouts import scores_in, values_by_axis
from unbraid.analysis.estimates import Array
from unbraid.axes.adding import groups_in
from unbraid.axes.axes import Axes
from unbraid.axes.readers.surface import count_words
from unbraid.axes.tables import with_counts, with_other_columns
from unbraid.reading.levels import Levels
from unbraid.reading.response_frames import models_part
from unbraid.report.browsing.colours import distinct_colours
from unbraid.report.browsing.packing import BitPlanes
from unbraid.report.contents import Contents
from unbraid.report.user_columns import A_NUMBER, NamedColumns, named_columns
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row

MOST_LABELS = 50  # a column with more different texts has no filter of its own
MOST_LISTED = 2**16 - 1  # a column with more different numbers is stored as floats
WORDS = "length in words"


@dataclass(frozen=True)
class Column:
    """A column by which responses can be filtered."""

    name: str
    cells: Array  # 1 + an index into `labels`, or 0 if empty. Without labels, the numbers.
    labels: Sequence[str | float] | None
    control: Literal["choice", "range"]
    role: Literal["level", "score", "length", "other"] = "other"
    colours: Sequence[str] = ()  # one for each label

    def stored_in(self, planes: BitPlanes) -> Row:
        return vars(self) | {"cells": planes.add(self.cells)}


@dataclass(frozen=True)
class Rows:
    """A table's responses in their stored order. Every array has an entry for each."""

    group: Array  # an index into the axes' groups
    prompt: Array  # an index into `prompt_ids`
    prompt_ids: pl.Series
    values: Array  # [responses, axes by number], after any merging; -1 where there is none
    characters: Array  # [responses, 2]: of the response and of its prompt
    columns: list[Column]
    texts: Mapping[str, Sequence[str | None]]  # the named columns that are too varied to list

    def __len__(self) -> int:
        return len(self.prompt)

    def counted(self, axes: Axes) -> Axes:
        """Return the axes with their shares of these rows."""
        groups = {}
        for place, (name, group) in enumerate(axes.groups.items()):
            own, counted = self.values[self.group == place], []
            for axis in group.axes:
                sizes = np.bincount(own[:, axis.number] + 1).tolist()
                counts = {n - 1 if n else None: size for n, size in enumerate(sizes)}
                counted.append(with_counts(axis, Counter(counts)))
            groups[name] = replace(group, axes=counted)
        return replace(axes, groups=groups)


def read_rows(contents: Contents, config: Mapping[str, Any]) -> Rows:
    axes, levels = contents.axes, contents.study.columns if contents.study else []
    columns = [*map(_of_levels, levels), *_of_scores(contents.verdicts)]
    named = NamedColumns(named_columns(config), config["verifier"]["scores"])
    facts, cells = _read_once(contents, named.without([each.name for each in columns]))
    group = groups_in(axes, facts).cast(pl.Enum(list(axes.groups))).to_physical().to_numpy()
    if len(names := facts["group"].unique().sort()) > 1 or len(axes.groups) > 1:
        codes = facts["group"].rank("dense").to_numpy()
        columns.insert(0, Column("group", codes, names.to_list(), "choice"))
    texts = {}
    for name, own in cells.items():
        if name in (each.name for each in columns):
            continue
        if column := _of_cells(name, own):
            columns.append(column)
        else:
            texts[name] = [None if each is None else str(each) for each in own]
    if WORDS not in cells:
        columns.append(replace(_of_numbers(WORDS, facts["words"].to_numpy()), role="length"))
    ids = facts["prompt_id"].unique(maintain_order=True)
    prompt = facts["prompt_id"].replace_strict(ids, np.arange(len(ids)), return_dtype=pl.Int64)
    values, characters = _merged_values(axes, contents.values, group), facts["response", "prompt"]
    return Rows(group, prompt.to_numpy(), ids, values, characters.to_numpy(), columns, texts)


def _read_once(contents: Contents, named: NamedColumns) -> tuple[pl.DataFrame, dict[str, Any]]:
    """Return each response's group, prompt and sizes, and the cells of the named columns."""
    responses, parts, size = contents.responses, [], 0
    cells: dict[str, list[Any]] = defaultdict(lambda: [None] * len(responses))
    for part in with_other_columns(responses, contents.prompts, text_columns(responses)):
        own = part.select(
            pl.col("prompt_id", "group") + "",  # a copy, so that the part's texts are not kept
            pl.col("response", "prompt").str.len_chars().fill_null(0),
            words=count_words(models_part(part).fill_null("")),
        )
        for row, text in enumerate(part["columns"] if named.names else (), size):
            for name, cell in named.cells_in(json.loads(text or "{}")).items():
                cells[name][row] = cell
        parts.append(own)
        size += len(part)
    return pl.concat(parts), cells


def text_columns(responses: Table) -> list[str]:
    """Return the stored columns that a page reads. Sampled responses have no turns."""
    own = ["sample_id", "prompt_id", "group", "prompt", "response"]
    return own + ["spans"] * (responses.content == "responses")


def _merged_values(axes: Axes, values: Table, group: Array) -> Array:
    read = values_by_axis(axes, values)
    merged = np.full_like(read, -1)  # which a dropped axis keeps
    for place, own in enumerate(axes.groups.values()):
        is_own = group == place
        for axis in own.axes:
            merged[is_own, axis.number] = axis.renumbered(read[is_own, axis.number])
    return merged


def _of_levels(levels: Levels) -> Column:
    cells = levels.of_response + 1
    if levels.is_ordered:
        return Column(levels.column, cells, levels.labels, "range", "level")
    colours = distinct_colours(len(levels.labels))
    return Column(levels.column, cells, levels.labels, "choice", "level", colours)


def _of_scores(verdicts: Table | None) -> Iterator[Column]:
    if not (verdicts and (names := verdicts.settings["names"])):
        return
    for name, scores in zip(names, scores_in(verdicts).T, strict=True):
        yield replace(_of_numbers(name, scores), role="score")
    if verdicts.settings["passing_score"] is not None:
        passes = verdicts.frame(["is_right"])["is_right"].cast(pl.Float64).to_numpy()
        yield replace(_of_numbers(f"{names[0]} passes", passes), role="score")


def _of_numbers(name: str, numbers: Array) -> Column:
    numbers = np.where(np.isfinite(numbers), numbers, np.nan).astype(float)
    is_known = ~np.isnan(numbers)
    labels = np.unique(numbers[is_known])
    if len(labels) > MOST_LISTED:
        # Seven digits do for a score, but a whole number may be an id.
        is_whole = (labels % 1 == 0).all() or np.abs(labels).max() > np.finfo(np.float32).max
        return Column(name, numbers if is_whole else numbers.astype(np.float32), None, "range")
    cells = (labels.searchsorted(numbers) + 1) * is_known
    return Column(name, cells, labels.tolist(), "range" if len(labels) > 2 else "choice")


def _of_cells(name: str, cells: Sequence[Any]) -> Column | None:
    """Return the column with the control that suits its cells, or None for free text."""
    cells = [None if isinstance(each, str) and not each.strip() else each for each in cells]
    known = [each for each in cells if each is not None]
    is_a_flag = all(isinstance(each, bool) for each in known)
    written = {each for each in known if isinstance(each, str)}
    look_like_numbers = all(map(A_NUMBER.fullmatch, written))
    # Versions such as 1.1 and 1.10 would be one number.
    are_numbers = look_like_numbers and len(set(map(float, written))) == len(written)
    if are_numbers and not is_a_flag:
        return _of_numbers(name, np.array([np.nan if e is None else float(e) for e in cells]))
    texts = [None if e is None else str(e).lower() if is_a_flag else str(e) for e in cells]
    if len(labels := sorted({each for each in texts if each is not None})) > MOST_LABELS:
        return None
    codes = {label: code for code, label in enumerate([None, *labels])}
    return Column(name, np.array([codes[each] for each in texts]), labels, "choice")
