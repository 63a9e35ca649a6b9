"""The axes of a table, and how they are named, saved and loaded."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from unbraid.axes.axis import DEFINED, PARTITION, Axis, Check, Value
from unbraid.axes.evidence.base import Evidence
from unbraid.axes.evidence.registry import loaded_evidence, name_of_evidence, stored_evidence
from unbraid.axes.features import Vocabulary
from unbraid.axes.readers.base import Reader
from unbraid.axes.readers.labels import Function, FunctionReader
from unbraid.axes.readers.own import OwnReader
from unbraid.axes.readers.registry import READERS
from unbraid.axes.stored_types import as_stored, from_stored
from unbraid.axes.strategies import NamedAxis
from unbraid.errors import DamagedFile, UserError
from unbraid.seeds import stable_id
from unbraid.settings.axis_names import DROP, check_values, namings_in
from unbraid.storage.atomic import finish_transaction, write_text
from unbraid.storage.frames import Table
from unbraid.storage.migration import current_axes
from unbraid.storage.tables import Row, check_stamp, read_settings, stamp_for

# In a run's folder: the axes as they were fitted, and the table that has the user's names for them.
FITTED, PUBLISHED = "axes/found.json", "axes.parquet"
# Fields of an axis that come from the user's names, or from the table that it is published with.
NOT_STORED = ("unmerged", "responses", "without_value")
SOURCES = ("evidence", "facts")  # the fields of a vocabulary that hold sources of evidence


@dataclass(frozen=True)
class Group:
    """One group's axes."""

    prompts: int  # the number that were searched
    responses: int  # the number that were searched
    was_searched: bool
    vocabulary: Vocabulary
    axes: list[Axis] = field(default_factory=list)
    rejected: list[Axis] = field(default_factory=list)  # the best candidates that are not axes
    looked_for: list[str] = field(default_factory=list)  # the kinds of evidence, in plain words
    pools_prompts: bool = False  # similar prompts were pooled, since most had one response
    # The ids of the prompts on which contrasts were chosen. Contrasts are measured on the others.
    contrast_prompts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Axes:
    """The axes of every group of a table. `fit_axes` makes them."""

    groups: dict[str, Group]
    responses: int  # the size of their folder's table
    used_model: bool = False
    remarks: list[str] = field(default_factory=list)  # on how that table was read
    compared_by: list[str] = field(default_factory=list)  # the columns that added any axes
    fitted_with: Row = field(default_factory=dict)  # the settings of the search
    table_id: str = ""  # a hash of the table that they were last applied to in their folder

    def were_applied_to(self, responses: Table) -> bool:
        """Whether their folder last applied the axes to these responses, in this order."""
        if not self.table_id:  # releases up to 0.5 stored only the count
            return self.responses == len(responses)
        return self.table_id == id_of_table(responses)

    def name_of_group(self, group: str) -> str:
        """Return the group whose axes serve a response of `group`. A lone group serves them all."""
        if len(self.groups) == 1:
            return next(iter(self.groups))
        if group not in self.groups:
            raise UserError(
                f"There are no axes for the group {group!r}. Give each row a `group` from "
                f"{list(self.groups)}."
            )
        return group

    def of(self, group: str) -> list[Axis]:
        return self.groups[self.name_of_group(group)].axes

    def as_named(self) -> dict[str, list[NamedAxis]]:
        return {name: [e.as_named() for e in group.axes] for name, group in self.groups.items()}

    def merged_values(self, group: str, read: list[int | None]) -> list[int | None]:
        """Return one response's entry in `axis_values` after values are merged and dropped."""
        merged = list(read)
        for axis in self.of(group):
            if axis.renumbering and (value := read[axis.number]) is not None:
                merged[axis.number] = axis.renumbering[value]
        return merged

    def named(self, names: Mapping[str, Mapping[Any, Any]]) -> "Axes":
        """Return the axes with the names, merges and drops under `axes` in a config."""
        groups = dict(self.groups)
        for name, namings in namings_in(names).items():
            if name not in groups:
                raise UserError(f"axes: there is no group {name!r}. Choose from {list(groups)}.")
            axes = {axis.number: axis for axis in groups[name].axes}
            for key, naming in namings.items():
                if axis := _axis_called(key, groups[name].axes, name):
                    check_values(naming, len(axis.values), f"axes.{name}.{key}")
                    axes[axis.number] = axis.named(naming)
            kept = {number: axis for number, axis in axes.items() if axis.name != DROP}
            orphaned = [e if e.parent in kept else replace(e, parent=None) for e in kept.values()]
            groups[name] = replace(groups[name], axes=orphaned)
        return replace(self, groups=groups)

    def changed(self, change: Callable[[Axis], Axis | None]) -> "Axes":
        """Apply `change` to every axis, and leave out the axes for which it returns None."""
        groups = {
            name: replace(group, axes=list(filter(None, map(change, group.axes))))
            for name, group in self.groups.items()
        }
        return replace(self, groups=groups)

    def with_functions(self, functions: Mapping[str, Function | Reader]) -> "Axes":
        """Return the axes with the user's functions and readers attached, by the axes' names."""

        def attached(axis: Axis) -> Axis:
            reader = axis.reader
            given = functions.get(getattr(reader, "name", ""))
            if isinstance(reader, OwnReader) and isinstance(given, Reader):
                reader = replace(reader, reader=given)
            elif isinstance(reader, FunctionReader) and callable(given):
                reader = replace(reader, function=given)
            return replace(axis, reader=reader)

        return self.changed(attached)

    def with_evidence(self, evidence: Sequence[Evidence]) -> "Axes":
        """Return the axes with the user's own sources of evidence attached, by class name."""
        given, groups = {name_of_evidence(source): source for source in evidence}, {}
        for name, group in self.groups.items():
            facts = [given.get(name_of_evidence(each), each) for each in group.vocabulary.facts]
            groups[name] = replace(group, vocabulary=replace(group.vocabulary, facts=facts))
        return replace(self, groups=groups)

    def save(self, file: Path) -> None:
        groups = {name: _stored_group(group) for name, group in self.groups.items()}
        write_text(file, json.dumps(stamp_for("axes", {}) | vars(self) | {"groups": groups}))

    @classmethod
    def load(cls, file: Path) -> "Axes":
        """Read the file that `save` wrote."""
        try:
            stored = current_axes(json.loads(file.read_bytes()), file)
            check_stamp(stored, "axes", file)
            groups = {name: _loaded_group(each) for name, each in stored["groups"].items()}
            facts = {each.name: stored[each.name] for each in fields(cls) if each.name in stored}
            return replace(cls(**facts), groups=groups)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DamagedFile(f"{file} is missing or damaged. Give its command again.") from error

    @classmethod
    def of_folder(cls, folder: Path) -> "Axes":
        """Load the axes of a finished search or run, with the names that the user gave them."""
        finish_transaction(folder)
        if not all((folder / name).is_file() for name in (FITTED, PUBLISHED)):
            raise UserError(f"{folder} has no axes. Give a folder that `unbraid discover` wrote.")
        return cls.load(folder / FITTED).named(read_settings(folder / PUBLISHED, "axes")["names"])


def id_of_table(responses: Table) -> str:
    return stable_id(responses.frame(["sample_id"])["sample_id"].str.join().item())


def _axis_called(key: int | str, axes: list[Axis], group: str) -> Axis | None:
    """Return the axis that a key under `axes` means.

    The result is None for a flat partition that the search lacks, whose names are only for a
    trained model.
    """
    if isinstance(key, str):
        return next((e for e in axes if e.name == key and e.source in (DEFINED, PARTITION)), None)
    if not (axis := next((each for each in axes if each.number == key), None)):
        raise UserError(
            f"axes.{group}: there is no axis {key}. The report has {len(axes)}, from 0."
        )
    if not axis.is_found:
        raise UserError(f"axes.{group}.{key}: this axis goes by its name, {axis.name!r}.")
    return axis


def _stored_group(group: Group) -> Row:
    def stored(axis: Axis) -> Row:
        reader = axis.reader and as_stored(READERS, axis.reader)
        own = {name: each for name, each in vars(axis).items() if name not in NOT_STORED}
        return own | {"values": list(map(vars, axis.values)), "reader": reader}

    sources = {
        key: [stored_evidence(each) for each in getattr(group.vocabulary, key)] for key in SOURCES
    }
    return vars(group) | {
        "vocabulary": vars(group.vocabulary) | sources,
        "axes": list(map(stored, group.axes)),
        "rejected": list(map(stored, group.rejected)),
    }


def _loaded_group(stored: Row) -> Group:
    def loaded(axis: Row) -> Axis:
        reader = axis.get("reader") and from_stored(READERS, axis["reader"])
        values = [Value(**each) for each in axis["values"]]
        checks = {key: Check(*each) for key, each in axis.get("checks", {}).items()}
        return replace(Axis(**axis), values=values, reader=reader, checks=checks)

    sources = {
        key: [loaded_evidence(each) for each in stored["vocabulary"].get(key, [])]
        for key in SOURCES
    }
    vocabulary = Vocabulary(**stored["vocabulary"] | sources)
    axes, rejected = (list(map(loaded, stored[key])) for key in ("axes", "rejected"))
    return replace(Group(**stored), vocabulary=vocabulary, axes=axes, rejected=rejected)
