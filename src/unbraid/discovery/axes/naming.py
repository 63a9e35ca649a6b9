"""What a user says about the axes found: a word for each, under `axes` in the config."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unbraid.discovery.names import DROP
from unbraid.errors import UserError
from unbraid.seeds import stable_id
from unbraid.storage.tables import Row

Names = Mapping[str, Mapping[Any, str]]


def read_found(file: Path) -> Row:
    return dict(json.loads(file.read_text()))


def check_names(found: Row, names: Names, memo: str) -> None:
    """`memo` is a file that outlives this job, and says which axes the words were meant for."""
    if not any(names.values()):
        Path(memo).unlink(missing_ok=True)
        return
    groups = found["groups"]
    axes = stable_id(*(f"{g} {axis['axis_name']}" for g in groups for axis in groups[g]["axes"]))
    if Path(memo).exists() and Path(memo).read_text() != axes:
        raise UserError(
            "The axes have changed since `axes` was written, so its numbers may mean others now. "
            "Run with `--set axes={}`, look at the report, and name them again."
        )
    for group, said in names.items():
        if group not in groups:
            raise UserError(f"axes: there is no group {group!r}. Choose from {list(groups)}.")
        for number in (int(each) for each in said if int(each) >= len(groups[group]["axes"])):
            count = len(groups[group]["axes"])
            raise UserError(
                f"axes.{group}: there is no axis {number}. The report has {count}, from 0."
            )
    Path(memo).write_text(axes)


def named_axes(found: Row, names: Names, group: str) -> list[Row]:
    """Those not dropped. Each keeps its number."""
    said = {int(number): word for number, word in names.get(group, {}).items()}
    return [
        axis | {"axis": number, "axis_name": said.get(number, axis["axis_name"])}
        for number, axis in enumerate(found["groups"][group]["axes"])
        if said.get(number) != DROP
    ]


def group_of(found: Row, group: str) -> str:
    """All responses are of one group where groups are not used."""
    return group if group in found["groups"] else next(iter(found["groups"]))
