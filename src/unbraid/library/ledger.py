"""A record of the files that were read, by which a later run tells what was added to them."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from unbraid.library.input_copies import tables_in
from unbraid.seeds import stable_id
from unbraid.storage.atomic import atomically

LEDGER = "axes/files.json"  # in a run's folder
BYTES_AT_ONCE = 2**20


class Entry(NamedTuple):
    size: int
    modified: int  # in nanoseconds
    digest: str


@dataclass(frozen=True)
class Ledger:
    files: dict[str, Entry] = field(default_factory=dict)  # by their paths in the table's folder
    origin: str = ""  # the `digest` that the table had when its axes were fitted

    @classmethod
    def load(cls, folder: Path) -> "Ledger":
        """The folder's ledger. It is empty if the folder has none, or a damaged one."""
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            stored = json.loads((folder / LEDGER).read_bytes())
            return cls({name: Entry(*e) for name, e in stored["files"].items()}, stored["origin"])
        return cls()

    def save(self, folder: Path) -> None:
        with atomically(folder / LEDGER) as partial:
            partial.write_text(json.dumps(vars(self)))

    @property
    def digest(self) -> str:
        return stable_id(*(f"{name} {each.digest}" for name, each in self.files.items()))

    def updated(self, source: Path) -> "Ledger":
        """The ledger of `source` as it is now, with this one's origin."""
        files = {name: self._entry(name, file) for name, file in _by_name(source).items()}
        return Ledger(files, self.origin)

    def has_grown_into(self, source: Path) -> bool:
        """Whether `source` has all of these files, each as it was or with more at its end."""
        now = _by_name(source)
        return bool(self.files) and all(
            name in now
            and (self._is_untouched(name, now[name]) or _digest(now[name], e.size) == e.digest)
            for name, e in self.files.items()
        )

    def ended_within_a_line(self, source: Path) -> bool:
        """Whether a file stopped short of a line's end, and has more in `source`."""
        now = _by_name(source)
        for name, entry in self.files.items():
            if name in now and 0 < entry.size < now[name].stat().st_size:
                with now[name].open("rb") as stream:
                    stream.seek(entry.size - 1)
                    if stream.read(1) != b"\n":
                        return True
        return False

    def added_since(self, earlier: "Ledger") -> list[str]:
        """The new files. There are none unless every earlier file is as it was."""
        digests = {name: each.digest for name, each in self.files.items()}
        is_intact = all(digests.get(name) == each.digest for name, each in earlier.files.items())
        return [name for name in self.files if name not in earlier.files] * is_intact

    def _entry(self, name: str, file: Path) -> Entry:
        if self._is_untouched(name, file):
            return self.files[name]
        status = file.stat()
        return Entry(status.st_size, status.st_mtime_ns, _digest(file, status.st_size))

    def _is_untouched(self, name: str, file: Path) -> bool:
        """A file of a folder is known by its size and date. A lone file has no name to go by."""
        status, known = file.stat(), self.files.get(name, ())
        return name != "." and known[:2] == (status.st_size, status.st_mtime_ns)


def _by_name(source: Path) -> dict[str, Path]:
    return {name.as_posix(): file for name, file in tables_in(source).items()}


def _digest(file: Path, size: int) -> str:
    """The hash of the file's first `size` bytes."""
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        for start in range(0, size, BYTES_AT_ONCE):
            digest.update(stream.read(min(BYTES_AT_ONCE, size - start)))
    return digest.hexdigest()
