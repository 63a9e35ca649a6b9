"""How common each kind of step is.

Its share cannot say, since that is of the responses that take the step often.
"""

from collections import Counter

import polars as pl

from unbraid.axes.axes import Axes
from unbraid.axes.tables import NARROW_ROWS
from unbraid.storage.frames import Table
from unbraid.storage.tables import read_parts


def steps_per_response(
    axes: Axes, assignments: Table, spans: Table
) -> dict[tuple[str, int], float]:
    """By group and axis number, the mean number of a response's sentences that are of that kind."""
    steps = [
        (name, axis.number)
        for name, group in axes.groups.items()
        for axis in group.axes
        if axis.unit == "sentence"
    ]
    if not steps:
        return {}
    sentences, responses = _row_counts(axes, spans), _row_counts(axes, assignments)
    return {each: sentences[each] / responses[each] for each in steps if sentences[each]}


def _row_counts(axes: Axes, table: Table) -> Counter[tuple[str, int]]:
    counts = Counter[tuple[str, int]]()
    for part in read_parts(table.file, table.content, ["group", "axis"], NARROW_ROWS):
        for group, axis, count in pl.DataFrame(part).group_by("group", "axis").len().iter_rows():
            counts[axes.name_of_group(group), axis] += count
    return counts
