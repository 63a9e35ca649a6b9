"""Whatever a user gives as prompts or responses, as one file or folder."""

import glob
import json
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from unbraid.errors import UserError
from unbraid.reading.folders import OTHER_SUFFIXES, files_in, format_of, tables_among

logger = logging.getLogger(__name__)
PREFIX = "hf:"


def as_a_file(source: Any, folder: Path) -> Path:
    """`source` itself if it is a file or a folder, and otherwise a new one inside `folder`.

    It may also be a pattern such as `logs/*.jsonl`, a list of `Path`s, `hf:NAME`, a data frame,
    or a list of texts, conversations or dicts.
    """
    if isinstance(source, str) and source.startswith(PREFIX):
        return _dataset(source.removeprefix(PREFIX), folder)
    if isinstance(source, str | os.PathLike):
        return _of_paths([source], folder)
    if isinstance(source, list) and source and all(isinstance(e, os.PathLike) for e in source):
        return _of_paths(source, folder)
    with (file := folder / "list.jsonl").open("w") as lines:
        for item in _rows_of(source):
            row = item if isinstance(item, Mapping) else {"prompt": item}
            print(json.dumps({str(k): e for k, e in row.items()}, default=_plain), file=lines)
    return file


def _of_paths(names: Sequence[Any], folder: Path) -> Path:
    """Several files become a folder of links to them."""
    paths = list(dict.fromkeys(path for name in names for path in _matches(os.fspath(name))))
    if len(paths) == 1 and not paths[0].is_dir():
        return paths[0]
    every = [file for path in paths for file in files_in(path)]
    tables = tables_among(every, paths[0])
    if skipped := [e for e in sorted({*every} - {*tables}) if format_of(e) in OTHER_SUFFIXES]:
        logger.warning(
            "Beside tables, .json and .txt files are notes, and are not read: %d, such as %s.",
            len(skipped),
            skipped[0],
        )
    if len(paths) == 1:
        return paths[0]
    common = Path(os.path.commonpath([each.absolute().parent for each in tables]))
    for file in dict.fromkeys(each.absolute() for each in tables):
        link = folder / "files" / str(file.relative_to(common)).replace("..", "up")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
    return folder / "files"


def _matches(name: str) -> list[Path]:
    name = os.path.expanduser(name)  # noqa: PTH111 (these never raise)
    found = [name] if os.path.exists(name) else glob.glob(name, recursive=True)  # noqa: PTH110, PTH207
    if not found:
        raise UserError(
            f"{name} cannot be read: there is no file or folder of that name. Check its path. "
            "For a Hugging Face dataset, write hf:NAME."
        )
    return sorted(map(Path, found))


def _rows_of(source: Any) -> Iterable[Any]:
    """A frame is read row by row, since its columns need not have types that Arrow has."""
    rows: Iterable[Any] = source
    if hasattr(source, "collect") and hasattr(source, "sink_parquet"):  # a lazy frame of polars
        source = source.collect()
    if hasattr(source, "iter_rows"):  # polars
        rows = source.iter_rows(named=True)
    elif hasattr(source, "itertuples"):  # pandas
        frame = source.reset_index() if any(source.index.names) else source
        if not frame.columns.is_unique:
            raise UserError("Two columns of the data frame have one name. Rename one.")
        rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    elif hasattr(source, "__arrow_c_stream__"):
        rows = pa.table(source).to_pylist()
    elif isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise UserError(f"Give a path, a list or a data frame, not {type(source).__name__}.")
    return rows


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return None
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _dataset(spec: str, folder: Path) -> Path:
    """NAME[:CONFIG[:SPLIT]]."""
    import datasets

    datasets.disable_progress_bars()
    name, config, split, *_ = *spec.split(":"), "", ""
    if name.startswith((".", "/", "~")):
        name = str(_matches(name)[0])  # a path is never sent to the hub
    try:
        splits = datasets.load_dataset(name, config or None)
    except Exception as error:  # it has a dozen types, with no common base
        raise UserError(
            f"{name!r} did not load as a Hugging Face dataset "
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
