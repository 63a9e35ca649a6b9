"""The axes with their shares counted on a whole table, and not only on the searched responses."""

from collections import Counter, defaultdict
from dataclasses import replace

import polars as pl

from unbraid.axes.axes import Axes
from unbraid.axes.axis import Axis
from unbraid.storage.frames import Table
from unbraid.storage.tables import read_parts

VALUE = ["group", "axis", "value"]
NARROW_ROWS = 2**18  # that are read together, if they hold only numbers and ids


def counted(axes: Axes, assignments: Table) -> Axes:
    """A share is then of the responses that have a value, and each axis says how many those are.

    Count last. The fitted shares are part of what names are tied to, since those never change.
    """
    counts: dict[tuple[str, int], Counter[int | None]] = defaultdict(Counter)
    for part in read_parts(assignments.file, assignments.content, VALUE, NARROW_ROWS):
        for group, axis, value, count in pl.DataFrame(part).group_by(VALUE).len().iter_rows():
            counts[axes.name_of_group(group), axis][value] += count
    groups = {
        name: replace(group, axes=[_counted(e, counts[name, e.number]) for e in group.axes])
        for name, group in axes.groups.items()
    }
    return replace(axes, groups=groups)


def _counted(axis: Axis, counts: Counter[int | None]) -> Axis:
    if not counts:
        return axis
    responses = counts.total() - counts[None]
    values = [replace(e, share=counts[n] / max(1, responses)) for n, e in enumerate(axis.values)]
    return replace(axis, values=values, responses=responses, without_value=counts[None])
