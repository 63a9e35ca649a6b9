"""The reader of an axis that a user defines by a regular expression."""

import pickle
import subprocess
import sys
from dataclasses import dataclass

import numpy as np

from unbraid.axes.evidence.tokens import Segments
from unbraid.axes.features import Array
from unbraid.axes.readers import regex_worker
from unbraid.axes.readers.base import Batch, Reader
from unbraid.errors import UserError

# The time limit for `regex_worker.CHARACTERS` characters. A usual pattern takes milliseconds.
MOST_SECONDS = 5.0


@dataclass(frozen=True, eq=False)
class RegexReader(Reader):
    """Gives the value 1 where Python's `re` finds the pattern in the model's text, and else 0."""

    pattern: str
    name: str = ""  # that the axis was defined under, for messages

    def read(self, batch: Batch) -> Array:
        values = np.zeros(len(batch.rows), dtype=int)
        values[self._matches(batch, only_first=True)[:, 0]] = 1
        return np.asarray(np.eye(2)[values])

    def spans(self, batch: Batch, values: Array) -> dict[int, Segments]:
        found = self._matches(batch, only_first=False)
        return {1: Segments(*found[found[:, 1] < found[:, 2]].T)}

    def regex(self, value: int) -> str | None:
        return self.pattern if value else None

    def _matches(self, batch: Batch, only_first: bool) -> Array:
        """Return the row, start and end of each match, as [matches, 3]."""
        job = self.pattern, batch.rows["response"].to_list(), only_first, MOST_SECONDS
        command = [sys.executable, "-I", "-S", "-W", "ignore", regex_worker.__file__]
        done = subprocess.run(command, input=pickle.dumps(job), capture_output=True)
        if done.stderr.startswith(b"Timeout"):
            raise UserError(self._why_it_was_stopped())
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "killed"
            raise UserError(f"The search for '{self.pattern}' failed ({cause}). Simplify it.")
        return np.array(pickle.loads(done.stdout), dtype=int).reshape(-1, 3)

    def _why_it_was_stopped(self) -> str:
        return (
            f"define{'.' * bool(self.name)}{self.name}: the regular expression '{self.pattern}' "
            f"was stopped after {MOST_SECONDS:g} seconds on a few responses. Define the axis with "
            r"a simpler one: no repeat inside a repeat (for `(\w+\s?)+`, write `[\w\s]+`), and no "
            "`.*` at its start."
        )
