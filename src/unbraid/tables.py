"""Stored files: Parquet tables and JSON manifests, each saying what made it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from unbraid import __version__
from unbraid.errors import UserError

FORMAT_VERSION = 1
Row = dict[str, Any]

_TEXT, _INTEGER, _NUMBER, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_IDS, _VECTOR = pa.list_(pa.int32()), pa.list_(pa.float32())
_JOB = {"variant": _TEXT, "seed": _INTEGER}
_PROMPT = {"prompt_id": _TEXT, "group": _TEXT, "prompt": _TEXT}
_RESPONSE = {"response": _TEXT, "response_ids": _IDS, "finished": _FLAG}
_ESTIMATE = {"metric": _TEXT, "value": _NUMBER, "low": _NUMBER, "high": _NUMBER, "n": _INTEGER}
_LATENT = {"z": _VECTOR, "code": _INTEGER}
_GENERATION = _JOB | {"kind": _TEXT, "draw": _INTEGER} | _PROMPT | _RESPONSE | _LATENT
SCHEMAS = {
    "prompts": _PROMPT | {"split": _TEXT, "messages": _TEXT},
    "samples": {"sample_id": _TEXT, "split": _TEXT} | _PROMPT | {"prompt_ids": _IDS} | _RESPONSE,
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
    | dict.fromkeys(["kl", "log_generator", "log_marginal"], _NUMBER),
    "snapshot_inferences": _JOB | {"step": _INTEGER, "sample_id": _TEXT, "z": _VECTOR},
    "probes": {"group": _TEXT, "axis": _TEXT, "place": _INTEGER} | _ESTIMATE,
    "metrics": _JOB | {"group": _TEXT} | _ESTIMATE,
    "dynamics": _JOB | {"step": _INTEGER, "group": _TEXT} | _ESTIMATE,
}


def write_table(
    path: Path, name: str, rows: Sequence[Row] | pa.Table, settings: Mapping[str, Any]
) -> None:
    stamp = json.dumps(_stamp(name, settings))
    schema = pa.schema(SCHEMAS[name], metadata={"unbraid": stamp})
    table = rows.cast(schema) if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows, schema)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    pq.write_table(table, partial, compression="zstd")
    partial.replace(path)


def read_table(path: Path, name: str) -> pa.Table:
    try:
        table = pq.read_table(path)
    except (OSError, pa.ArrowInvalid) as error:
        raise UserError(
            f"{path} is missing, cut short or not Parquet. Delete it and run again."
        ) from error
    _check(json.loads((table.schema.metadata or {}).get(b"unbraid", "{}")), name, path)
    # A column that was added after the table was written is empty.
    for column, kind in SCHEMAS[name].items():
        if column not in table.column_names:
            table = table.append_column(column, pa.nulls(len(table), kind))
    return table


def read_rows(path: Path, name: str) -> list[Row]:
    return list(read_table(path, name).to_pylist())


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
