"""Applies fitted axes to another table, of any size, and compares its levels if asked."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from unbraid.analysis.judging import judge_responses
from unbraid.analysis.unusual.tables import unusual_table
from unbraid.axes.adding import with_added_axes
from unbraid.axes.axes import Axes
from unbraid.axes.axis import MEASURE, Axis
from unbraid.axes.readers.labels import ColumnReader, LabelReader
from unbraid.axes.tables import assignments_table, other_column_types, read_values, spans_table
from unbraid.errors import DamagedFile, UserError
from unbraid.library.comparing import (
    check_has_room,
    delete_comparison,
    drawn,
    scored_by,
)
from unbraid.library.layout import (
    ASSIGNMENTS,
    SPANS,
    UNUSUAL,
    check_is_outside_results,
    is_the_users,
    naming_the_folder,
)
from unbraid.library.lock import locked
from unbraid.library.results import Published
from unbraid.library.table_checks import Columns
from unbraid.library.unlike_tables import ReadTable, warn_if_unlike
from unbraid.reading.levels import read_levels
from unbraid.reading.memory_tables import Source
from unbraid.reading.responses import ResponseTable
from unbraid.reading.sources import as_a_source, fixed_listing
from unbraid.reading.stored_responses import store_responses
from unbraid.report.contents import Contents
from unbraid.settings.validation import default_config
from unbraid.storage.atomic import delete_unless_staged, transaction
from unbraid.storage.frames import Table

logger = logging.getLogger(__name__)

# In the folder of a comparison: its axes, with the length and the layouts that it added.
COMPARED_AXES = ".kept/axes/found.json"


@dataclass(frozen=True)
class Application:
    """A request to give the responses in `source` their values on some published axes."""

    published: Published
    source: Any
    columns: Columns
    by: Sequence[str] = ()  # this field and the next two are for a comparison, in a folder
    scores: Sequence[str] = ()
    lower_is_better: Sequence[str] = ()

    def in_memory(self) -> Table:
        """Return the table of assignments."""
        axes = for_text_alone(self.published.results.named(self.published.config))
        with TemporaryDirectory() as scratch:
            responses = self._responses(as_a_source(self.source, Path(scratch)), None)
        return assignments_table(axes, responses, self._values(axes, responses, None), None, None)

    def to_folder(self, out: Path, overwrites: bool) -> None:
        """Write the assignments, the spans and any comparison to `out`, all or none of them."""
        check_is_outside_results(out)
        with naming_the_folder(out), locked(out):
            _check_is_free(out, self._paths(), overwrites)
            if self.by:
                check_has_room(out)
                if is_the_users(out / UNUSUAL):
                    raise UserError(f"{out / UNUSUAL} could be overwritten. Give a new folder.")
            with (
                transaction(out) as staging,
                # Beside the result, since the system's own temporary folder may be small.
                TemporaryDirectory(dir=staging) as scratch,
                fixed_listing(as_a_source(self.source, Path(scratch)), Path(scratch)) as source,
            ):
                self._write(source, out, staging, Path(scratch))

    def _write(self, source: Source, out: Path, staging: Path, scratch: Path) -> None:
        results = self.published.results
        responses, verdicts = self._responses(source, scratch / "responses"), None
        if levels := read_levels(responses, self.by):
            fitted = with_added_axes(_with_earlier_measures(results.fitted, out), responses, levels)
            fitted.save(staging / COMPARED_AXES)
            results = replace(results, fitted=fitted)
        if self.scores or self.lower_is_better:
            verifier = scored_by(self.scores, self.lower_is_better)
            no_prompts = Table.write(None, "prompts", [], {})
            verdicts = judge_responses(responses, no_prompts, verifier, 1, scratch / "verdicts")
        axes = for_text_alone(results.named(self.published.config))
        values = self._values(axes, responses, scratch / "values")
        tables, types = (responses, values, None), other_column_types(responses, None)
        spans_table(axes, *tables, staging / SPANS, types=types)
        origin = {"applied_to": self._paths()}
        assignments_table(axes, *tables, staging / ASSIGNMENTS, origin, types=types)
        if levels:
            unusual = unusual_table(responses, None, verdicts, levels, None, staging / UNUSUAL)
            contents = Contents(axes, responses, values, None, verdicts, unusual)
            # The search's settings may name columns that this table should not show.
            config = default_config() | {"name": out.absolute().name}
            _, compared = drawn(contents, levels, config | {"axes": self.published.config["axes"]})
            assert compared
            compared.write(staging)
        delete_comparison(staging)
        if not is_the_users(out / UNUSUAL):
            delete_unless_staged(staging, [UNUSUAL])

    def _responses(self, source: Source, out: Path | None) -> Table:
        """Read the table. If the user named no column, try those of the fitted table first."""
        fitted, table = Columns.in_config(self.published.config), None
        if any(fitted) and not any(self.columns):
            with suppress(UserError):
                table = ResponseTable(source, *fitted, keeps_prompts=False)
        table = table or ResponseTable(source, *self.columns, keeps_prompts=False)
        return store_responses(table, None, out)

    def _values(self, axes: Axes, responses: Table, out: Path | None) -> Table:
        values, fitted_on = read_values(axes, responses, out), self.published.results
        _warn_of_missing_columns(axes, values)
        fitted_table = ReadTable(fitted_on.responses, fitted_on.values)
        warn_if_unlike(axes, fitted_table, ReadTable(responses, values))
        return values

    def _paths(self) -> list[str]:
        """Return the paths by which a folder recognises this table. One in memory has none."""
        given = self.source if isinstance(self.source, list) else [self.source]
        kinds = PathLike if isinstance(self.source, list) else (str, PathLike)
        return [str(Path(each).absolute()) for each in given if isinstance(each, kinds)]


def for_text_alone(axes: Axes) -> Axes:
    """Return the axes as they serve new responses, where no model is at hand."""

    def kept(axis: Axis) -> Axis | None:
        if axis.reader and axis.reader.needs_model:
            logger.warning(
                "The axis %r shows only in a model's features. It is left out.", axis.name
            )
            return None
        if isinstance(axis.reader, LabelReader):  # the same response may now have another label
            axis = replace(axis, reader=replace(axis.reader, known={}))
        return replace(axis, checks={})  # they are of the folder's own table

    return axes.changed(kept)


def _with_earlier_measures(fitted: Axes, out: Path) -> Axes:
    """Append the measures that an earlier comparison in `out` added, so they keep their numbers."""
    try:
        earlier = Axes.load(out / COMPARED_AXES).groups
    except DamagedFile:
        return fitted
    groups = dict(fitted.groups)
    for name in groups.keys() & earlier.keys():
        own, before = groups[name].axes, earlier[name].axes
        if [(e.number, e.name) for e in own] == [(e.number, e.name) for e in before[: len(own)]]:
            measures = [axis for axis in before[len(own) :] if axis.source == MEASURE]
            groups[name] = replace(groups[name], axes=[*own, *measures])
    return replace(fitted, groups=groups)


def _warn_of_missing_columns(axes: Axes, values: Table) -> None:
    for axis in (axis for group in axes.groups.values() for axis in group.axes):
        if isinstance(axis.reader, ColumnReader) and len(axes.groups) == 1:
            parts = (part["values"].list.get(axis.number) for part in values.frames(["values"]))
            if all(part.is_null().all() for part in parts):
                logger.warning(
                    "No row has %r, so its axis has no values. `unbraid teach` can learn "
                    "it from the text.",
                    axis.reader.column,
                )


def _check_is_free(out: Path, paths: Sequence[str], overwrites: bool) -> None:
    """Only an earlier result of `apply` is ever replaced, and another table's only if asked."""
    if not (out / ASSIGNMENTS).exists():
        if (out / SPANS).exists() and not overwrites:
            raise UserError(f"{out / SPANS} could be overwritten. Give a new folder.")
        return
    settings = {}
    with suppress(UserError):
        settings = Table(out / ASSIGNMENTS).settings
    if "applied_to" not in settings:
        raise UserError(
            f"{out} has an {ASSIGNMENTS} that `apply` did not write. Give a new folder."
        )
    before = settings["applied_to"] or []  # releases up to 0.5 stored one path, or None
    if not overwrites and set(paths).isdisjoint([before] if isinstance(before, str) else before):
        raise UserError(
            f"{out} holds the assignments of another table. Give a new folder, or replace them "
            "with --overwrite (in Python, overwrite=True)."
        )
