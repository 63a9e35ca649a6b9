"""Writes that happen whole or not at all: of one file, or of several files in a folder."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

os.umask(_UMASK := os.umask(0o077))

# A committed transaction waits in this subfolder until all its files have been moved into place.
COMMITTED = ".committed"
# In a transaction, an empty file under this subfolder stands for a file to delete.
DELETED = ".deleted"


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial.{path.name}")
    remove(partial)
    try:
        yield partial
        for file in filter(Path.is_file, [partial, *partial.rglob("*")]):
            # Without fsync, a node that loses power can leave the new name on an empty file.
            with file.open("r+b" if os.name == "nt" else "rb") as stream:
                os.fsync(stream.fileno())
            if file.suffix == ".safetensors" and file.stat().st_nlink == 1:
                file.chmod(0o666 & ~_UMASK)  # that library makes files that only the owner can read
        if partial.is_dir():
            remove(path)
        partial.replace(path)
    finally:
        remove(partial)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as partial:
        partial.write_text(text, encoding="utf-8")


@contextmanager
def transaction(folder: Path) -> Iterator[Path]:
    """Yield an empty staging folder, whose files replace those of `folder` together.

    An error or a kill inside the block leaves `folder` unchanged. One rename then commits the
    change. If the process dies after that, `finish_transaction` completes the change.
    No other writer may be active: hold the folder's lock, or run as a Snakemake job.
    """
    finish_transaction(folder)
    with atomically(folder / COMMITTED) as staging:
        staging.mkdir()
        yield staging
    finish_transaction(folder)


def delete_unless_staged(staging: Path, names: Iterable[str | Path]) -> None:
    """Have a transaction delete the files with these names, except those that it replaces."""
    for name in names:
        if not (staging / name).exists():
            (marker := staging / DELETED / name).parent.mkdir(parents=True, exist_ok=True)
            marker.touch()


def finish_transaction(folder: Path) -> None:
    """Move a committed transaction's files into `folder`, if there is such a transaction."""
    if not (committed := folder / COMMITTED).is_dir():
        return
    # A reader holds no lock, and so may be finishing the same transaction as its writer.
    for marker in _files_under(committed / DELETED):
        (folder / marker).unlink(missing_ok=True)
        (committed / DELETED / marker).unlink(missing_ok=True)
    for name in _files_under(committed):
        for parent in (folder / each for each in name.parents):
            if parent.is_file():  # a folder takes the place of a file
                parent.unlink()
        (target := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if target.is_dir():
            shutil.rmtree(target)
        with suppress(FileNotFoundError):
            (committed / name).replace(target)
    shutil.rmtree(committed, ignore_errors=True)


def _files_under(folder: Path) -> list[Path]:
    walk = os.walk(folder)
    return [Path(parent, name).relative_to(folder) for parent, _, names in walk for name in names]


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
