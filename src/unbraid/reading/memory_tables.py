"""Reads a data frame, an Arrow table or a list as rows, without writing a file."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from unbraid.errors import UserError
from unbraid.storage.tables import ROWS_AT_ONCE


class TableInMemory:
    """A table whose rows pass through JSON, so that they are read exactly as a saved copy is."""

    def __init__(self, table: Any) -> None:
        """`table` is a frame of pandas or polars, an Arrow table, or an iterable of rows."""
        self._name = "the data frame"
        if hasattr(table, "sink_parquet"):  # a lazy frame of polars
            table = table.collect()
        elif hasattr(table, "itertuples"):  # pandas
            table = table.reset_index(drop=not any(table.index.names))
            if not table.columns.is_unique:
                raise UserError("Two columns of the data frame have one name. Rename one.")
        elif hasattr(table, "iter_rows"):  # polars
            pass
        elif hasattr(table, "__arrow_c_stream__"):
            table, self._name = pa.table(table), "the table"
        elif isinstance(table, Iterable) and not isinstance(table, Mapping):
            table, self._name = list(table), "the list"  # a generator could be read only once
        else:
            raise UserError(f"Give a path, a list or a data frame, not {type(table).__name__}.")
        self._table = table

    def __str__(self) -> str:
        """Return the name that messages use in place of a file's path."""
        return self._name

    def lines(self) -> Iterator[str]:
        """Yield each row as a JSON object. An item that is not a mapping is taken as a prompt."""
        encoder = json.JSONEncoder(default=for_json)
        for item in self._items():
            row = item if isinstance(item, Mapping) else {"prompt": item}
            yield encoder.encode({str(name): value for name, value in row.items()})

    def write(self, path: Path) -> None:
        """Save the table as JSON Lines."""
        with path.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(f"{line}\n" for line in self.lines())

    def _items(self) -> Iterator[Any]:
        # Frames do not go through Arrow, which has no type for a column of mixed values.
        for start in range(0, len(self._table), ROWS_AT_ONCE):
            part = self._table[start : start + ROWS_AT_ONCE]
            if hasattr(part, "itertuples"):
                yield from part.astype(object).where(part.notna(), None).to_dict("records")
            elif hasattr(part, "iter_rows"):
                yield from part.iter_rows(named=True)
            else:
                yield from part.to_pylist() if isinstance(part, pa.Table) else part


Source = Path | TableInMemory  # a path is that of a file, or of a folder of tables


def for_json(value: Any) -> Any:
    """Convert a value that JSON has no type for. Bytes, such as an image's, become null."""
    if isinstance(value, bytes):
        return None
    return value.tolist() if hasattr(value, "tolist") else str(value)
