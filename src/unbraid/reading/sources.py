"""Turns whatever a user gives as prompts or responses into a source that can be read."""

import glob
import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unbraid.errors import UserError
from unbraid.reading.folders import (
    OTHER_SUFFIXES,
    TABLE_SUFFIXES,
    files_in,
    format_of,
    tables_among,
)
from unbraid.reading.memory_tables import Source, TableInMemory

logger = logging.getLogger(__name__)
PREFIX = "hf:"


def as_a_source(source: Any, folder: Path | None = None) -> Source:
    """Return a path for data on disk, and a `TableInMemory` for any other, which writes nothing.

    Args:
        source: A file, a folder, a pattern such as `logs/*.jsonl`, a list of `Path`s, `hf:NAME`,
            a data frame, an Arrow table, or a list of texts, conversations or dicts.
        folder: An empty folder that lasts as long as the result is read. Only several files and
            `hf:NAME` need one.
    """
    if isinstance(source, TableInMemory):
        return source
    if isinstance(source, str) and source.startswith(PREFIX):
        return _dataset(source.removeprefix(PREFIX), folder)
    if isinstance(source, str | os.PathLike):
        return _of_paths([source], folder)
    if isinstance(source, list) and source and all(isinstance(e, os.PathLike) for e in source):
        return _of_paths(source, folder)
    return TableInMemory(source)


def as_a_file(source: Any, folder: Path) -> Path:
    """Return the source as a path. A table in memory is saved as `list.jsonl` in `folder`."""
    found = as_a_source(source, folder)
    if isinstance(found, Path):
        return found
    found.write(folder / "list.jsonl")
    return folder / "list.jsonl"


def _of_paths(names: Sequence[Any], folder: Path | None) -> Path:
    """Return the one path that the names match, or else a new folder of links to their tables."""
    paths = list(dict.fromkeys(path for name in names for path in _matches(os.fspath(name))))
    if len(paths) == 1 and not paths[0].is_dir():
        return paths[0]
    every = [file for path in paths for file in files_in(path)]
    tables = tables_among(every, paths[0])
    readable = (*TABLE_SUFFIXES, *OTHER_SUFFIXES)
    if skipped := [e for e in sorted({*every} - {*tables}) if format_of(e) in readable]:
        logger.warning(
            "Beside %s files, some others are notes, and are not read: %d, such as %s.",
            format_of(tables[0]),
            len(skipped),
            skipped[0],
        )
    if len(paths) == 1:
        return paths[0]
    assert folder, "Several files need a folder to be gathered in."
    common = Path(os.path.commonpath([each.absolute().parent for each in tables]))
    return _link_files(tables, common, folder / "files")


@contextmanager
def fixed_listing(source: Source, scratch: Path) -> Iterator[Source]:
    """Yield `source`, or for a folder, a folder of links to the tables that it has now.

    A table is read several times, and a trainer may add files to its folder meanwhile.
    """
    if not (isinstance(source, Path) and source.is_dir()):
        yield source
        return
    links = scratch / "listed" / source.resolve().name
    try:
        yield _link_files(tables_among(files_in(source), source), source, links)
    except UserError as error:
        raise UserError(str(error).replace(str(links), str(source))) from error


def _link_files(files: Sequence[Path], common: Path, folder: Path) -> Path:
    """Return `folder`, in which each file now has a link at the path that it has in `common`."""
    for file in dict.fromkeys(each.absolute() for each in files):
        link = folder / str(file.relative_to(common.absolute())).replace("..", "up")
        link.parent.mkdir(parents=True, exist_ok=True)
        try:
            link.symlink_to(file)
        except OSError:  # Windows lets only some users make links
            shutil.copyfile(file, link)
    return folder


def _matches(name: str) -> list[Path]:
    name = os.path.expanduser(name)  # noqa: PTH111 (these never raise)
    found = [name] if os.path.exists(name) else glob.glob(name, recursive=True)  # noqa: PTH110, PTH207
    if not found:
        raise UserError(
            f"{name} cannot be read: there is no file or folder of that name. Check its path. "
            "For a Hugging Face dataset, write hf:NAME."
        )
    return sorted(map(Path, found))


def _dataset(spec: str, folder: Path | None) -> Path:
    """Save one split of the Hugging Face dataset NAME[:CONFIG[:SPLIT]] as Parquet."""
    assert folder, "A dataset needs a folder to be saved in."
    try:
        import datasets
    except ImportError as error:
        raise UserError(
            f"Reading {PREFIX}{spec} needs another package. Install it: pip install datasets"
        ) from error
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
