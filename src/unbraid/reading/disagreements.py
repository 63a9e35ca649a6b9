"""Finds the rows that share a key but differ in a column, in a table too large to keep."""

from array import array
from collections.abc import Hashable, Mapping

import numpy as np
from numpy.typing import NDArray


class Disagreements:
    """Keeps only hashes: 8 bytes a row for the key, and 8 for each column."""

    def __init__(self) -> None:
        self._keys = array("q")
        self._columns: dict[str, array[int]] = {}

    def add(self, key: Hashable, cells: Mapping[str, Hashable]) -> None:
        """Add a row. One that lacks a column differs from one that has it."""
        for name in cells:
            if name not in self._columns:
                self._columns[name] = array("q", [hash(None)]) * len(self._keys)
        self._keys.append(hash(key))
        for name, hashes in self._columns.items():
            hashes.append(hash(cells.get(name)))

    def columns(self) -> set[str]:
        """The columns in which any two rows with the same key differ."""
        return {name for name in self._columns if len(self.keys(name))}

    def keys(self, column: str) -> NDArray[np.int64]:
        """The hashes of the keys whose rows differ in this column."""
        order = np.argsort(self._keys)
        keys, cells = np.take(self._keys, order), np.take(self._columns.get(column, []), order)
        return np.unique(keys[1:][(keys[1:] == keys[:-1]) & (cells[1:] != cells[:-1])])
