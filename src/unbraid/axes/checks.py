"""A person's verdicts on single responses, which overrule an axis's reader in that one table."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl
import pyarrow as pa

from unbraid.axes.adding import groups_in
from unbraid.axes.axes import Axes
from unbraid.axes.axis import Axis
from unbraid.storage.frames import Table

logger = logging.getLogger(__name__)


def with_earlier_checks(axes: Axes, earlier: Axes | None) -> Axes:
    """Give each axis the checks of the earlier axis that had its names and its definition."""

    def key(group: str, axis: Axis) -> tuple[str, ...]:
        definition = (str(getattr(axis.reader, each, "")) for each in ("pattern", "column"))
        return group, axis.name, *definition, *(value.name for value in axis.values)

    before = earlier.groups.items() if earlier else ()
    left = {key(name, e): e.checks for name, group in before for e in group.axes if e.checks}
    if not left:
        return axes
    groups = {
        name: replace(
            group, axes=[replace(e, checks=left.pop(key(name, e), {})) for e in group.axes]
        )
        for name, group in axes.groups.items()
    }
    for (_, name, *_), checks in left.items():
        logger.warning(
            "The axis %r is gone or changed, so its %d checks are dropped.", name, len(checks)
        )
    return replace(axes, groups=groups)


def with_checked_values(axes: Axes, responses: Table, values: Table, out: Path | None) -> Table:
    """Return the table `values` with the checked responses' true values. Spans stay as they are."""
    checked = [(name, e) for name, group in axes.groups.items() for e in group.axes if e.checks]
    if not checked:
        return values
    ids = [sample_id for _, axis in checked for sample_id in axis.checks]

    def parts() -> Iterator[pa.Table]:
        for rows, part in zip(responses.frames(["group"]), values.frames(), strict=True):
            part = part.with_columns(groups_in(axes, rows)).with_row_index()
            is_checked = pl.col("sample_id").is_in(ids)
            edited = part.filter(is_checked).to_dicts()
            for row in edited:
                for axis in (axis for name, axis in checked if name == row["group"]):
                    if check := axis.checks.get(row["sample_id"]):
                        row["values"][axis.number] = check.true
                        row["probabilities"][axis.number] = 1.0
            both = [part.filter(~is_checked), pl.DataFrame(edited, part.schema)]
            yield pl.concat(both).sort("index").to_arrow()

    return Table.write(out, "axis_values", parts(), {})
