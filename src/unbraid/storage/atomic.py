"""Files and folders that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

os.umask(_UMASK := os.umask(0o077))


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A place to write to, which becomes `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial.{path.name}")
    remove(partial)
    try:
        yield partial
        for file in filter(Path.is_file, [partial, *partial.rglob("*")]):
            # Else a node that loses power can leave the new name on a file with no contents.
            with file.open("r+b" if os.name == "nt" else "rb") as stream:  # as each fsync needs
                os.fsync(stream.fileno())
            if file.suffix == ".safetensors" and file.stat().st_nlink == 1:
                file.chmod(0o666 & ~_UMASK)  # that library writes for the owner alone
        if partial.is_dir():
            remove(path)
        partial.replace(path)
    finally:
        remove(partial)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
