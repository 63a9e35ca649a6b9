"""What a user says about the axes found: a word for each, under `axes` in the config."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unbraid.axes.names import DROP, axis_names, value_names
from unbraid.axes.strategies import NamedAxis
from unbraid.errors import UserError
from unbraid.seeds import stable_id
from unbraid.storage.tables import Row

Names = Mapping[str, Mapping[Any, Any]]


def read_found(file: Path) -> Row:
    return dict(json.loads(file.read_text()))


def check_names(found: Row, names: Names, memo: str) -> None:
    """`memo` is a file that outlives this job, and says which axes the words were meant for."""
    if not any(names.values()):
        Path(memo).unlink(missing_ok=True)
        return
    groups = found["groups"]
    axes = [(group, axis) for group in groups for axis in groups[group]["axes"]]
    # Values are numbered by their shares, so they can change places while the axis keeps its name.
    # Where no words mark them, only their shares tell that they are still the same.
    values = ((e["value_name"], e["share"] * _is_unmarked(a)) for _, a in axes for e in a["values"])
    now = stable_id(*(f"{g} {a['axis_name']}" for g, a in axes)) + stable_id(*map(str, values))
    if Path(memo).exists() and not now.startswith(Path(memo).read_text()):
        raise UserError(
            "The axes, or the order of their values, have changed since `axes` was written, so its "
            "names may mean others now. Run with `--set axes={}`, look at the report, and name "
            "them again."
        )
    for group, said in names.items():
        if group not in groups:
            raise UserError(f"axes: there is no group {group!r}. Choose from {list(groups)}.")
        for number in (int(each) for each in said if int(each) >= len(groups[group]["axes"])):
            count = len(groups[group]["axes"])
            raise UserError(
                f"axes.{group}: there is no axis {number}. The report has {count}, from 0."
            )
        for number, each in said.items():
            count = len(groups[group]["axes"][int(number)]["values"])
            if len(value_names(each)) not in (0, count):
                raise UserError(f"axes.{group}.{number}: it has {count} values. Name each once.")
    Path(memo).write_text(now)


def _is_unmarked(axis: Row) -> bool:
    return sum(not value["markers"] for value in axis["values"]) > 1


def named_axes(found: Row, names: Names, group: str) -> list[Row]:
    """Those not dropped. Each keeps its number."""
    said, axes = axis_names(names).get(group, {}), []
    of_values = {int(n): value_names(each) for n, each in names.get(group, {}).items()}
    for number, axis in enumerate(found["groups"][group]["axes"]):
        renamed = zip(axis["values"], of_values.get(number, []), strict=False)
        values = [value | {"value_name": word} for value, word in renamed] or axis["values"]
        if (name := said.get(number, axis["axis_name"])) != DROP:
            axes.append(axis | {"axis": number, "axis_name": name, "values": values})
    return axes


def as_named(axis: Row) -> NamedAxis:
    values = [each["value_name"] for each in axis["values"]]
    return NamedAxis(number=axis["axis"], name=axis["axis_name"], values=values)


def group_of(found: Row, group: str) -> str:
    """All responses are of one group where groups are not used."""
    return group if group in found["groups"] else next(iter(found["groups"]))
