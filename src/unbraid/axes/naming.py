"""Keeps a user's names from passing to other axes when the search's results change."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unbraid.axes.axes import Axes
from unbraid.axes.axis import Axis
from unbraid.errors import UserError
from unbraid.seeds import stable_id
from unbraid.settings.axis_names import namings_in
from unbraid.storage.atomic import write_text

# In a run's folder: a hash of the axes that the names were first given to.
NAMED_AXES = "axes/named_axes"


def check_names(
    axes: Axes, names: Mapping[str, Mapping[Any, Any]], memo: Path, earlier_memo: Path | None = None
) -> None:
    """Refuse names that do not fit `axes`, or that were first given to other axes.

    The axes are compared with the record in `earlier_memo` if that exists, or else in `memo`.
    Without a record, any axes pass. `memo` is then written, or deleted if no number has a name.
    """
    if not any(isinstance(key, int) for each in namings_in(names).values() for key in each):
        axes.named(names)
        memo.unlink(missing_ok=True)
        return
    every = [(name, axis) for name, group in axes.groups.items() for axis in group.axes]
    found = [(name, axis) for name, axis in every if axis.is_found and not axis.is_added]
    # A new search can reorder an axis's values, so their names are hashed in order. If several
    # values have no marker words, their shares are hashed too.
    values = ((e.name, e.share * _is_unmarked(axis)) for _, axis in found for e in axis.values)
    now = stable_id(*(f"{name} {axis.name}" for name, axis in found)) + stable_id(*map(str, values))
    # A comparison may add axes at any time, so those stay out of the main hash. Each named one
    # gets a line of its own, with hashes of its number and of its fitted name.
    added = {
        stable_id(name, axis.number): stable_id(axis.name)
        for name, axis in every
        if axis.is_added and axis.number in namings_in(names).get(name, {})
    }
    recorded = earlier_memo if earlier_memo and earlier_memo.exists() else memo
    before, *lines = recorded.read_text().split("\n") if recorded.exists() else [""]
    has_moved = any(added.get(place, was) != was for place, was in map(str.split, lines))
    if has_moved or not now.startswith(before):
        raise UserError(
            "The axes, or the order of their values, have changed since `axes` was written, so its "
            "names may mean others now. Run with `--set axes={}`, look at the report, and name "
            "them again."
        )
    axes.named(names)
    write_text(memo, "\n".join([now, *map(" ".join, added.items())]))


def _is_unmarked(axis: Axis) -> bool:
    return sum(not value.markers for value in axis.values) > 1
