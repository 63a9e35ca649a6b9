"""A run's own copy of the user's prompts or responses, so that it can be moved and run again."""

import filecmp
import os
import re
import shutil
from pathlib import Path

from unbraid.reading.folders import files_in, tables_among
from unbraid.storage.atomic import atomically


def place_of_copy(source: Path, out: Path) -> Path:
    # To Snakemake, braces are wildcards.
    return (
        out
        / "inputs"
        / re.sub("[{}]", "_", source.resolve().name if source.is_dir() else source.name)
    )


def is_a_copy(source: Path, copy: Path) -> bool:
    """Whether both are the same file, or folders with the same tables."""
    return copy.exists() and _lacked_by(copy, source) == []


def write_copy(source: Path, copy: Path) -> None:
    """Copies the file, or the folder's tables. A copy that only lacks some gets just those."""
    tables = tables_in(source)
    if copy.is_dir() and (lacked := _lacked_by(copy, source)):
        for name in lacked:
            with atomically(copy / name) as partial:
                _copy_with_date(tables[name], partial)
        copy.touch()  # Snakemake goes by the folder's own date
        return
    with atomically(copy) as partial:
        for name, file in tables.items():
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            (_copy_with_date if source.is_dir() else shutil.copyfile)(file, partial / name)


def tables_in(path: Path) -> dict[Path, Path]:
    """The files that hold a table, by their paths inside its folder. A lone file's is empty."""
    files = tables_among(files_in(path), path) if path.is_dir() else [path]
    return {file.relative_to(path): file for file in files}


def _lacked_by(copy: Path, source: Path) -> list[Path] | None:
    """The source's tables that the copy lacks, or None if it differs in any other way."""
    ours, theirs = tables_in(source), tables_in(copy)
    # A folder may hold thousands of dumps. Those with the same size and date are not read.
    is_a_part = theirs.keys() <= ours.keys() and all(
        filecmp.cmp(ours[name], file, shallow=source.is_dir()) for name, file in theirs.items()
    )
    return [name for name in ours if name not in theirs] if is_a_part else None


def _copy_with_date(file: Path, copy: Path) -> None:
    status = file.stat()
    shutil.copyfile(file, copy)
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
