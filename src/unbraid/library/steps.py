"""The slow steps of a search without Snakemake, each kept until what it depends on changes."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from unbraid.errors import UserError
from unbraid.fingerprint import fingerprint
from unbraid.library.ledger import LEDGER
from unbraid.reading.folders import files_in
from unbraid.seeds import stable_id
from unbraid.storage.atomic import atomically
from unbraid.storage.frames import Table

# In the folder: for each result, a hash of the code, the settings and the inputs that made it.
KEYS = "axes/steps.json"
Result = TypeVar("Result")


class Steps:
    """Without a folder, every step runs, and its result stays in memory."""

    def __init__(self, folder: Path | None) -> None:
        self.folder, self.keys = folder, dict[str, str]()
        with suppress(OSError, ValueError):
            self.keys = json.loads((folder / KEYS).read_bytes()) if folder else {}

    def key(self, code: Callable[..., Any], *depends_on: Any) -> str:
        """A hash of the function `code` and of what it is given. A Path counts by its contents."""
        if not self.folder:
            return ""
        return stable_id(fingerprint(code.__module__), json.dumps(depends_on, default=_contents))

    def kept(self, name: str, key: str, load: Callable[[Path], Result]) -> Result | None:
        """The file `name`, if it was made under this key and is whole."""
        if self.folder and self.keys.get(name) == key:
            with suppress(UserError):
                return load(self.folder / name)
        return None

    def table(self, name: str, key: str, make: Callable[[Path | None], Table]) -> Table:
        return self.kept(name, key, Table.open) or self.made(name, key, make)

    def made(self, name: str, key: str, make: Callable[[Path | None], Result]) -> Result:
        if not self.folder:
            return make(None)
        self.record(name, "")  # a kill must not leave the old key on a new file
        result = make(self.folder / name)
        self.record(name, key)
        return result

    def record(self, name: str, key: str) -> None:
        """Notes that the result `name` stands as it was made under this key."""
        if not self.folder:
            return
        self.keys[name] = key
        with atomically(self.folder / KEYS) as partial:
            partial.write_text(json.dumps(self.keys))


def hand_over_to_the_workflow(folder: Path) -> None:
    """Has Snakemake redo a search that was made without it, whose settings it does not know."""
    if (folder / KEYS).exists():
        for name in ("responses.parquet", "assignments.parquet", "report.html", KEYS, LEDGER):
            (folder / name).unlink(missing_ok=True)


def _contents(path: Path) -> list[str]:
    hashes = []
    for file in files_in(path):
        with file.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        hashes.append(f"{file.relative_to(path)} {digest}")
    return hashes
