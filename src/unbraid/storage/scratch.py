"""Folders in which jobs keep partial results. Snakemake does not know them, so they survive."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from unbraid.seeds import stable_id
from unbraid.storage.atomic import atomically, remove

logger = logging.getLogger(__name__)
MOST_BYTES_HASHED = 2**28


@contextmanager
def scratch_folder(parent: Path, tracked: str, inputs: Sequence[Path]) -> Iterator[Path]:
    """Yield a `resumable_folder`, and delete it once the job has succeeded."""
    was_interrupted = any(parent.glob("*/[!.]*"))
    folder = resumable_folder(parent, tracked, inputs)
    if any(folder.glob("[!.]*")):
        logger.info("Resuming.")
    elif was_interrupted:
        logger.info("Its settings, code or inputs have changed, so this job starts afresh.")
    yield folder
    remove(parent)


def resumable_folder(parent: Path, tracked: str, inputs: Sequence[Path]) -> Path:
    """Return the same folder for the same code, settings and inputs, and delete any other.

    `tracked` is a hash of the code and the settings. Inputs are compared by content or, beyond
    `MOST_BYTES_HASHED`, by size and date.
    """
    files = [file for each in inputs for file in [each, *sorted(each.rglob("*"))] if file.is_file()]
    folder = parent / stable_id(tracked, *map(_contents, files))
    for other in parent.glob("*"):
        if other != folder:
            remove(other)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def once(path: Path, write: Callable[[Path], object]) -> Path:
    """Return `path`, having called `write` to make it unless an earlier attempt at the job did."""
    if not path.exists():
        with atomically(path) as partial:
            write(partial)
    return path


def _contents(file: Path) -> str:
    status = file.stat()
    if status.st_size > MOST_BYTES_HASHED:
        return f"{status.st_size} bytes of {status.st_mtime_ns}"
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
