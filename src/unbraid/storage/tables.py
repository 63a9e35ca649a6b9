"""Stored files: Parquet tables and JSON manifests, each saying what made it."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from unbraid import __version__
from unbraid.errors import UserError
from unbraid.storage.atomic import atomically

FORMAT_VERSION = 1
ROWS_AT_ONCE = 8192
Row = dict[str, Any]

_TEXT, _INTEGER, _NUMBER, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_IDS, _VECTOR = pa.list_(pa.int32()), pa.list_(pa.float32())
_JOB = {"variant": _TEXT, "seed": _INTEGER}
_PROMPT = {"prompt_id": _TEXT, "group": _TEXT, "prompt": _TEXT}
_RESPONSE = {"response": _TEXT, "response_ids": _IDS, "finished": _FLAG}
_ESTIMATE = {"metric": _TEXT, "value": _NUMBER, "low": _NUMBER, "high": _NUMBER, "n": _INTEGER}
_LATENT = {"z": _VECTOR, "code": _INTEGER}
_GENERATION = _JOB | {"kind": _TEXT, "draw": _INTEGER} | _PROMPT | _RESPONSE | _LATENT
_SPANS = pa.list_(pa.struct({"role": _TEXT, "kind": _TEXT, "start": _INTEGER, "end": _INTEGER}))
_VERDICT = {"score": _NUMBER, "is_right": _FLAG}
_VERDICT |= dict.fromkeys(["answer", "failure", "problem"], _TEXT)
SCHEMAS = {
    "prompts": _PROMPT | {"split": _TEXT, "messages": _TEXT, "columns": _TEXT},
    "responses": {"sample_id": _TEXT, "split": _TEXT}
    | _PROMPT
    | dict.fromkeys(["messages", "response", "columns"], _TEXT)
    # `place` is among the `row_size` responses of the user's row.
    | {"spans": _SPANS, "finished": _FLAG, "place": _INTEGER, "row_size": _INTEGER},
    # In the order of the responses, with an entry for each axis of the response's group.
    "axis_values": {"sample_id": _TEXT, "values": pa.list_(pa.int16()), "probabilities": _VECTOR},
    "axes": {
        "group": _TEXT,
        "axis": _INTEGER,
        "axis_name": _TEXT,
        "value": _INTEGER,
        "value_name": _TEXT,
    }
    | {
        "share": _NUMBER,
        "markers": pa.list_(_TEXT),
        "mean_words": _NUMBER,
        "explained_by": _TEXT,
        "source": _TEXT,
    }
    | dict.fromkeys(["prompts_with_several", "stability", "strength", "consequence"], _NUMBER)
    | dict.fromkeys(["decided_at", "opening_accuracy", "length_accuracy"], _NUMBER),
    # A user's own columns follow these.
    "axis_assignments": {
        "prompt": _TEXT,
        "response": _TEXT,
        "axis": _INTEGER,
        "value": _INTEGER,
        "probability": _NUMBER,
    }
    | dict.fromkeys(["axis_name", "value_name", "group", "split", "prompt_id", "sample_id"], _TEXT),
    "axis_metrics": dict.fromkeys(["group", "truth", "method"], _TEXT)
    | {"axis": _INTEGER, "explained_by": _TEXT}
    | _ESTIMATE,
    "samples": {"sample_id": _TEXT, "split": _TEXT}
    | _PROMPT
    | {"prompt_ids": _IDS}
    | _RESPONSE
    | {"sampler_scores": pa.list_(_VECTOR)},
    "reference": {
        "sample_id": _TEXT,
        "surprisal": _VECTOR,
        "entropy": _VECTOR,
        "surprisal_variance": _VECTOR,
        "scale": _NUMBER,
    },
    "labels": {"sample_id": _TEXT, "label": pa.list_(_TEXT)},
    "feature_index": {"sample_ids": pa.list_(_TEXT), "prompt_id": _TEXT, "group": _TEXT},
    "assignments": {"sample_id": _TEXT, "group": _TEXT, "code": _INTEGER},
    "clusters": {
        "seed": _INTEGER,
        "group": _TEXT,
        "kind": _INTEGER,
        "view": _TEXT,
        "codes": _INTEGER,
    }
    | dict.fromkeys(["value", "stability", "null_stability", "doubt", "null_doubt"], _NUMBER)
    | dict.fromkeys(["stability_error", "null_stability_error"], _NUMBER)
    | {"chosen": _FLAG},
    "history": _JOB
    | {"step": _INTEGER}
    | dict.fromkeys(
        ["reconstruction", "base_reconstruction", "kl", "beta", "effective_beta"], _NUMBER
    ),
    "generations": _GENERATION,
    "snapshot_generations": _GENERATION | {"step": _INTEGER},
    "inferences": _JOB
    | {"sample_id": _TEXT}
    | _LATENT
    | dict.fromkeys(["kl", "log_generator", "log_marginal"], _NUMBER)
    | {"router": _VECTOR, "kl_so_far": _VECTOR},
    "snapshot_inferences": _JOB | {"step": _INTEGER, "sample_id": _TEXT, "z": _VECTOR},
    # `axis` is a place among the model's own. `values` are the readers', on each of those.
    "steered": _JOB
    | dict.fromkeys(["method", "setting", "split"], _TEXT)
    | _PROMPT
    | _RESPONSE
    | dict.fromkeys(["axis", "axis_value", "code", "draw", "draws"], _INTEGER)
    | {"values": pa.list_(pa.int16()), "is_plausible": _FLAG},
    "steering": _JOB
    | dict.fromkeys(["method", "setting", "group", "judge"], _TEXT)
    | {"axis": _INTEGER}
    | _ESTIMATE,
    # In the order of the responses judged. `others` are those of any further score columns.
    "verdicts": _VERDICT | {"others": pa.list_(pa.struct(_VERDICT))},
    "payoff": _JOB
    | dict.fromkeys(["method", "group", "prompts"], _TEXT)
    | dict.fromkeys(["axis", "axis_value", "k"], _INTEGER)
    | _ESTIMATE
    | {"score": _TEXT, "reason": _TEXT},
    "payoff_by_prompt": _PROMPT
    | dict.fromkeys(["axis", "axis_value", "right", "responses"], _INTEGER)
    | dict.fromkeys(["others_right", "other_responses"], _INTEGER)
    | {"score": _TEXT, "mean_with": _NUMBER, "mean_without": _NUMBER},
    "probes": {"group": _TEXT, "axis": _TEXT, "place": _INTEGER} | _ESTIMATE,
    "metrics": _JOB | {"group": _TEXT} | _ESTIMATE,
    "dynamics": _JOB | {"step": _INTEGER, "group": _TEXT} | _ESTIMATE,
}
# Larger than all the rest of their rows, and so read only where they are asked for by name.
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
    """One table, of which only one part is in memory at a time. `columns` is for users' own."""
    schema = pa.schema(
        columns or SCHEMAS[name], metadata={"unbraid": json.dumps(_stamp(name, settings))}
    )
    with atomically(path) as partial, pq.ParquetWriter(partial, schema, compression="zstd") as file:
        for rows in parts:
            if isinstance(rows, pa.Table):
                file.write_table(rows.select(schema.names).cast(schema), ROWS_AT_ONCE)
            else:
                file.write_table(pa.Table.from_pylist(rows, schema), ROWS_AT_ONCE)


def read_parts(
    path: Path, name: str, columns: Sequence[str] | None = None, size: int = ROWS_AT_ONCE
) -> Iterator[pa.Table]:
    """The table, `size` rows at a time."""
    wanted = {column: SCHEMAS[name][column] for column in columns or _usual(name)}
    with _opened(path, name) as file:
        stored = [column for column in wanted if column in file.schema_arrow.names]
        for batch in file.iter_batches(size, columns=stored, use_threads=False):
            # A column that was added after the table was written is empty.
            yield pa.table(
                {
                    column: batch[column].cast(dtype)
                    if column in stored
                    else pa.nulls(len(batch), dtype)
                    for column, dtype in wanted.items()
                }
            )


def read_table(
    path: Path, name: str, columns: Sequence[str] | None = None, where: pc.Expression | None = None
) -> pa.Table:
    """Only the rows that `where` keeps are ever in memory together."""
    empty = pa.schema(SCHEMAS[name]).empty_table().select(columns or _usual(name))
    parts = read_parts(path, name, columns)
    return pa.concat_tables([empty, *(e if where is None else e.filter(where) for e in parts)])


def every_column(name: str) -> list[str]:
    return list(SCHEMAS[name])


def _usual(name: str) -> list[str]:
    return [column for column in SCHEMAS[name] if column not in _BULKY]


def read_rows(path: Path, name: str, where: pc.Expression | None = None) -> list[Row]:
    return list(read_table(path, name, where=where).to_pylist())


def among(column: str, values: Iterable[str]) -> pc.Expression:
    return pc.field(column).isin(pa.array(list(values), _TEXT))


def count_rows(path: Path, name: str) -> int:
    with _opened(path, name) as file:
        return int(file.metadata.num_rows)


def content_of(path: Path) -> str:
    """Which of the SCHEMAS it has."""
    return str(json.loads(pq.read_schema(path).metadata[b"unbraid"])["content"])


def read_settings(path: Path, name: str) -> Row:
    with _opened(path, name) as file:
        return dict(_stamp_of(file)["settings"])


@contextmanager
def _opened(path: Path, name: str) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            _check(_stamp_of(file), name, path)
            yield file
    except (OSError, pa.ArrowInvalid) as error:
        raise UserError(
            f"{path} is missing, cut short or not Parquet. Run again, and it is made anew."
        ) from error


def _stamp_of(file: pq.ParquetFile) -> Row:
    return dict(json.loads((file.schema_arrow.metadata or {}).get(b"unbraid", "{}")))


def write_manifest(folder: Path, name: str, settings: Mapping[str, Any], **facts: Any) -> None:
    (folder / "unbraid.json").write_text(json.dumps(_stamp(name, settings) | facts, indent=2))


def read_manifest(folder: Path, name: str) -> Row:
    path = folder / "unbraid.json"
    try:
        manifest: Row = json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise UserError(
            f"{folder} has no readable unbraid.json. Give a {name} folder that unbraid wrote."
        ) from error
    _check(manifest, name, path)
    return manifest


def _stamp(name: str, settings: Mapping[str, Any]) -> Row:
    return {
        "content": name,
        "format_version": FORMAT_VERSION,
        "package_version": __version__,
        "settings": settings,
    }


def _check(stamp: Row, name: str, path: Path) -> None:
    if stamp.get("content") != name:
        raise UserError(f"{path} is not unbraid's {name} file. Move it away and run again.")
    if stamp["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"{path} was written by unbraid {stamp['package_version']}, in a newer format "
            f"than {__version__} reads. Upgrade unbraid."
        )
