"""Fitted axes on another table, of any size."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from unbraid.axes.axes import Axes
from unbraid.axes.axis import Axis
from unbraid.axes.readers.labels import ColumnReader, LabelReader
from unbraid.axes.tables import assignments_table, other_column_types, read_values, spans_table
from unbraid.errors import UserError
from unbraid.library.comparing import remove_comparison
from unbraid.library.results import ASSIGNMENTS, SPANS
from unbraid.library.unlike_tables import ReadTable, warn_if_unlike
from unbraid.reading.responses import ResponseTable
from unbraid.reading.sources import as_a_source
from unbraid.reading.stored_responses import store_responses
from unbraid.storage.frames import Table

logger = logging.getLogger(__name__)


class Columns(NamedTuple):
    """Where a table has its prompts and responses. What is not given is recognised."""

    prompt: str | None = None
    template: str | None = None
    responses: Sequence[str] = ()

    @classmethod
    def in_config(cls, config: Mapping[str, Any]) -> "Columns":
        prompts = config["prompts"]
        return cls(prompts["column"], prompts["template"], config["responses"]["columns"])


def apply_axes(
    axes: Axes,
    fitted: ReadTable,
    source: Any,
    columns: tuple[Columns, Columns],
    out: Path | None,
    overwrites: bool,
) -> Table:
    """The assignments of the responses in `source`, in the folder `out` or else in memory.

    A folder gets the spans too.
    `columns` are those that the user gave, and those of the `fitted` table, which are tried if
    none is given.
    """
    axes, name = for_text_alone(axes), name_of(source)
    if out:
        check_is_free(out, name, overwrites)
    with TemporaryDirectory() as scratch:
        table = read_table(as_a_source(source, Path(scratch)), *columns)
        if not out:
            return _assignments(axes, fitted, table, None, None, name)
        try:
            out.mkdir(parents=True, exist_ok=True)
            remove_comparison(out)
            # Beside the result, since the system's own temporary folder may be small.
            with TemporaryDirectory(dir=out, prefix=".partial.") as between:
                return _assignments(axes, fitted, table, Path(between), out / ASSIGNMENTS, name)
        except OSError as error:
            raise UserError(f"{out} cannot be used ({error.strerror}). Change --out.") from error


def name_of(source: Any) -> str | None:
    """What a folder of results knows its table by. A table in memory has no name."""
    return str(Path(source).absolute()) if isinstance(source, str | Path) else None


def _assignments(
    axes: Axes,
    fitted: ReadTable,
    table: ResponseTable,
    between: Path | None,
    file: Path | None,
    name: str | None,
) -> Table:
    responses = store_responses(table, None, between and between / "responses")
    values = read_values(axes, responses, between and between / "values")
    return published(axes, fitted, responses, values, file, name)


def published(
    axes: Axes,
    fitted: ReadTable,
    responses: Table,
    values: Table,
    file: Path | None,
    name: str | None,
) -> Table:
    """The assignments, in `file` if there is one. The spans are then written beside it."""
    _check_has_columns(axes, values)
    warn_if_unlike(axes, fitted, ReadTable(responses, values))
    types = other_column_types(responses, None)
    if file:
        spans_table(axes, responses, values, None, file.with_name(SPANS), types=types)
    return assignments_table(axes, responses, values, None, file, {"applied_to": name}, types=types)


def for_text_alone(axes: Axes) -> Axes:
    """The axes as they serve new responses, where no model is at hand."""

    def kept(axis: Axis) -> Axis | None:
        if axis.reader and axis.reader.needs_model:
            logger.warning(
                "The axis %r shows only in a model's features. It is left out.", axis.name
            )
            return None
        if isinstance(axis.reader, LabelReader):  # the same response may now have another label
            return replace(axis, reader=replace(axis.reader, known={}))
        return axis

    return axes.changed(kept)


def read_table(source: Any, given: Columns, fitted: Columns) -> ResponseTable:
    if any(fitted) and not any(given):
        with suppress(UserError):
            return ResponseTable(source, *fitted, keeps_prompts=False)
    return ResponseTable(source, *given, keeps_prompts=False)


def _check_has_columns(axes: Axes, values: Table) -> None:
    for axis in (axis for group in axes.groups.values() for axis in group.axes):
        if isinstance(axis.reader, ColumnReader) and len(axes.groups) == 1:
            parts = (part["values"].list.get(axis.number) for part in values.frames(["values"]))
            if all(part.is_null().all() for part in parts):
                logger.warning("No row has %r, so its axis has no values.", axis.reader.column)


def check_is_free(out: Path, name: str | None, overwrites: bool) -> None:
    """Only an earlier result of applying is ever replaced, and another table's only if asked."""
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
    if not overwrites and (name is None or settings["applied_to"] != name):
        raise UserError(
            f"{out} holds the assignments of another table. Give a new folder, or replace them "
            "with --overwrite (in Python, overwrite=True)."
        )
