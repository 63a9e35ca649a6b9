"""A run's own copy of the user's prompts or responses, so that it can be moved and run again."""

import filecmp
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
    if not copy.exists():
        return False
    ours, theirs = _tables(source), _tables(copy)
    return ours.keys() == theirs.keys() and all(
        filecmp.cmp(file, theirs[name], shallow=False) for name, file in ours.items()
    )


def write_copy(source: Path, copy: Path) -> None:
    tables = _tables(source)
    with atomically(copy) as partial:
        for name, file in tables.items():
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, partial / name)


def _tables(path: Path) -> dict[Path, Path]:
    """By their paths inside the folder. A lone file's is empty."""
    files = tables_among(files_in(path), path) if path.is_dir() else [path]
    return {file.relative_to(path): file for file in files}
