"""Restores a user's other columns, which are stored as JSON with each row, to typed columns."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

TEXT = pa.large_string()


def column_types(parts: Iterable[Sequence[str | None]]) -> dict[str, pa.DataType]:
    """Return the Arrow type of each column. A column whose values share no type is text."""
    types: dict[str, pa.DataType] = {}
    for part in parts:
        for name, values in _by_column(part).items():
            if types.get(name) != TEXT:
                try:
                    both = [types.get(name, pa.null()), pa.array(values).type]
                    schemas = [pa.schema({name: each}) for each in both]
                    types[name] = pa.unify_schemas(schemas, promote_options="permissive")[0].type
                except (pa.ArrowException, OverflowError, UnicodeError):
                    types[name] = TEXT
    # Parquet has no place for an empty object.
    return {name: TEXT if "struct<>" in str(each) else each for name, each in types.items()}


def typed_columns(part: Sequence[str | None], types: Mapping[str, pa.DataType]) -> dict[str, Any]:
    columns, found = {}, _by_column(part)
    for name, dtype in types.items():
        values = found.get(name, [None] * len(part))
        columns[name] = pa.array(map(_as_text, values) if dtype == TEXT else values, dtype)
    return columns


def _by_column(part: Sequence[str | None]) -> dict[str, list[Any]]:
    rows: list[dict[str, Any]] = [json.loads(each) if each else {} for each in part]
    return {
        name: [row.get(name) for row in rows] for name in {n: None for row in rows for n in row}
    }


def _as_text(value: Any) -> str | None:
    text = value if value is None or isinstance(value, str) else json.dumps(value)
    return text and text.encode(errors="backslashreplace").decode()
