"""The results of a search, and the tables and pages that are published from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from unbraid.analysis.judging import has_verifier
from unbraid.analysis.payoff import PayoffTables, measure_payoff
from unbraid.analysis.unusual.tables import unusual_table
from unbraid.axes.adding import with_added_axes, with_new_values
from unbraid.axes.axes import FITTED, PUBLISHED, Axes
from unbraid.axes.earlier.names import load_with_rules
from unbraid.axes.naming import NAMED_AXES
from unbraid.axes.readers.taught import TaughtReader, file_of_taught
from unbraid.axes.tables import (
    assignments_table,
    axes_table,
    counted,
    other_column_types,
    spans_table,
)
from unbraid.axes.written_names.stored import (
    WRITTEN_NAMES,
    Names,
    load_names,
    save_names,
    with_all_names,
)
from unbraid.errors import UserError
from unbraid.library import layout
from unbraid.library.comparing import Compared, delete_comparison, drawn
from unbraid.reading.levels import Levels, read_levels
from unbraid.report.contents import Contents
from unbraid.report.page import Page
from unbraid.settings.validation import RESOLVED, has_model_report, stored_config
from unbraid.settings.yaml_text import as_yaml
from unbraid.storage.atomic import delete_unless_staged, write_text
from unbraid.storage.frames import Table, write_csv
from unbraid.user_functions import TAUGHT

# From a table's name in a folder to the file to write it to, or to None to keep it in memory.
Place = Callable[[str], Path | None]
CSV_FIGURES = {layout.METRICS: 4, layout.PAYOFF: 5}  # the tables that are also written as CSV


def in_memory(name: str) -> None:
    return None


@dataclass(frozen=True)
class Results:
    """The fitted axes and their values. No field depends on the user's names for the axes."""

    fitted: Axes
    responses: Table
    prompts: Table
    values: Table
    verdicts: Table | None
    metrics: Table | None
    written: Names = field(default_factory=dict)  # the names that a language model wrote
    columns: Sequence[Levels] = ()  # the columns to compare by
    unusual: Table | None = None

    def named(self, config: Mapping[str, Any]) -> Axes:
        return with_all_names(self.fitted, config["axes"], self.written)

    def compared(self, config: Mapping[str, Any]) -> Compared | None:
        """Return a comparison whose added axes no folder stores."""
        if not self.columns:
            return None
        contents = replace(self.contents(config), stores_added_axes=False)
        _, compared = drawn(contents, self.columns, config)
        return compared

    def contents(self, config: Mapping[str, Any], payoff: PayoffTables | None = None) -> Contents:
        tables = self.responses, self.values, self.prompts, self.verdicts, self.listed(config)
        return Contents(self.named(config), *tables, None, payoff, self.metrics, self.fitted)

    def listed(self, config: Mapping[str, Any]) -> Table:
        """Return the table of unusual responses. It is made now, unless the results have one."""
        if self.unusual:
            return self.unusual
        columns = self.columns or read_levels(self.responses, config["compare"]["by"])
        with threadpool_limits(1):
            return unusual_table(
                self.responses, self.prompts, self.verdicts, columns, config["encoder"]
            )

    def compared_by(self, by: Sequence[str]) -> "Results":
        return self.with_levels(read_levels(self.responses, by))

    def with_levels(
        self, columns: Sequence[Levels], out: Path | None = None, has_new_rows: bool = False
    ) -> "Results":
        """Return the results with these columns to compare by, and the axes that this adds.

        Axes are added only for other columns, or if the table `has_new_rows`. The values are then
        written to `out`.
        """
        axes, values = self.fitted, self.values
        if has_new_rows or axes.compared_by != [each.column for each in columns]:
            with threadpool_limits(1):
                axes = with_added_axes(axes, self.responses, columns, values)
            if axes.groups != self.fitted.groups:
                values = with_new_values(axes, self.responses, values, out, lambda e: e.is_added)
        return replace(self, fitted=axes, values=values, columns=columns)

    def published(
        self,
        config: Mapping[str, Any],
        place: Place = in_memory,
        payoff: PayoffTables | None = None,
    ) -> "Published":
        """Make the tables and pages that users read, with the names in `config`.

        Unless the payoff is given, it is measured from any verdicts.
        """
        results = replace(self, unusual=self.listed(config))
        axes = results.named(config)
        # Across levels, an advantage would be confounded with the level. A comparison has its own.
        if self.verdicts and not (self.columns or payoff):
            judged = self.responses, self.values, self.verdicts, self.prompts
            outs = place(layout.PAYOFF), place(layout.BY_PROMPT)
            payoff = measure_payoff(axes, *judged, config["generate"]["split"], outs=outs)
        tables = self.responses, self.values, self.prompts
        types = other_column_types(self.responses, self.prompts)
        assignments = assignments_table(axes, *tables, place(layout.ASSIGNMENTS), types=types)
        spans = spans_table(axes, *tables, place(layout.SPANS), types=types)
        table = axes_table(counted(axes, assignments), config["axes"], place(PUBLISHED))
        page, compared = drawn(results.contents(config, payoff), self.columns, config)
        return Published(results, config, table, assignments, spans, payoff, page, compared)


@dataclass(frozen=True)
class Published:
    """The tables and pages of a search. `Discovery` presents them to users."""

    results: Results
    config: Mapping[str, Any]
    axes: Table
    assignments: Table
    spans: Table | None
    payoff: PayoffTables | None
    page: Page
    compared: Compared | None
    report: Path | None = None  # the page's file, once it has one
    stored_axes: tuple[Path, bytes] | None = None  # the file of opened axes, with its contents then

    @classmethod
    def of_folder(cls, folder: Path) -> "Published":
        """Open a folder of `discover`, of `Discovery.save`, or of a run that searched for axes."""

        def optional(name: str) -> Table | None:
            return Table(folder / name) if (folder / name).exists() else None

        Axes.of_folder(folder)  # which says what is wrong with any other folder
        axes, fitted = Table(folder / PUBLISHED), load_with_rules(folder / FITTED)
        config = stored_config(folder) | {"axes": axes.settings["names"]}
        # The workflow does not delete the tables that earlier settings left behind.
        is_own = bool(config["prompts"]["file"] or config["responses"]["file"])
        has_verdicts = has_verifier(config["verifier"]) or not is_own
        samples = None if config["responses"]["file"] else optional("samples.parquet")
        results = Results(
            fitted,
            samples or Table(folder / layout.RESPONSES),
            Table(folder / layout.PROMPTS),
            Table(folder / layout.VALUES),
            optional(layout.VERDICTS) if has_verdicts else None,
            optional(layout.METRICS) if config["labeller"] or not is_own else None,
            load_names(folder / WRITTEN_NAMES, fitted),
            unusual=optional(layout.UNUSUAL),
        )
        assignments, spans = Table(folder / layout.ASSIGNMENTS), optional(layout.SPANS)
        if axes.frame(["responses"])["responses"].has_nulls():  # releases up to 0.5 had no counts
            axes = axes_table(counted(results.named(config), assignments), config["axes"], None)
        totals = optional(layout.PAYOFF) if has_verdicts else None
        payoff = PayoffTables(totals, Table(folder / layout.BY_PROMPT)) if totals else None
        report = folder / (layout.AXES_PAGE if has_model_report(folder) else layout.REPORT)
        page = Page(*(e.read_text(encoding="utf-8") for e in (report, folder / layout.SUMMARY)))
        compared, stored = (
            Compared.of_folder(folder),
            (folder / FITTED, (folder / FITTED).read_bytes()),
        )
        return cls(
            results, config, axes, assignments, spans, payoff, page, compared, report, stored
        )

    def check_is_current(self) -> None:
        """Refuse to mix these axes with the tables of a later search in the same folder."""
        file, contents = self.stored_axes or (None, None)
        if file and not (file.exists() and file.read_bytes() == contents):
            raise UserError(
                f"The axes in {file.parents[1]} have changed since they were opened. Open them "
                "again with unbraid.load_axes."
            )

    def with_fitted(self, fitted: Axes) -> "Published":
        return replace(self, results=replace(self.results, fitted=fitted))

    def again(self, config: Mapping[str, Any]) -> "Published":
        """Publish the same results under other settings, in memory."""
        results = self.results
        if self.compared:  # a folder that was opened has not read its levels yet
            results = results.compared_by(config["compare"]["by"])
        return results.published(config)

    @cached_property
    def fit_to_share(self) -> "Published":
        """The published results, made again if their page may hold columns that nobody named."""
        return self.again(self.config) if self.page.may_hold_any_column else self

    def write(self, staging: Path) -> None:
        """Stage every file of these results, and the deletion of any from an earlier search."""
        results, (payoff, by_prompt) = self.results, self.payoff or (None, None)
        tables = {
            layout.RESPONSES: results.responses,
            layout.PROMPTS: results.prompts,
            layout.VALUES: results.values,
            layout.VERDICTS: results.verdicts,
            layout.METRICS: results.metrics,
            layout.ASSIGNMENTS: self.assignments,
            layout.SPANS: self.spans,
            layout.UNUSUAL: results.listed(self.config),
            layout.PAYOFF: payoff,
            layout.BY_PROMPT: by_prompt,
            PUBLISHED: self.axes,
        }
        for name, table in tables.items():
            if table and not (staging / name).exists():
                table.save(staging / name)
            if table and name in CSV_FIGURES:
                write_csv(table.frame(), (staging / name).with_suffix(".csv"), CSV_FIGURES[name])
        results.fitted.save(staging / FITTED)
        for name, definition in self.config["define"].items():
            if definition.startswith(TAUGHT):
                _stage_taught(results.fitted, name, staging)
        save_names(results.written, staging / WRITTEN_NAMES)
        write_text(staging / layout.REPORT, self.page.html)
        write_text(staging / layout.SUMMARY, self.page.summary)
        write_text(staging / RESOLVED, as_yaml(self.config))
        if self.compared:
            self.compared.write(staging)
        delete_comparison(staging)
        csv_files = [Path(name).with_suffix(".csv") for name in CSV_FIGURES]
        delete_unless_staged(staging, [*tables, *csv_files, WRITTEN_NAMES, NAMED_AXES])


def _stage_taught(axes: Axes, name: str, staging: Path) -> None:
    """Stage a taught axis's own file if it has changed. Snakemake goes by that file's date."""
    every = (axis for group in axes.groups.values() for axis in group.axes)
    for reader in [axis.reader for axis in every if axis.name == name][:1]:
        file = staging.parent / file_of_taught(name)
        if isinstance(reader, TaughtReader) and not (
            file.is_file() and file.read_text(encoding="utf-8") == reader.as_json()
        ):
            write_text(staging / file_of_taught(name), reader.as_json())
