"""What a user calls the axes and their values, under `axes` in the config.

Values with the same name are merged, and an axis or a value called `drop` is left out.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from unbraid.errors import UserError

DROP = "drop"
# The axis whose values are the flat partition's codes. It is the one axis of a warm start.
FLAT_AXIS = "code"
# Maps each merged value to the value that it joins, and each dropped value to None.
Merges = dict[int, int | None]


@dataclass(frozen=True)
class Naming:
    """The names that the user gave to one axis and its values."""

    name: str | None = None
    values: dict[int, str] = field(default_factory=dict)  # by their numbers in the search
    is_complete: bool = False  # the values came as a list, which must name each of them

    @property
    def merges(self) -> Merges:
        first = {word: value for value, word in sorted(self.values.items(), reverse=True)}
        targets = {n: None if word == DROP else first[word] for n, word in self.values.items()}
        return {value: target for value, target in sorted(targets.items()) if target != value}


# By group, and then by an axis's number. A defined axis, or the flat one, may go by its name.
Namings = dict[str, dict[int | str, Naming]]


def namings_in(section: Mapping[str, Mapping[Any, Any]]) -> Namings:
    """Parse the config's `axes`, or say what is wrong with it."""
    namings: Namings = {}
    for group, axes in section.items():
        namings[group] = {
            number_or_name(axis): _naming(said, f"axes.{group}.{axis}")
            for axis, said in axes.items()
        }
        names = [each.name for each in namings[group].values() if each.name not in (None, DROP)]
        if len(set(names)) < len(names):
            raise UserError(
                f"axes.{group}: axes cannot be merged. Give each a name of its own, or drop one."
            )
    return namings


def check_values(naming: Naming, count: int, key: str) -> None:
    """Refuse names that do not fit an axis with `count` values. `key` is where they were set."""
    is_short = naming.is_complete and len(naming.values) < count
    if is_short or any(value >= count for value in naming.values):
        raise UserError(f"{key}: it has {count} values, from 0. Name each once.")
    if len(naming.merges) == count:
        raise UserError(f"{key}: every value is dropped. Keep at least one, or drop the axis.")


def new_numbers(merges: Mapping[Any, int | None], count: int) -> list[int | None]:
    """Return each value's number after merging.

    With the merges {1: None, 2: 0}, four values become [0, None, 0, 1].
    """
    targets = {int(value): target for value, target in merges.items()}  # JSON's keys are text
    kept = [value for value in range(count) if value not in targets]
    joined = (targets.get(value, value) for value in range(count))
    return [None if target is None else kept.index(target) for target in joined]


def is_number(word: Any) -> bool:
    return str(word).strip().removeprefix("-").isdecimal()


def with_entries(
    section: Mapping[str, Mapping[Any, Any]], group: str, entries: Mapping[Any, Any]
) -> dict[str, Any]:
    """Return a config's `axes` with these entries, each in place of any for the same axis."""
    both = [*section.get(group, {}).items(), *entries.items()]
    return {**section, group: {number_or_name(key): each for key, each in both}}


def number_or_name(word: Any) -> int | str:
    return int(word) if is_number(word) and len(str(word)) < 10 else str(word)


def _naming(said: Any, key: str) -> Naming:
    """Parse `name`, `[a, b]`, `{1: b}`, or `{name: ...}` with one of the last two inside."""
    name, values = None, said
    if not isinstance(said, list | dict):
        name, values = _word(said, key), {}
    elif isinstance(said, dict) and len(said) == 1 and not is_number(next(iter(said))):
        ((name, values),) = said.items()
    numbered = dict(enumerate(values)) if isinstance(values, list) else values
    if not isinstance(numbered, dict) or not all(str(each).isdecimal() for each in numbered):
        raise UserError(f"{key}: give one name, with a word for each value: {{way: [a, b]}}.")
    words = {int(value): _word(word, key) for value, word in numbered.items()}
    return Naming(name, words, isinstance(values, list) and bool(values))


def _word(value: Any, key: str) -> str:
    if not isinstance(value, str | float) or not value or is_number(value):
        raise UserError(f"{key}: {value!r:.80} would not be taken for a name. Use a word.")
    return str(value)
