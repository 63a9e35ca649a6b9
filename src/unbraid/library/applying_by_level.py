"""Fitted axes on another table, whose levels are then compared."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from unbraid.analysis.judging import judge_responses
from unbraid.axes.adding import with_added_axes
from unbraid.axes.axes import FITTED, Axes
from unbraid.axes.readers.labels import FunctionReader
from unbraid.axes.tables import read_values
from unbraid.library import applying
from unbraid.library.comparing import Compared, check_has_room, scored_by
from unbraid.library.ledger import Ledger
from unbraid.library.results import ASSIGNMENTS, VALUES, VERDICTS
from unbraid.library.run_folder import naming_the_folder
from unbraid.library.stored_input import StoredInput
from unbraid.library.unlike_tables import ReadTable
from unbraid.reading.levels import Levels, read_levels
from unbraid.reading.responses import ResponseTable
from unbraid.reading.sources import as_a_file
from unbraid.storage.atomic import atomically
from unbraid.storage.frames import Table

KEPT = ".kept"  # in the result's folder: what a later call need not read again


@dataclass(frozen=True)
class AppliedByLevel:
    """The axes stay as they are, but for the length and any layout that they lack."""

    fitted: Axes
    fitted_on: ReadTable
    named: Callable[[Axes], Axes]  # gives them the user's names
    by: Sequence[str]
    scores: Sequence[str]
    lower_is_better: Sequence[str] = ()

    def to_folder(
        self,
        source: Any,
        columns: tuple[applying.Columns, applying.Columns],
        out: Path,
        overwrites: bool,
    ) -> Table:
        """Writes the assignments, which it returns, and the comparison.

        `columns` are those that the user gave, and those of the fitted table.
        """

        def table_in(path: Path, _: bool) -> ResponseTable:
            return applying.read_table(path, *columns)

        with naming_the_folder(out), TemporaryDirectory() as scratch:
            file, name = as_a_file(source, Path(scratch)), applying.name_of(source)
            has_grown = Ledger.load(out / KEPT).has_grown_into(file)
            applying.check_is_free(out, name, overwrites or has_grown)
            check_has_room(out)
            read = StoredInput.of_files(file, out / KEPT, columns, table_in, Path(scratch))
            read.store(lambda _, place: Table.write(place, "prompts", [], {}))
            read.ledger.save(out / KEPT)
            return self._published(read, out, name)

    def _published(self, read: StoredInput, out: Path, name: str | None) -> Table:
        responses, steps, verdicts = read.responses, read.steps, None
        levels = read_levels(responses, self.by)
        if self.scores or self.lower_is_better:
            verifier = scored_by(self.scores, self.lower_is_better)
            verdicts = read.per_response(
                VERDICTS,
                steps.key(judge_responses, verifier),
                lambda some, file: judge_responses(some, read.prompts, verifier, 1, file),
            )
        axes = applying.for_text_alone(self.named(self._with_measures(read, levels)))
        readers = [axis.reader for group in axes.groups.values() for axis in group.axes]
        # Nothing tells whether a user's function has changed.
        is_unknown = any(isinstance(each, FunctionReader) for each in readers)
        key = steps.key(read_values, axes.as_text(), uuid.uuid4().hex * is_unknown)
        values = read.per_response(VALUES, key, partial(read_values, axes))
        tables = self.fitted_on, responses, values
        assignments = applying.published(axes, *tables, out / ASSIGNMENTS, name)
        Compared.of(axes, responses, values, verdicts, levels, out.absolute().name).written_to(out)
        return assignments

    def _with_measures(self, read: StoredInput, levels: Sequence[Levels]) -> Axes:
        """Those that an earlier call added keep their numbers."""
        key = read.steps.key(with_added_axes, self.fitted.as_text())
        earlier = read.steps.kept(FITTED, key, Axes.load) or self.fitted
        groups = {
            name: replace(group, axes=[*group.axes, *earlier.groups[name].axes[len(group.axes) :]])
            for name, group in self.fitted.groups.items()
        }
        axes = with_added_axes(replace(self.fitted, groups=groups), read.responses, levels)

        def save(file: Path | None) -> None:
            assert file
            with atomically(file) as partial_file:
                axes.save(partial_file)

        read.steps.made(FITTED, key, save)
        return axes
