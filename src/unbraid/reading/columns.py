"""Finds a column by the name that a user gives: in any case, with dots for nested fields."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

# A list of numbers, NaNs or flags, as Python or numpy prints it.
NUMBERS = re.compile(r"\s*\[(?:[\s,]|(?>[-+.\d][-+.\deE]*)|nan|NaN|None|null|True|False)*+\]\s*")


@lru_cache(4096)
def folded(name: str) -> str:
    """Return a column's name as names are compared: stripped, and in lower case."""
    return name.strip(" \n\t\xa0\ufeff").lower()


def lookup(value: Any, name: str) -> Any:
    """Return the field with this name, or None.

    `a.b` is the field `b` of `a`. Where `a` is a list, that is the `b` of each of its items, and
    `a.0` is its first item. `a[].b` and `a[0]` mean the same. An object in a CSV cell counts too.
    """
    if isinstance(value, dict) and name in value:
        return value[name]
    value, name = unpacked(value), _dotted(name)
    if isinstance(value, list):
        index, _, rest = name.partition(".")
        if not re.fullmatch(r"[0-9]{1,9}", index):
            items = [lookup(each, name) for each in value]
            return items if any(each is not None for each in items) else None
        item = value[int(index)] if int(index) < len(value) else None
        return lookup(item, rest) if rest else item
    key, rest = first_step(value, name) if isinstance(value, dict) else (None, "")
    return None if key is None else lookup(value[key], rest) if rest else value[key]


def without(value: Any, name: str) -> Any:
    """Return a copy of `value` that lacks the field which `lookup` would find."""
    if isinstance(value, dict) and name in value:
        return {key: each for key, each in value.items() if key != name}
    value, name = unpacked(value), _dotted(name)
    if isinstance(value, list):
        return [without(each, re.sub(r"^[0-9]+\.", "", name)) for each in value]
    key, rest = first_step(value, name) if isinstance(value, dict) else (None, "")
    if key is None:
        return value
    inner = without(value[key], rest) if rest else None
    is_empty = not (any(inner) if isinstance(inner, list) else inner)
    return {k: inner if k == key else e for k, e in value.items() if k != key or not is_empty}


def first_step(fields: Mapping[str, Any], name: str) -> tuple[str | None, str]:
    """Split a dotted name into its first key, as the record spells it, and the rest.

    A key may hold dots itself, so the longest that fits is taken.
    """
    if name in fields:
        return name, ""
    spellings = {folded(key): key for key in reversed(list(fields))}
    steps = _dotted(name).split(".")
    for count in range(len(steps), 0, -1):
        start = ".".join(steps[:count])
        key = start if start in fields else spellings.get(folded(start))
        if key is not None:
            return key, ".".join(steps[count:])
    return None, ""


def dotted_names(fields: Mapping[str, Any], depth: int = 3) -> Iterator[str]:
    """Yield the names that a user can choose from, those of nested fields included."""
    for key, value in fields.items():
        inner = value[0] if isinstance(value, list) and value else value
        if isinstance(inner, dict) and inner and depth > 1:
            yield from (f"{key}.{name}" for name in dotted_names(inner, depth - 1))
        else:
            yield key


def unpacked(value: Any) -> Any:
    """Parse a text that holds a list or an object, as CSV cells do. Other values pass through."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        inner = parsed(value)
        return inner if isinstance(inner, list | dict) else value
    return value


def parsed(text: str) -> Any:
    """Parse a cell that JSON or pandas wrote. Any other text is returned as it is."""
    # pandas holds a Parquet list as a numpy array, which prints no commas between its items.
    with_commas = re.sub(r"""(?<=[}'"])\s*\n\s*(?=[{'"])|(?<=\}) (?=\{['"])""", ", ", text)
    if NUMBERS.fullmatch(text):
        text = f"[{', '.join(re.findall(r'[^][, ]+', ' '.join(text.split())))}]"
        text = with_commas = re.sub(r"(?i)\b(nan|null)\b", "None", text)
    for parse, source in ((json.loads, text), (ast.literal_eval, with_commas.strip())):
        try:
            with warnings.catch_warnings(action="ignore"):
                return parse(source)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text


def _dotted(name: str) -> str:
    return re.sub(r"\[([0-9]+)\]", r".\1", name.replace("[]", "")) if "[" in name else name
