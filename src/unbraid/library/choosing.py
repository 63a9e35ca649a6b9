"""Finds the axis, and the value of it, that a user means."""

import polars as pl

from unbraid.axes.axes import Axes
from unbraid.axes.axis import Axis
from unbraid.axes.strategies import strategy_number
from unbraid.errors import UserError
from unbraid.report.outline import absent_values


def axis_called(axes: Axes, key: int | str) -> dict[str, Axis]:
    """Return the axis with this number or name, in each group that has one."""
    found = {
        name: axis
        for name, group in axes.groups.items()
        for axis in group.axes
        if str(key) in (str(axis.number), axis.name)
    }
    if not found:
        raise UserError(f"There is no axis {key!r}. Give a number or a name from the report.")
    if len({axis.name for axis in found.values()}) > 1:
        raise UserError(f"Each group has another axis {key!r}. Give the axis's name.")
    return found


def value_called(axis: Axis, key: bool | int | str | None) -> int:
    """Return a value's number. True, or None, means having what the axis is about."""
    absent = absent_values(axis)
    if key is None or isinstance(key, bool):
        if len(axis.values) != 2 or not absent:
            raise UserError(
                f"Name a value of {axis.name!r}: {[each.name for each in axis.values]}."
            )
        return absent[0] if key is False else 1 - absent[0]
    names = [each.name for each in axis.values]
    number = int(key) if isinstance(key, str) and key.isdecimal() and key not in names else key
    return strategy_number(number, names, f"the axis {axis.name!r}")


def flagged_value(axes: Axes, key: int | str) -> pl.Expr:
    """Return a filter for the assignments that "AXIS" or "AXIS=VALUE" means."""
    name, value = key, None
    every = (axis.name for group in axes.groups.values() for axis in group.axes)
    if isinstance(key, str) and "=" in key and key not in every:
        name, _, value = key.rpartition("=")
    return pl.any_horizontal(
        in_group(axes, group)
        & (pl.col("axis") == axis.number)
        & (pl.col("value") == value_called(axis, value))
        for group, axis in axis_called(axes, name).items()
    )


def in_group(axes: Axes, group: str) -> pl.Expr:
    """Return a filter for the rows that this group's axes serve. A lone group's serve all."""
    return pl.col("group") == group if len(axes.groups) > 1 else pl.lit(True)
