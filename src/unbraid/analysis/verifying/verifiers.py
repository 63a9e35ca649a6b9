"""Run a config's verifier on responses, for `unbraid check` and the workflow alike."""

from __future__ import annotations

import multiprocessing
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

from unbraid.analysis.verifying import functions
from unbraid.analysis.verifying.cells import Notation, golds_in, is_null, unwrapped
from unbraid.analysis.verifying.functions import Case
from unbraid.analysis.verifying.verdicts import FAILED, MISSING, SHARED, UNREADABLE, Verdict
from unbraid.errors import UserError
from unbraid.progress import track
from unbraid.reading.columns import dotted_names, first_step, lookup, unpacked
from unbraid.storage.tables import Row

if TYPE_CHECKING:
    from unbraid.settings.schema import Verifier

BATCH_SIZE = 32
ANSWERS_NEED = ("math_verify", "sympy", "text_to_num", "dateutil")
# The variables that programs need in order to start. None of these holds a secret.
PASSED_ON = {"PATH", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "LD_LIBRARY_PATH"}
PASSED_ON |= {"PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX", "OMP_NUM_THREADS"}
PASSED_ON |= {"JAVA_HOME", "NODE_PATH", "GOROOT", "RUSTUP_HOME", "CARGO_HOME"}
Cases = Callable[[], Iterable[Case]]  # each call goes through the table again


class Judge:
    """A judge that gives each response one verdict per score column, or one from a verifier."""

    def __init__(
        self, verifier: Verifier, cases: Cases, dealt: Collection[str] = (), workers: int = 1
    ) -> None:
        """Check that the verifier can run, and that the table has the columns which it names.

        `dealt` are the columns in which each response of a row has its own value. `workers` is
        the number of processes that run a function, or compare answers.
        """
        self._verifier, self._dealt, self._workers = verifier, dealt, workers
        if verifier["function"]:
            _check_can_fork()
        if verifier["answers"]:
            check_answers_column(verifier["answers"], (case.row for case in cases()))
        columns = [e for name in verifier["scores"] for e in _columns_under(name, cases)]
        self._notations = {
            name: Notation.of(name, (self._cell(name, case) for case in cases()))
            for name in columns
        }
        self.names = list(self._notations) or [verifier["answers"] or "score"]
        lower = verifier["lower_is_better"]
        if self._notations:
            lower = [e for name in lower for e in _columns_under(name, cases)]
        self.lower_is_better = [name for name in self.names if name in lower]
        self._pool: ProcessPoolExecutor | None = None  # score columns need none

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def verdicts(self, cases: Sequence[Case]) -> list[list[Verdict]]:
        """Return, for each case, a verdict for each of `names`."""
        if self._notations:
            found = [[self._of_cell(name, case) for name in self.names] for case in cases]
        else:
            found = [[each] for each in self._by_function(cases)]
        return [[self.graded(each, place) for place, each in enumerate(own)] for own in found]

    def graded(self, verdict: Verdict, place: int = 0) -> Verdict:
        """Add `is_right` to a verdict for `names[place]`. Only the first name has a threshold."""
        threshold = None if place else self._verifier["passing_score"]
        lower_is_better = self.names[place] in self.lower_is_better
        if (score := verdict.get("score")) is None:
            return verdict
        if lower_is_better and verdict.get("problem"):  # the 0 of an error would be the best score
            return Verdict(problem=FAILED, failure=verdict.get("failure"))
        if threshold is None:
            is_right = bool(score) != lower_is_better if score in (0, 1) else None
            return verdict | Verdict(is_right=is_right)
        passes = score <= threshold if lower_is_better else score >= threshold
        return verdict | Verdict(is_right=passes and not verdict.get("problem"))

    def _by_function(self, cases: Sequence[Case]) -> Iterator[Verdict]:
        distinct = {repr(case): case for case in cases}
        unique = list(distinct.values())
        batches = [
            unique[first : first + BATCH_SIZE] for first in range(0, len(unique), BATCH_SIZE)
        ]
        spawning = multiprocessing.get_context("spawn")
        with _starting_workers(self._verifier["environment"]):  # workers start on demand
            self._pool = self._pool or ProcessPoolExecutor(self._workers, spawning)
            done = self._pool.map(partial(functions.verdicts, self._verifier), batches)
        found = [each for batch in track(done, "verifying", len(batches)) for each in batch]
        verdict_of = dict(zip(distinct, found, strict=True))
        return (verdict_of[repr(case)] for case in cases)

    def _cell(self, name: str, case: Case) -> Any:
        """Return the response's score as the table holds it, or SHARED if its row has only one."""
        cell = unpacked(lookup(case.row, name))
        if case.row_size == 1 or is_null(cell) or first_step(case.row, name)[0] in self._dealt:
            return unwrapped(cell)
        # lm-evaluation-harness nests a row's list once more.
        cell = cell[0] if isinstance(cell, list) and len(cell) == 1 else cell
        if not isinstance(cell, list):
            return SHARED
        return unwrapped(cell[case.place]) if len(cell) == case.row_size else None

    def _of_cell(self, name: str, case: Case) -> Verdict:
        cell = self._cell(name, case)
        if is_null(cell) or cell is SHARED:
            return Verdict(problem=SHARED if cell is SHARED else MISSING)
        if (number := self._notations[name].number(cell)) is None:
            return Verdict(problem=UNREADABLE, failure=f"{str(cell)[:60]!r} is not a number.")
        return Verdict(score=number)


def _check_can_fork() -> None:
    if not hasattr(os, "fork"):
        raise UserError(
            "--answers and --verifier need Linux or macOS. On Windows use WSL, or give a column "
            "of scores to --scores."
        )


def check_answers_column(name: str, rows: Iterable[Row]) -> None:
    """Refuse unless answers can be compared here, and one of the `rows` has one under `name`."""
    _check_can_fork()
    if not all(map(find_spec, ANSWERS_NEED)):
        raise UserError(
            "Comparing answers needs more packages. Install them: pip install 'unbraid[answers]'"
        )
    seen: dict[str, None] = {}
    for row in rows:
        if golds_in(lookup(row, name)):
            return
        seen |= dict.fromkeys(dotted_names(row))
    raise _no_column(name, seen)


@contextmanager
def _starting_workers(variables: Collection[str]) -> Iterator[None]:
    """Let processes started in this block inherit only the `variables` and `PASSED_ON`.

    Removing the other variables after a fork would not do: the system would still show them. The
    main module is hidden too, or each worker would rerun a script that has no `__main__` guard.
    """
    hidden = {name: os.environ.pop(name) for name in os.environ.keys() - {*PASSED_ON, *variables}}
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        os.environ.update(hidden)
        sys.modules["__main__"] = main


def _columns_under(name: str, cases: Cases) -> list[str]:
    """Return the column's name or, if it holds several named scores, the name of each."""
    seen: dict[str, None] = {}
    inner: set[str] = set()
    for case in cases():
        cell = unwrapped(lookup(case.row, name))
        if isinstance(cell, dict):
            inner.update(key for key, each in cell.items() if not is_null(each))
        elif not is_null(cell):
            return [name]
        elif not inner:
            seen |= dict.fromkeys(dotted_names(case.row))
    if not inner and "," in name:
        return [e for each in name.split(",") for e in _columns_under(each.strip(), cases)]
    if not inner:
        raise _no_column(name, seen)
    return [e for key in sorted(inner) for e in _columns_under(f"{name}.{key}", cases)]


def _no_column(name: str, seen: Iterable[str]) -> UserError:
    others = [each for each in seen if each not in (name, "prompt")]
    return UserError(f"No row has a column {name!r} to verify by. Choose from {others}.")
