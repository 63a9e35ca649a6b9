"""Lets a long job work through its table in parts, and keep each part as soon as it is done.

A shard is a run of whole parts, so no result depends on the number of shards.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from unbraid.progress import track
from unbraid.storage.tables import (
    Row,
    count_rows,
    every_column,
    read_parts,
    read_table,
    write_table,
)

SAMPLES_IN_A_PART = 1024
Item = TypeVar("Item")


class Shard:
    def __init__(self, path: Path, name: str, rows_in_a_part: int, shard: int, shards: int) -> None:
        self._path, self._name, self._size = path, name, rows_in_a_part
        count = -(-count_rows(path, name) // rows_in_a_part)
        self._numbers = range(count * shard // shards, count * (shard + 1) // shards)

    def parts(self) -> Iterator[pa.Table]:
        first_row = 0
        for part in read_parts(self._path, self._name, every_column(self._name), size=self._size):
            if first_row // self._size in self._numbers:
                yield part
            first_row += len(part)

    def results(
        self, work: Callable[[list[Row]], Sequence[Row]], name: str, scratch: Path, what: str
    ) -> Iterator[pa.Table]:
        """Yield the result of `work` on each part, as a table with the schema `name`."""
        done = len(list(scratch.glob("part.*")))
        parts = enumerate(self.parts())
        for number, _ in zip(range(done), parts, strict=False):
            yield read_table(scratch / f"part.{number}", name, every_column(name))
        for number, part in track(parts, what, max(1, len(self._numbers) - done)):
            yield kept_table(scratch / f"part.{number}", name, partial(work, part.to_pylist()))


def kept_tables(
    scratch: Path, name: str, work: Callable[[Item], Sequence[Row]], items: Iterable[Item]
) -> Iterator[pa.Table]:
    """Yield the result of `work` on each item, and keep each in `scratch` once it is done."""
    for number, item in enumerate(items):
        yield kept_table(scratch / str(number), name, partial(work, item))


def kept_table(path: Path, name: str, compute: Callable[[], Sequence[Row]]) -> pa.Table:
    """Return the rows that `compute` gives, unless an earlier attempt has kept them at `path`."""
    if not path.exists():
        write_table(path, name, compute(), {})
    return read_table(path, name, every_column(name))
