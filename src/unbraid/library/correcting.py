"""`correct`: takes in the file of corrections that a reader saved from the page."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import polars as pl
from pydantic import BaseModel, ConfigDict, ValidationError

from unbraid.axes.axes import Axes
from unbraid.axes.axis import RESPONSE, Axis, Check
from unbraid.axes.checks import with_checked_values
from unbraid.axes.readers.taught import TaughtReader
from unbraid.errors import UserError
from unbraid.library.results import Published, Results
from unbraid.library.teaching import Lesson, teach, with_taught
from unbraid.reading.text_files import lines_of
from unbraid.settings.axis_names import DROP, Naming, namings_in, with_entries
from unbraid.storage.tables import check_stamp

SAVE_AGAIN = "Open this folder's report, make the corrections there, and save them again."


class OnAnAxis(BaseModel):
    model_config = ConfigDict(extra="forbid")

    group: str
    axis: int
    name: str  # before any renaming, so that another axis with this number is not changed
    rename: str | None = None
    drop: bool = False
    checked: dict[str, str] = {}  # for a sample_id, the name of its true value


class NewAxis(BaseModel):
    name: str
    examples: list[str]


class Corrections(BaseModel):
    """The contents of the file. `report/templates/page/corrections.js` writes it."""

    content: Literal["corrections"]
    format_version: int
    package_version: str
    axes: list[OnAnAxis] = []
    new_axes: list[NewAxis] = []


class Corrected(NamedTuple):
    unpublished: Published  # with the new results and config, but the old tables and page
    namings: dict[tuple[str, int | str], Any]  # the new entries under `axes`, by group and key
    taught: dict[str, TaughtReader]
    has_checks: bool
    lines: list[str]  # what was done, in words


def read_corrections(file: Path) -> Corrections:
    if not file.is_file():
        raise UserError(f"There is no file {file}. Give the path at which the browser saved it.")
    try:
        corrections = Corrections.model_validate_json("".join(lines_of(file, any_size=False)))
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise UserError(f"{file} is no file of corrections ({cause}). {SAVE_AGAIN}") from None
    check_stamp(corrections.model_dump(), "corrections", file)
    return corrections


def corrected(published: Published, corrections: Corrections) -> Corrected:
    """Apply the corrections in memory. Applying them a second time changes nothing."""
    results, names = published.results, published.config["axes"]
    lessons = {
        each.name: Lesson(each.name, examples=each.examples) for each in corrections.new_axes
    }
    lines = [
        f"Started the axis {name} from {_several(e.examples, 'example')}."
        for name, e in lessons.items()
    ]
    namings, checks = {}, dict[tuple[str, int], dict[str, Check]]()
    labels: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for entry, fitted, shown in _with_their_axes(
        corrections, results.fitted, results.named(published.config)
    ):
        key = fitted.number if fitted.is_found else fitted.name
        if entry.drop or entry.rename:
            namings[entry.group, key] = _entry_under_axes(entry, _naming(names, entry.group, key))
            did = "Dropped the axis {}." if entry.drop else "Renamed the axis {} to {}."
            lines.append(did.format(shown.name, entry.rename))
        if entry.drop or not entry.checked:
            continue
        own = _checks_in(entry, shown, results)
        if isinstance(fitted.reader, TaughtReader) and fitted.unit == RESPONSE:
            labels[fitted.name] += [{"sample_id": n, "label": e.true} for n, e in own.items()]
        else:
            checks[entry.group, fitted.number] = own
        wrong = sum(each.read != each.true for each in own.values())
        lines.append(
            f"Checked {_several(own, 'response')} on the axis {shown.name}: {wrong:,} wrong."
        )
    for name, rows in labels.items():
        lessons[name] = replace(lessons.get(name, Lesson(name)), marks=rows)
    new_names = names
    for (group, key), naming in namings.items():
        new_names = with_entries(new_names, group, {key: naming})
    results.fitted.named(new_names)  # which refuses a bad name before anything is learnt
    published, taught = replace(published, results=_with_checks(results, checks)), {}
    for name, lesson in lessons.items():
        learnt = teach(published, lesson)
        assert learnt
        published, taught[name] = with_taught(published, name, learnt.reader), learnt.reader
    published = replace(published, config={**published.config, "axes": new_names})
    return Corrected(published, namings, taught, bool(checks), lines)


def _with_their_axes(
    corrections: Corrections, fitted: Axes, named: Axes
) -> Iterator[tuple[OnAnAxis, Axis, Axis]]:
    """Yield each entry with its axis, as it was fitted and as the user has named it."""

    def find(axes: Axes, entry: OnAnAxis) -> Axis | None:
        own = axes.groups[entry.group].axes if entry.group in axes.groups else []
        return next((each for each in own if each.number == entry.axis), None)

    for entry in corrections.axes:
        if not (axis := find(fitted, entry)) or axis.name != entry.name:
            now = f"that is {axis.name!r}" if axis else "there is no such axis"
            raise UserError(
                f"The corrections are for axis {entry.axis}, {entry.name!r}, but here {now}. They "
                f"come from another search. {SAVE_AGAIN}"
            )
        if shown := find(named, entry):  # or else it has been dropped already
            yield entry, axis, shown


def _naming(names: Mapping[str, Any], group: str, key: int | str) -> Naming:
    return namings_in(names).get(group, {}).get(key, Naming())


def _entry_under_axes(entry: OnAnAxis, earlier: Naming) -> Any:
    """Return the config's entry for a renamed or dropped axis. Its values keep their names."""
    if entry.drop:
        return DROP
    if entry.rename == DROP:
        raise UserError(f"{DROP!r} cannot be the name of an axis. Use another word.")
    return {entry.rename: earlier.values} if earlier.values else entry.rename


def _checks_in(entry: OnAnAxis, axis: Axis, results: Results) -> dict[str, Check]:
    """Return an entry's checks, with values in the numbers of the axis's reader."""
    value = pl.col("values").list.get(axis.number, null_on_oob=True)
    is_checked = pl.col("sample_id").is_in(list(entry.checked))
    parts = results.values.frames(["sample_id", "values"])
    now = dict(pl.concat(e.filter(is_checked).select("sample_id", value) for e in parts).rows())
    names, checks = [each.name for each in axis.values], {}
    for sample_id, name in entry.checked.items():
        if sample_id not in now:
            raise UserError(f"This table has no response {sample_id!r}. {SAVE_AGAIN}")
        if name not in names:
            raise UserError(f"The axis {axis.name!r} has no value {name!r}. {SAVE_AGAIN}")
        read = axis.checks[sample_id].read if sample_id in axis.checks else now[sample_id]
        merged = [n for n, new in enumerate(axis.new_values) if new == names.index(name)]
        checks[sample_id] = Check(read, read if read in merged else merged[0])
    return checks


def _with_checks(results: Results, checks: Mapping[tuple[str, int], dict[str, Check]]) -> Results:
    if not checks:
        return results
    groups = dict(results.fitted.groups)
    for name, group in groups.items():
        own = [replace(e, checks=e.checks | checks.get((name, e.number), {})) for e in group.axes]
        groups[name] = replace(group, axes=own)
    fitted = replace(results.fitted, groups=groups)
    values = with_checked_values(fitted, results.responses, results.values, None)
    return replace(results, fitted=fitted, values=values)


def _several(items: Any, noun: str) -> str:
    return f"{len(items):,} {noun}{'s' * (len(items) != 1)}"
