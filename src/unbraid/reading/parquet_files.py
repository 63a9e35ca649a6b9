"""The rows of a user's Parquet file, with what the `datasets` library encodes decoded again."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from unbraid.errors import UserError
from unbraid.reading import text_files
from unbraid.reading.columns import folded


def parquet_rows(path: Path, any_size: bool) -> Iterator[dict[str, Any]]:
    """Stream the rows. Without `any_size`, the prompts may take only `text_files.MOST_BYTES`."""
    try:
        file, size = pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20), 0
        schema = file.schema_arrow
        encoded = {each.name: each.type for each in schema if "arrow.json" in str(each.type)}
        labels = _class_labels(schema)
        counted = [n for n, e in enumerate(schema.names) if folded(e) in ("prompt", "messages")]
        for batch in file.iter_batches(256):
            size += (batch.select(counted) if counted else batch).nbytes
            if size > text_files.MOST_BYTES and not any_size:
                raise text_files.too_large(path)
            for row in batch.to_pylist():
                row |= {name: _decoded(row[name], dtype) for name, dtype in encoded.items()}
                yield row | {name: names.get(row[name]) for name, names in labels.items()}
    except (pa.ArrowException, json.JSONDecodeError) as error:
        raise UserError(f"{path} is cut short or not Parquet. Write it again.") from error


def _decoded(value: Any, dtype: pa.DataType) -> Any:
    """Parse the JSON text in which `datasets` stores a field of mixed types, at any depth."""
    if value is None:
        return None
    if isinstance(dtype, pa.JsonType):
        return json.loads(value)
    if pa.types.is_struct(dtype):
        return {each.name: _decoded(value[each.name], each.type) for each in dtype}
    if isinstance(value, list) and hasattr(dtype, "value_type"):
        return [_decoded(each, dtype.value_type) for each in value]
    return value


def _class_labels(schema: pa.Schema) -> dict[str, dict[int, str]]:
    """For each `ClassLabel` column, the names of the numbers that it holds."""
    with suppress(KeyError, TypeError, ValueError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            name: dict(enumerate(each["names"]))
            for name, each in features.items()
            if isinstance(each, dict)
            and each.get("_type") == "ClassLabel"
            and pa.types.is_integer(schema.field(name).type)
        }
    return {}
