"""Strategies as callers name them: a number, a name, or a value for each of some axes."""

import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, TypedDict

from unbraid.errors import UserError
from unbraid.settings.axis_names import number_or_name

BEST = "best"


class NamedAxis(TypedDict):
    number: int  # the axis's number in the report
    name: str
    values: list[str | None]


def strategy_number(strategy: Any, names: Sequence[str | None], owner: str) -> int:
    if isinstance(strategy, str) and strategy in names:
        return names.index(strategy)
    if isinstance(strategy, Integral) and 0 <= int(strategy) < len(names):
        return int(strategy)
    named = f", or {', '.join(map(repr, filter(None, names)))}" if any(names) else ""
    numbers = f"0 to {len(names) - 1}" if len(names) > 1 else "only 0"
    raise UserError(f"There is no strategy {strategy!r}: {owner} has {numbers}{named}.")


def axis_index(axis: Any, axes: Sequence[NamedAxis]) -> int:
    for index, each in enumerate(axes):
        if axis in (each["name"], each["number"]):
            return index
    known = ", ".join(f"{each['number']} ({each['name']!r})" for each in axes) or "none"
    raise UserError(f"There is no axis {axis!r}. This model's group has {known}.")


def fixed_values(strategy: Mapping[Any, Any], axes: Sequence[NamedAxis]) -> dict[int, int]:
    """Resolve a strategy's names and numbers to {index among `axes`: value}."""
    fixed = {}
    for axis, value in strategy.items():
        if (index := axis_index(axis, axes)) in fixed:
            raise UserError(f"The axis {axes[index]['name']!r} is given twice. Give it once.")
        fixed[index] = strategy_number(value, axes[index]["values"], f"the axis {axis!r}")
    return fixed


def by_names(values: Mapping[int, int], axes: Sequence[NamedAxis]) -> dict[str, Any]:
    """Turn {index among `axes`: value} into names, keeping the number of an unnamed value."""
    return {axes[a]["name"]: axes[a]["values"][value] or value for a, value in values.items()}


def parsed_strategy(
    text: str | None,
    names: Mapping[str, Sequence[str | None]],
    axes: Mapping[str, Mapping[str, Sequence[str | None]]],
) -> Any:
    """Parse a code's number or name, or AXIS=VALUE pairs that are separated by commas.

    `names` and `axes` are as a `Model` has them. A name may itself hold a comma or an equals sign.
    """
    if not text or "=" not in text or any(text in each for each in names.values()):
        return text and number_or_name(text)
    known = {
        f"{axis}={value}": (axis, value)
        for own in axes.values()
        for axis, values in own.items()
        for value in filter(None, values)
    }
    alternatives = "|".join([*map(re.escape, sorted(known, key=len, reverse=True)), "(?!)"])
    pattern = rf"\s*(?:({alternatives})\s*(?:,|$)|([^=]*)=?(.*?)(?:,(?=[^,=]+=)|$))"
    return dict(
        known[pair] if pair else (number_or_name(axis.strip()), number_or_name(value.strip()))
        for pair, axis, value in re.findall(pattern, text, re.DOTALL)
        if pair or axis or value
    )
