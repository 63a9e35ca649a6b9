"""Prompts or responses that are not in a file yet: a Hugging Face dataset, or Python objects."""

import json
import logging
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from unbraid.errors import UserError

logger = logging.getLogger(__name__)
PREFIX = "hf:"


def as_a_file(source: Any, folder: Path) -> Path:
    """`source` itself if it is a path, and otherwise a new file in `folder`."""
    if isinstance(source, str) and _names_a_dataset(source):
        return _dataset(source.removeprefix(PREFIX), folder)
    if isinstance(source, str | os.PathLike):
        return Path(os.path.expanduser(source))  # noqa: PTH111 (it never raises)
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        pq.write_table(pa.table(source), file := folder / "table.parquet")
        return file
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise UserError(f"Give a path, a list or a data frame, not {type(source).__name__}.")
    with (file := folder / "list.jsonl").open("w") as lines:
        for item in source:
            row = item if isinstance(item, Mapping) else {"prompt": item}
            print(json.dumps(dict(row), default=_plain), file=lines)
    return file


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _names_a_dataset(text: str) -> bool:
    """OWNER/NAME does too, where no folder here is called OWNER."""
    is_bare = re.fullmatch(r"[\w-]+/[\w-]+(:[\w.-]*){0,2}", text, re.ASCII)
    return text.startswith(PREFIX) or bool(is_bare and not os.path.exists(text.partition("/")[0]))  # noqa: PTH110


def _dataset(spec: str, folder: Path) -> Path:
    """NAME[:CONFIG[:SPLIT]]."""
    import datasets

    datasets.disable_progress_bars()
    name, config, split, *_ = *spec.split(":"), "", ""
    try:
        splits = datasets.load_dataset(name, config or None)
    except Exception as error:  # it has a dozen types, with no common base
        raise UserError(
            f"{name!r} is not a file, and did not load as a Hugging Face dataset "
            f"({' '.join(str(error).split())}). Write hf:NAME, or hf:NAME:CONFIG:SPLIT."
        ) from error
    split = split or (
        "train" if "train" in splits else next(iter(splits)) if len(splits) == 1 else ""
    )
    if split not in splits:
        raise UserError(
            f"{name} has the splits {list(splits)}. Name one, as hf:{name}:{config}:SPLIT."
        )
    logger.warning("Taking the split %r of %s.", split, name)
    splits[split].to_parquet(file := folder / f"{Path(name).name}-{split}.parquet")
    return file
