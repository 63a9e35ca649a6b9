"""All that a search gives, in memory or in a folder, and the tables and page made from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from unbraid.analysis.judging import has_verifier
from unbraid.analysis.payoff import PayoffTables, measure_payoff
from unbraid.axes.adding import with_added_axes, with_added_values
from unbraid.axes.axes import FITTED, PUBLISHED, Axes
from unbraid.axes.earlier.names import load_with_rules
from unbraid.axes.shares import counted
from unbraid.axes.tables import assignments_table, axes_table, other_column_types, spans_table
from unbraid.axes.written_names.stored import (
    WRITTEN_NAMES,
    Names,
    load_names,
    save_names,
    with_all_names,
)
from unbraid.library.comparing import Compared, remove_comparison
from unbraid.reading.levels import Levels, read_levels
from unbraid.report.axes_page import Page, axes_page
from unbraid.settings.validation import default_config, merged
from unbraid.settings.yaml_text import as_yaml, read_settings_file
from unbraid.storage.atomic import atomically
from unbraid.storage.frames import Table, write_csv

# Their files in a folder, which the workflow's rules name too.
RESPONSES, PROMPTS, VALUES = "responses.parquet", "prompts.parquet", "axes/values.parquet"
VERDICTS, METRICS = "verdicts/base.parquet", "axis_metrics.parquet"
ASSIGNMENTS, PAYOFF, BY_PROMPT = "assignments.parquet", "payoff.parquet", "payoff_by_prompt.parquet"
SPANS = "spans.parquet"
AXES_PAGE = "axes.html"  # in place of REPORT, where that is about trained models
REPORT, SUMMARY, RESOLVED = "report.html", "axes/summary.txt", "resolved_config.yaml"


@dataclass(frozen=True)
class Results:
    """What the slow steps give. None of it depends on the user's names for the axes."""

    fitted: Axes
    responses: Table
    prompts: Table
    values: Table
    verdicts: Table | None
    metrics: Table | None
    written: Names = field(default_factory=dict)  # by a language model
    columns: Sequence[Levels] = ()  # to compare by

    def named(self, config: Mapping[str, Any]) -> Axes:
        return with_all_names(self.fitted, config["axes"], self.written)

    def compared(self, config: Mapping[str, Any]) -> Compared | None:
        tables = self.responses, self.values, self.verdicts, self.columns
        return Compared.of(self.named(config), *tables, config["name"]) if self.columns else None

    def with_levels(self, by: Sequence[str]) -> "Results":
        """With these columns to compare by, and with the axes that this adds, in memory."""
        columns = read_levels(self.responses, by)
        if self.fitted.compared_by == [each.column for each in columns]:
            return replace(self, columns=columns)
        with threadpool_limits(1):
            axes = with_added_axes(self.fitted, self.responses, columns, self.values)
        values = with_added_values(axes, self.responses, self.values, None)
        return replace(self, fitted=axes, values=values, columns=columns)

    def published(self, config: Mapping[str, Any], folder: Path | None) -> "Published":
        """Makes what users read, by the names in `config`. Without a folder it stays in memory."""

        def place(name: str) -> Path | None:
            return folder / name if folder else None

        axes, payoff, compared = self.named(config), None, self.compared(config)
        # Across levels an advantage would be mixed up with the level. A comparison has its own.
        if self.verdicts and not compared:
            judged = self.responses, self.values, self.verdicts, self.prompts
            outs = place(PAYOFF), place(BY_PROMPT)
            payoff = measure_payoff(axes, *judged, config["generate"]["split"], outs=outs)
        tables = self.responses, self.values, self.prompts
        types = other_column_types(self.responses, self.prompts)
        assignments = assignments_table(axes, *tables, place(ASSIGNMENTS), types=types)
        spans = spans_table(axes, *tables, place(SPANS), types=types)
        published = Published(
            self,
            config,
            axes_table(counted(axes, assignments), config["axes"], place(PUBLISHED)),
            assignments,
            spans,
            payoff,
            axes_page(axes, config, self.metrics, payoff, assignments, spans, _told(compared)),
            compared,
        )
        return published.written_to(folder) if folder else published


@dataclass(frozen=True)
class Published:
    results: Results
    config: Mapping[str, Any]
    axes: Table
    assignments: Table
    spans: Table | None
    payoff: PayoffTables | None
    page: Page
    compared: Compared | None
    report: Path | None = None  # the page's file, once it has one

    @classmethod
    def of_folder(cls, folder: Path) -> "Published":
        """From a folder of `discover`, of `Discovery.save`, or of a run that searched for axes."""

        def table(name: str) -> Table | None:
            return Table(folder / name) if (folder / name).exists() else None

        Axes.of_folder(folder)  # which says what is wrong with any other folder
        # A run that is to train has its page on the axes before it has any model.
        has_trained = (folder / "models").exists() or not (folder / REPORT).exists()
        report = folder / (AXES_PAGE if has_trained else REPORT)
        stored = read_settings_file(folder / ("axes/config.yaml" if has_trained else RESOLVED))
        axes = Table(folder / PUBLISHED)
        config = merged(default_config(), stored) | {"axes": axes.settings["names"]}
        responses = table(RESPONSES) or Table(folder / "samples.parquet")
        tables = Table(folder / PROMPTS), Table(folder / VALUES), table(VERDICTS), table(METRICS)
        fitted = load_with_rules(folder / FITTED)
        results = Results(fitted, responses, *tables, load_names(folder / WRITTEN_NAMES, fitted))
        assignments = Table(folder / ASSIGNMENTS)
        if axes.frame(["responses"])["responses"].has_nulls():  # as up to 0.5.0
            axes = axes_table(counted(results.named(config), assignments), config["axes"], None)
        payoff = table(PAYOFF) and PayoffTables(Table(folder / PAYOFF), Table(folder / BY_PROMPT))
        page = Page(*(file.read_text(encoding="utf-8") for file in (report, folder / SUMMARY)))
        return cls(
            results,
            config,
            axes,
            assignments,
            table(SPANS),
            payoff or None,
            page,
            Compared.of_folder(folder),
            report,
        )

    def again(self, config: Mapping[str, Any]) -> "Published":
        """A copy of the published results, made in memory under other settings."""
        results = self.results
        if self.compared:  # a folder that was opened has not read its levels yet
            results = results.with_levels(config["compare"]["by"])
        return results.published(config, None)

    @cached_property
    def fit_to_share(self) -> "Published":
        """The published results, made again if their page may hold columns that nobody named."""
        return self.again(self.config) if self.page.may_hold_any_column else self

    def with_names(self, written: Names) -> "Published":
        """With these written names. In a folder, only the files that show them are made again."""
        results, config = replace(self.results, written=written), self.config
        folder = self.report.parent if self.report else None
        axes, compared = results.named(config), results.compared(config) or self.compared
        # As the workflow draws it: without tables that earlier settings left behind, and without
        # the payoff where the report on trained models has that.
        metrics = results.metrics if config["labeller"] else None
        has_trained = self.report and self.report.name == AXES_PAGE
        payoff = self.payoff if has_verifier(config["verifier"]) and not has_trained else None
        assert self.spans
        page = axes_page(
            axes, config, metrics, payoff, self.assignments, self.spans, _told(compared)
        )
        if folder and self.report:
            compared = compared and compared.written_to(folder)
            save_names(written, folder / WRITTEN_NAMES)
            _write_texts({self.report: page.html, folder / SUMMARY: page.summary})
        file = folder / PUBLISHED if folder else None
        table = axes_table(counted(axes, self.assignments), config["axes"], file)
        return replace(self, results=results, axes=table, page=page, compared=compared)

    def written_to(self, folder: Path) -> "Published":
        """Writes whatever `folder` lacks of this, and removes the results of an earlier search."""
        results, (payoff, by_prompt) = self.results, self.payoff or (None, None)
        tables = {
            RESPONSES: results.responses,
            PROMPTS: results.prompts,
            VALUES: results.values,
            VERDICTS: results.verdicts,
            METRICS: results.metrics,
            ASSIGNMENTS: self.assignments,
            SPANS: self.spans,
            PAYOFF: payoff,
            BY_PROMPT: by_prompt,
            PUBLISHED: self.axes,
        }
        for name, table in tables.items():
            if table is None:
                (folder / name).unlink(missing_ok=True)
            elif not (isinstance(table.file, Path) and table.file == folder / name):
                table.save(folder / name)
        for name, figures in {METRICS: 4, PAYOFF: 5}.items():
            (csv := (folder / name).with_suffix(".csv")).unlink(missing_ok=True)
            if table := tables[name]:
                write_csv(table.frame(), csv, figures)
        with atomically(folder / FITTED) as partial:
            results.fitted.save(partial)
        save_names(results.written, folder / WRITTEN_NAMES)
        texts = {REPORT: self.page.html, SUMMARY: self.page.summary, RESOLVED: as_yaml(self.config)}
        _write_texts({folder / name: text for name, text in texts.items()})
        if not self.compared:
            remove_comparison(folder)
        compared = self.compared and self.compared.written_to(folder)
        return replace(self, compared=compared, report=folder / REPORT)


def _told(compared: Compared | None) -> list[str]:
    return compared.page.summary.splitlines() if compared else []


def _write_texts(texts: Mapping[Path, str]) -> None:
    for file, text in texts.items():
        with atomically(file) as partial:
            partial.write_text(text, encoding="utf-8")
