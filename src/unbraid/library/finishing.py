"""Two steps outside Snakemake: asking a server for names, and comparing in a run with a model.

A server's names are asked for here, so that neither Snakemake's records nor a cluster's jobs ever
hold its address or key. A run with a model compares levels here, since the axes that a comparison
adds would make Snakemake train again.
"""

import logging
from dataclasses import replace
from pathlib import Path

from unbraid.axes.axes import PUBLISHED
from unbraid.axes.server import Server
from unbraid.axes.tables import axes_table, counted
from unbraid.axes.written_names.examples import ExampleChooser
from unbraid.axes.written_names.stored import WRITTEN_NAMES, Names, save_names
from unbraid.axes.written_names.writing import write_names
from unbraid.errors import UserError
from unbraid.library.comparing import Compared, delete_comparison, drawn
from unbraid.library.discovery import as_a_list
from unbraid.library.layout import AXES_PAGE, SUMMARY
from unbraid.library.lock import locked
from unbraid.library.results import Published
from unbraid.reading.levels import read_levels
from unbraid.settings.editing import CONFIG, EditableConfig
from unbraid.storage.atomic import transaction, write_text

logger = logging.getLogger(__name__)


def named_by(server: Server, published: Published) -> Published:
    """Have `server` name the axes. If it fails, the search and any finished names are kept."""
    results, config = published.results, published.config
    folder = published.report.parent if published.report else None
    chooser = ExampleChooser(
        results.responses, results.values, published.spans, config["written_names"]
    )
    written = dict(results.written)
    try:
        for key, name in write_names(results.fitted, chooser, server, config, folder):
            written[key] = name
    except UserError as error:
        if folder:
            raise UserError(f"{error}\nThe search, and any names so far, are in {folder}") from None
        logger.warning("%s", error)  # raising would lose a search that is only in memory
    finally:
        published = _with_written_names(published, written)
    return published


def _with_written_names(published: Published, written: Names) -> Published:
    """Make again the axes' table and the pages, which show the names. Save them, in a folder."""
    results, config = replace(published.results, written=written), published.config
    report, compared = published.report, published.compared
    # A run with a model compares its levels apart from the page on its axes.
    columns = config["compare"]["by"] if compared and not config["base"]["model"] else []
    # In a run that trains, report.html shows the payoff, and so the page on the axes does not.
    payoff = None if report and report.name == AXES_PAGE else published.payoff
    contents = results.contents(config, payoff)
    page, redrawn = drawn(contents, read_levels(results.responses, columns), config)
    axes, compared = contents.axes, redrawn or compared
    table = axes_table(counted(axes, published.assignments), config["axes"], None)
    if report:
        with locked(report.parent), transaction(report.parent) as staging:
            published.check_is_current()
            table.save(staging / PUBLISHED)
            save_names(written, staging / WRITTEN_NAMES)
            write_text(staging / report.name, page.html)
            write_text(staging / SUMMARY, page.summary)
            if compared:
                compared.write(staging)
        compared = Compared.of_folder(report.parent)
    return replace(published, results=results, axes=table, page=page, compared=compared)


def compare_after_workflow(folder: Path) -> Compared | None:
    """Compare the levels that a run's config names, and return the folder's comparison."""
    asked = EditableConfig(folder / CONFIG)
    if asked.get("base.model"):  # without a model, the workflow's one job has done it
        with locked(folder), transaction(folder) as staging:
            if by := as_a_list(asked.get("compare.by")):
                published = Published.of_folder(folder)
                compared = published.results.compared_by(by).compared(published.config)
                assert compared
                compared.write(staging)
            delete_comparison(staging)
    return Compared.of_folder(folder)
