"""Reads and writes Parquet tables and JSON manifests, each stamped with what made it."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from unbraid import __version__
from unbraid.errors import DamagedFile, UserError
from unbraid.storage.atomic import atomically
from unbraid.storage.migration import current_column_names, current_stamp
from unbraid.storage.schemas import SCHEMAS

FORMAT_VERSION = 3
ROWS_AT_ONCE = 8192
Row = dict[str, Any]
# A Parquet file, or the bytes of one in memory.
File: TypeAlias = Path | pa.Buffer

# These columns are larger than the rest of their table, so they are read only on request.
_BULKY = {"sampler_scores"}


def write_table(
    path: Path, name: str, rows: Sequence[Row] | pa.Table, settings: Mapping[str, Any]
) -> None:
    write_parts(path, name, [rows], settings)


def write_parts(
    path: Path,
    name: str,
    parts: Iterable[Sequence[Row] | pa.Table],
    settings: Mapping[str, Any],
    columns: Mapping[str, pa.DataType] | None = None,
) -> None:
    """Write one table, a part at a time. `columns` replaces its schema, to add a user's own."""
    with atomically(path) as partial:
        write_to(partial, name, parts, settings, columns)


def write_to(
    sink: Path | pa.NativeFile,
    name: str,
    parts: Iterable[Sequence[Row] | pa.Table],
    settings: Mapping[str, Any],
    columns: Mapping[str, pa.DataType] | None,
) -> None:
    metadata = {"unbraid": json.dumps(stamp_for(name, settings))}
    schema = pa.schema(columns or SCHEMAS[name], metadata=metadata)
    with pq.ParquetWriter(sink, schema, compression="zstd") as file:
        for rows in parts:
            if isinstance(rows, pa.Table):
                file.write_table(rows.select(schema.names).cast(schema), ROWS_AT_ONCE)
            else:
                file.write_table(pa.Table.from_pylist(rows, schema), ROWS_AT_ONCE)


def read_parts(
    path: File, name: str, columns: Sequence[str] | None = None, size: int = ROWS_AT_ONCE
) -> Iterator[pa.Table]:
    """Yield the table, `size` rows at a time."""
    wanted = {column: SCHEMAS[name][column] for column in columns or _usual(name)}
    with _opened(path, name) as file:
        renamed = current_column_names(_stamp_of(file))
        stored_as = {renamed.get(each, each): each for each in file.schema_arrow.names}
        stored = [stored_as[column] for column in wanted if column in stored_as]
        for batch in file.iter_batches(size, columns=stored, use_threads=False):
            # A column that was added after the table was written is empty.
            yield pa.table(
                {
                    column: batch[stored_as[column]].cast(dtype)
                    if column in stored_as
                    else pa.nulls(len(batch), dtype)
                    for column, dtype in wanted.items()
                }
            )


def read_table(
    path: File, name: str, columns: Sequence[str] | None = None, where: pc.Expression | None = None
) -> pa.Table:
    """Read a table. Only the rows that `where` keeps are ever in memory together."""
    empty, parts = empty_table(name, columns), read_parts(path, name, columns)
    return pa.concat_tables([empty, *(e if where is None else e.filter(where) for e in parts)])


def empty_table(name: str, columns: Sequence[str] | None = None) -> pa.Table:
    return pa.schema(SCHEMAS[name]).empty_table().select(columns or _usual(name))


def every_column(name: str) -> list[str]:
    return list(SCHEMAS[name])


def _usual(name: str) -> list[str]:
    return [column for column in SCHEMAS[name] if column not in _BULKY]


def read_rows(path: File, name: str, where: pc.Expression | None = None) -> list[Row]:
    return list(read_table(path, name, where=where).to_pylist())


def among(column: str, values: Iterable[str]) -> pc.Expression:
    return pc.field(column).isin(pa.array(list(values), pa.string()))


def count_rows(path: File, name: str) -> int:
    with _opened(path, name) as file:
        return int(file.metadata.num_rows)


def content_of(path: File) -> str:
    """Return the name of the table's schema."""
    with _opened(path, None) as file:
        return str(_stamp_of(file).get("content"))


def read_settings(path: File, name: str) -> Row:
    with _opened(path, name) as file:
        return dict(current_stamp(_stamp_of(file))["settings"])


@contextmanager
def _opened(path: File, name: str | None) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            if name:
                check_stamp(_stamp_of(file), name, path)
            yield file
    except (OSError, pa.ArrowInvalid) as error:
        raise DamagedFile(
            f"{path} is missing, cut short or not Parquet. Run again, and it is made anew."
        ) from error


def _stamp_of(file: pq.ParquetFile) -> Row:
    return dict(json.loads((file.schema_arrow.metadata or {}).get(b"unbraid", "{}")))


def write_manifest(folder: Path, name: str, settings: Mapping[str, Any], **facts: Any) -> None:
    (folder / "unbraid.json").write_text(json.dumps(stamp_for(name, settings) | facts, indent=2))


def read_manifest(folder: Path, name: str) -> Row:
    path = folder / "unbraid.json"
    try:
        manifest: Row = json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise UserError(
            f"{folder} has no readable unbraid.json. Give a {name} folder that unbraid wrote."
        ) from error
    check_stamp(manifest, name, path)
    return current_stamp(manifest)


def stamp_for(name: str, settings: Mapping[str, Any]) -> Row:
    """Return the metadata that every stored file carries."""
    return {
        "content": name,
        "format_version": FORMAT_VERSION,
        "package_version": __version__,
        "settings": settings,
    }


def check_stamp(stamp: Row, name: str, path: File) -> None:
    if stamp.get("content") != name:
        raise UserError(f"{path} is not unbraid's {name} file. Move it away and run again.")
    if stamp["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"{path} was written by unbraid {stamp['package_version']}, in a newer format "
            f"than {__version__} reads. Upgrade unbraid."
        )
