"""A user's table as a folder stores it, with the tables that have a row for each response.

Where the table is a folder that has only gained files, those alone are read, and their rows are
joined to the stored ones.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from unbraid.errors import UserError
from unbraid.library.ledger import Ledger
from unbraid.library.results import PROMPTS, RESPONSES, VALUES
from unbraid.library.steps import Steps
from unbraid.reading.responses import ResponseTable
from unbraid.reading.sources import link_files
from unbraid.reading.stored_responses import columns_read, new_prompts, store_responses
from unbraid.seeds import stable_id
from unbraid.storage.frames import Table

logger = logging.getLogger(__name__)
# From a path, and whether it has only the files that were added, to its checked table.
Read = Callable[[Path, bool], ResponseTable]


@dataclass
class StoredInput:
    steps: Steps
    table: ResponseTable | None  # what is still to be stored
    ledger: Ledger = field(default_factory=Ledger)
    how: str = ""  # a hash of the code and the settings by which it is read
    earlier: Ledger | None = None  # of the stored responses, if `table` only adds to them

    @classmethod
    def of_files(
        cls, source: Path, folder: Path, settings: Any, read: Read, scratch: Path
    ) -> "StoredInput":
        """Reads whatever `folder` lacks of `source`, and writes nothing yet."""
        steps, before = Steps(folder), Ledger.load(folder)
        how = steps.key(store_responses, source.suffixes, settings)
        result = cls(steps, None, before.updated(source), how)
        if result._responses_of(result.ledger):
            return result

        def linked(names: list[str], kind: str) -> Path:
            return link_files([source / e for e in names], source, scratch / kind / source.name)

        if (stored := result._responses_of(before)) and (new := result.ledger.added_since(before)):
            # Some files make no sense alone, and the whole folder will show any real fault.
            with suppress(UserError):
                table = read(linked(new, "new"), True)
                if columns_read(table) == stored.settings["columns"]:
                    logger.info("New files: %d, with %d responses.", len(new), table.size)
                    return cls(steps, table, result.ledger, how, before)
        try:
            # The table is read several times, and a trainer may add files meanwhile.
            is_fixed = not source.is_dir()
            result.table = read(
                source if is_fixed else linked([*result.ledger.files], "all"), False
            )
        except UserError as error:
            raise UserError(str(error).replace(str(scratch / "all"), str(source.parent))) from error
        return result

    @property
    def key(self) -> str:
        """It changes with the table, and with how that is read."""
        return stable_id(self.how, self.ledger.digest)

    @property
    def origin_key(self) -> str:
        """The same, but it stays as it is while the table grows."""
        return stable_id(self.how, self.ledger.origin)

    def store(self, store_prompts: Callable[[ResponseTable, Path | None], Table]) -> None:
        """Sets `prompts` and `responses`. It comes before any call of `per_response`."""
        steps, table, folder = self.steps, self.table, self.steps.folder
        self._new: Table | None = None
        if table is None:
            assert folder
            self.prompts, self.responses = Table(folder / PROMPTS), Table(folder / RESPONSES)
        elif self.earlier:
            assert folder
            prompts, responses = Table(folder / PROMPTS), Table(folder / RESPONSES)
            join = partial(_joined, prompts, new_prompts(table, prompts))
            self.prompts = steps.made(PROMPTS, self.key, join)
            self._new = store_responses(table, self.prompts, None, responses)
            self.responses = steps.made(RESPONSES, self.key, partial(_joined, responses, self._new))
        else:
            if folder:  # they are in the order of the responses before
                (folder / VALUES).unlink(missing_ok=True)
            self.prompts = steps.made(PROMPTS, self.key, partial(store_prompts, table))
            store = partial(store_responses, table, self.prompts)
            self.responses = steps.made(RESPONSES, self.key, store)

    def per_response(
        self, name: str, key: str, make: Callable[[Table, Path | None], Table]
    ) -> Table:
        """The file `name`, which `make` gives for some responses. `key` is of all else it needs."""
        steps, now = self.steps, self.key_with(key)
        if self._new and self.earlier:
            before = stable_id(stable_id(self.how, self.earlier.digest), key)
            with suppress(UserError):  # the new responses alone may all lack a score
                if earlier := steps.kept(name, before, Table.open):
                    later = make(self._new, None)
                    if later.settings == earlier.settings:
                        return steps.made(name, now, partial(_joined, earlier, later))
        return steps.table(name, now, partial(make, self.responses))

    def key_with(self, key: str) -> str:
        """A key for what depends on this table, and on whatever `key` stands for."""
        return stable_id(self.key, key)

    def _responses_of(self, ledger: Ledger) -> Table | None:
        key = stable_id(self.how, ledger.digest)
        prompts, responses = (self.steps.kept(e, key, Table.open) for e in (PROMPTS, RESPONSES))
        return prompts and responses


def _joined(earlier: Table, later: Table, out: Path | None) -> Table:
    """The rows of both tables, with the later one's settings."""
    parts = (part.to_arrow() for part in chain(earlier.frames(), later.frames()))
    return Table.write(out, later.content, parts, later.settings)
