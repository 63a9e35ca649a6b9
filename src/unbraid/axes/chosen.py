"""The axes that a model is trained on. A code numbers a combination of their values."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

from unbraid.axes.axes import Axes
from unbraid.axes.axis import Axis
from unbraid.axes.strategies import NamedAxis
from unbraid.settings.axis_names import Merges
from unbraid.settings.schema import MOST_AXES, MOST_COMBINATIONS
from unbraid.storage.tables import read_settings

# A guided model is evaluated on this many of the axes that the search finds.
LEADING_FOUND_AXES = 3
# A guide's head has an output for each value of each axis, and its memory grows with them.
MOST_OUTPUTS = 256


class Wanted(TypedDict):
    """The axes that a variant asks for. Found axes go by number, so renaming changes nothing."""

    numbers: list[int]
    named: dict[str, list[int]]  # by group: the axes that the user's names stand for
    defined: list[str]
    dropped: dict[str, list[int | str]]
    merges: dict[str, dict[str, Merges]]  # by group, and by `key_of` an axis
    several: bool
    is_guided: bool


def key_of(axis: Axis) -> int | str:
    """Return an axis's key in the config: a found axis's number, or a defined axis's name."""
    return axis.number if axis.is_found else axis.name


def choose(axes: list[Axis], wanted: Wanted, group: str) -> list[Axis]:
    """Return the requested axes or, by default, the best deep axes that a model can take."""
    if wanted["numbers"] or wanted["named"] or wanted["defined"]:
        keys = [*wanted["numbers"], *wanted["named"].get(group, []), *wanted["defined"]]
        chosen = [axis for axis in axes if axis.number in keys or key_of(axis) in keys]
    else:
        kept = [axis for axis in axes if key_of(axis) not in wanted["dropped"].get(group, [])]
        deep = [axis for axis in kept if axis.is_deep]
        if wanted["is_guided"]:
            own, found = ([e for e in deep if e.is_found == each] for each in (False, True))
            deep = own + found[:LEADING_FOUND_AXES]
        elif wanted["several"]:
            deep = _axes_that_fit(deep)
        chosen = deep or kept[:1]
    return chosen[: MOST_AXES if wanted["several"] else 1]


def other_axes(
    axes: list[Axis], leading: list[Axis], wanted: Wanted, group: str, groups: int
) -> list[Axis]:
    """Return the axes that a guide learns besides the leading ones, as many as fit in its head."""
    taken, most_values = {e.number for e in leading}, max([2, *(len(e.values) for e in leading)])
    left = [
        e
        for e in axes
        if e.number not in taken and key_of(e) not in wanted["dropped"].get(group, [])
    ]
    others = list[Axis]()
    for axis in sorted(left, key=lambda axis: (axis.is_found, not axis.is_deep)):
        values = max(most_values, len(axis.values))
        if groups * (len(leading) + len(others) + 1) * values <= MOST_OUTPUTS:
            others.append(axis)
            most_values = values
    return sorted(others, key=lambda axis: axis.number)


def _axes_that_fit(axes: list[Axis]) -> list[Axis]:
    """Take as many axes as one product can: the user's own first, and sub-kinds of others last."""
    chosen, combinations = list[Axis](), 1
    for axis in sorted(axes, key=lambda axis: (axis.is_found, axis.parent is not None)):
        if len(chosen) < MOST_AXES and combinations * len(axis.values) <= MOST_COMBINATIONS:
            chosen.append(axis)
            combinations *= len(axis.values)
    return sorted(chosen, key=lambda axis: axis.number)


def axes_of_codes(
    fitted: Axes, facts: Mapping[str, Any], with_others: bool = False
) -> dict[str, list[Axis]]:
    """Return, for each group, the axes that the first codes were made from, with merged values.

    `facts` are the settings of the codes' table. `with_others` adds the axes that a guide learns
    besides those.
    """
    others = facts.get("others", {}) if with_others else {}
    return {
        group: [
            fitted.groups[group].axes[n].merged(facts["merges"].get(group, {}).get(str(n), {}))
            for n in numbers + others.get(group, [])
        ]
        for group, numbers in facts["numbers"].items()
    }


def names_of_axes(
    fitted: Axes, assignments: Path, names: Mapping[str, Any]
) -> dict[str, list[NamedAxis]]:
    """Return a model's axes under the user's names. A dropped axis keeps its fitted name."""
    named, result, facts = fitted.named(names), {}, read_settings(assignments, "assignments")
    for group, axes in axes_of_codes(fitted, facts, with_others=True).items():
        by_number = {axis.number: axis for axis in named.groups[group].axes}
        result[group] = [by_number.get(axis.number, axis).as_named() for axis in axes]
    return result
