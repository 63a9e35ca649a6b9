"""A run's own copy of the user's table, with which the run can be moved and repeated."""

import filecmp
import logging
import os
import re
import shutil
from pathlib import Path

from unbraid.reading.folders import files_in, tables_among
from unbraid.storage.atomic import delete_unless_staged

logger = logging.getLogger(__name__)

INPUTS = Path("inputs")
REPLACED = INPUTS / ".replaced"  # the copies of dumps that a resumed run has rewritten or deleted
BYTES_AT_ONCE = 2**20


def name_of_copy(source: Path) -> Path:
    """Return the path of a table's copy, relative to the run's folder."""
    name = source.resolve().name if source.is_dir() else source.name
    return INPUTS / re.sub("[{}]", "_", name)  # Snakemake takes braces for wildcards


def is_a_copy(source: Path, copy: Path) -> bool:
    """Whether the two paths are equal files, or folders with equal tables."""
    now, before = _tables_in(source), _tables_in(copy)
    return now.keys() == before.keys() and not _changed(now, before)


def continues(source: Path, copy: Path, may_be_rewound: bool) -> bool:
    """Whether `source` is a later state of the table that was copied to `copy`.

    That holds if every copied file is still there, unchanged or longer. A training run that
    resumes from a checkpoint rewrites or deletes its later dumps. So if the table
    `may_be_rewound`, it is enough that one file is unchanged or longer.
    """
    now, before = _tables_in(source), _tables_in(copy)
    if copy.is_file() and source.is_dir():  # a pattern that first matched only one file
        before = {Path(copy.name): copy}
    lost = _lost(now, before)
    intact = [name for name, file in before.items() if name not in lost and file.stat().st_size]
    return bool(intact) and (may_be_rewound or not lost)


def stage_copy(source: Path, folder: Path, staging: Path) -> None:
    """Stage the changes that make the copy in `folder` equal to `source`."""
    copy = name_of_copy(source)
    now, before = _tables_in(source), _tables_in(folder / copy)
    for name in _changed(now, before):
        _copy(now[name], staging / copy / name, keeps_date=source.is_dir())
    delete_unless_staged(staging, (copy / name for name in before.keys() - now.keys()))
    if (lost := _lost(now, before)) and len(lost) < len(before):
        aside = REPLACED / str(len(list((folder / REPLACED).glob("*"))) + 1)
        for name in lost:
            _copy(before[name], staging / aside / name, keeps_date=True)
        message = "Files that were rewritten or deleted: %d. Their earlier copies go to %s."
        logger.warning(message, len(lost), folder / aside)


def _tables_in(path: Path) -> dict[Path, Path]:
    """Return a folder's tables by their relative paths. A lone file has the empty path."""
    if not path.exists():
        return {}
    files = tables_among(files_in(path), path) if path.is_dir() else [path]
    return {file.relative_to(path): file for file in files}


def _changed(now: dict[Path, Path], before: dict[Path, Path]) -> list[Path]:
    """Return the names of the files that are new or different."""
    # A folder may hold thousands of dumps. Those with the same size and date are not read.
    return [
        name
        for name, file in now.items()
        if name not in before or not filecmp.cmp(file, before[name], shallow=bool(name.name))
    ]


def _lost(now: dict[Path, Path], before: dict[Path, Path]) -> list[Path]:
    """Return the names of the files that were deleted, or changed other than by appending."""
    changed = (name for name in _changed(now, before) if name in before)
    rewritten = [name for name in changed if not _starts_with(now[name], before[name])]
    return [*rewritten, *(before.keys() - now.keys())]


def _starts_with(file: Path, start: Path) -> bool:
    with file.open("rb") as longer, start.open("rb") as shorter:
        chunks = iter(lambda: shorter.read(BYTES_AT_ONCE), b"")
        return all(chunk == longer.read(len(chunk)) for chunk in chunks)


def _copy(file: Path, copy: Path, keeps_date: bool) -> None:
    status = file.stat()
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, copy)
    if keeps_date:
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
