"""Stores written names beside the axes, so that no search or training depends on them."""

import json
import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from unbraid.axes.axes import Axes
from unbraid.axes.axis import Axis
from unbraid.axes.earlier.names import truly_named
from unbraid.seeds import stable_id
from unbraid.storage.atomic import write_text

logger = logging.getLogger(__name__)
WRITTEN_NAMES = "axes/written_names.json"  # in a run's folder


class Written(NamedTuple):
    name: str
    score: float
    model: str


Names = Mapping[str, Written]  # by `key_of` their axes


def key_of(group: str, axis: Axis) -> str:
    """Return a hash of an axis and its fitted figures, so that no name passes to another axis."""
    values = [(each.name, each.share, each.mean_words, each.markers) for each in axis.values]
    return stable_id(group, axis.name, axis.unit, json.dumps(values))


def open_to_naming(fitted: Axes, own_names: Mapping[str, Any]) -> Iterator[tuple[str, Axis]]:
    """Yield each found axis that the user has not named, merged or dropped, with its group."""
    for name, group in fitted.named(own_names).groups.items():
        searched = (e for e in fitted.groups[name].axes if e.is_found and not e.is_added)
        untouched = {key_of(name, axis) for axis in searched}
        yield from ((name, axis) for axis in group.axes if key_of(name, axis) in untouched)


def with_all_names(fitted: Axes, own_names: Mapping[str, Any], written: Names) -> Axes:
    """Return the axes with the user's names, and with written names on the other axes."""

    def annotated(group: str, axis: Axis) -> Axis:
        # Naming or merging changes the key, and so the user's names win.
        own = written.get(key_of(group, axis))
        return replace(axis, written_name=own.name, name_score=own.score) if own else axis

    axes = fitted.named(own_names)
    groups = {
        name: truly_named(
            replace(group, axes=[annotated(name, axis) for axis in group.axes]), fitted.groups[name]
        )
        for name, group in axes.groups.items()
    }
    return replace(axes, groups=groups)


def load_names(file: Path | None, fitted: Axes) -> Names:
    """Load the written names that belong to these axes. A missing file gives none."""
    if not (file and file.exists()):
        return {}
    keys = [key_of(*each) for each in open_to_naming(fitted, {})]
    try:
        stored = json.loads(file.read_bytes())
        rows = {key: stored[key] for key in keys if key in stored}
        return {k: Written(str(e["name"]), float(e["score"]), e["model"]) for k, e in rows.items()}
    except (OSError, ValueError, LookupError, TypeError):
        logger.warning("%s is damaged. Give --name-server to write the names again.", file)
        return {}


def save_names(written: Names, file: Path) -> None:
    if written:
        write_text(file, json.dumps({key: e._asdict() for key, e in written.items()}, indent=1))
