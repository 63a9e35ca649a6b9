"""A comparison of levels: its stored form, and the object that users get."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, cast

import polars as pl
from threadpoolctl import threadpool_limits

from unbraid.analysis.changes import tables
from unbraid.analysis.changes.findings import Change
from unbraid.analysis.changes.study import Study, study_levels
from unbraid.errors import UserError
from unbraid.library.layout import check_is_outside_results, is_the_users, naming_the_folder
from unbraid.library.lock import locked
from unbraid.reading.levels import Levels
from unbraid.report.changes import sentences
from unbraid.report.changes.summary import summary_of
from unbraid.report.contents import Contents
from unbraid.report.page import Page, page_of
from unbraid.report.templating import in_a_frame
from unbraid.report.unusual import finding_of
from unbraid.settings.schema import Verifier
from unbraid.settings.validation import default_config
from unbraid.storage.atomic import delete_unless_staged, transaction, write_text
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row

# The files of a comparison. The page is the whole report, and opens at the changes by this name.
TABLES = [f"{name}.parquet" for name in ("comparison", "changes", "trends", "score_split")]
PAGE = "comparison.html"


@dataclass(frozen=True)
class Compared:
    """The four tables and the page of a comparison."""

    shares: Table
    changes: Table  # its settings hold the page's summary
    trends: Table
    score_split: Table
    page: Page
    report: Path | None = None  # the page's file, once it has one

    @classmethod
    def of(cls, study: Study, page: Page) -> "Compared":
        """Tabulate a study. `page` was drawn with it."""

        def in_words(change: Change) -> Row:
            before, after = change.comparison.called(change.claim.sides)
            row: Row = {"name": sentences.name_of(change.trait), "before": before, "after": after}
            if change.is_clear:
                row["sentence"] = str(sentences.finding(study, change))
                row["at"] = sentences.date_of(study, change)
            elif change.claim.is_withheld:
                row["withheld"] = str(sentences.verdict(study, change))
            return row

        summary, on_new_groups = summary_of(study), list(map(finding_of, study.new_groups))
        changes = tables.changes_table(study, in_words, on_new_groups, summary)
        others = tables.trends_table(study), tables.score_split_table(study, sentences.why_unsplit)
        return cls(tables.shares_table(study), changes, *others, Page(page.html, summary))

    @classmethod
    def of_folder(cls, folder: Path) -> "Compared | None":
        if not (holds_a_comparison(folder) and (folder / PAGE).exists()):
            return None
        shares, changes, trends, split = (Table(folder / name) for name in TABLES)
        page = Page((folder / PAGE).read_text(encoding="utf-8"), changes.settings["summary"])
        return cls(shares, changes, trends, split, page, folder / PAGE)

    def write(self, staging: Path) -> None:
        """Write the tables and the page to the staging folder of a transaction."""
        own = self.shares, self.changes, self.trends, self.score_split
        for name, table in zip(TABLES, own, strict=True):
            table.save(staging / name)
        write_text(staging / PAGE, self.page.html)


def drawn(
    contents: Contents, columns: Sequence[Levels], config: Mapping[str, Any]
) -> tuple[Page, Compared | None]:
    """Compare the levels of any `columns`, and draw the page, which shows the comparison too."""
    if not columns:
        return page_of(contents, config), None
    assert contents.unusual
    tables = contents.responses, contents.values, contents.verdicts
    with threadpool_limits(1):
        study = study_levels(
            contents.axes, *tables, columns, contents.unusual.settings["new_groups"]
        )
    page = page_of(replace(contents, study=study), config)
    return page, Compared.of(study, page)


def scored_by(columns: Sequence[str], lower_is_better: Sequence[str] = ()) -> Verifier:
    """Return the settings of a verifier that only reads scores from these columns."""
    own = {"scores": [*columns, *lower_is_better], "lower_is_better": list(lower_is_better)}
    return cast(Verifier, default_config()["verifier"] | own)


def holds_a_comparison(folder: Path) -> bool:
    return (folder / TABLES[0]).is_file() and not is_the_users(folder / TABLES[0])


def delete_comparison(staging: Path) -> None:
    """Stage the deletion of a folder's earlier comparison, unless a new one has been staged."""
    if holds_a_comparison(staging.parent):
        delete_unless_staged(staging, [*TABLES, PAGE])


def check_has_room(folder: Path) -> None:
    """Refuse a folder in which a comparison would replace a file of the user's."""
    for file in (folder / name for name in (*TABLES, PAGE)):
        if file.exists() and (is_the_users(file) or not holds_a_comparison(folder)):
            raise UserError(f"{file} could be overwritten. Move it away, or give a new folder.")


class Comparison:
    """How responses differ between models or steps. `Discovery.compare` gives one.

    It prints as its findings, and shows its whole page in a notebook.

    Example:
        >>> print(found.compare("model"))
        Compared by model (2 levels): ... findings.
          1. A response that has a docstring is commoner in 360M: 23%, against 11% in 135M. ...
    """

    def __init__(self, compared: Compared, assignments: Callable[[], Table]) -> None:
        self._compared, self._assignments = compared, assignments

    @property
    def report(self) -> Path | None:
        """The page's file. It is None for a comparison in memory, until that is saved."""
        return self._compared.report

    @property
    def findings(self) -> list[str]:
        """One sentence for each clear change, with the largest change first."""
        return self.changes.drop_nulls("finding")["sentence"].to_list()

    @cached_property
    def shares(self) -> pl.DataFrame:
        """A row for each axis, value and level, with its `share` and that share's interval."""
        return self._compared.shares.with_users_columns()

    @cached_property
    def changes(self) -> pl.DataFrame:
        """A row for each value, with its largest change. The findings come first."""
        return self._compared.changes.frame()

    @cached_property
    def trends(self) -> pl.DataFrame:
        """Shares, lengths, scores, advantages and variety, in up to 20 windows of levels."""
        return self._compared.trends.with_users_columns()

    @cached_property
    def score_split(self) -> pl.DataFrame:
        """The `change` of each score, split into `from_shares` and `within_strategies`."""
        return self._compared.score_split.frame()

    @cached_property
    def assignments(self) -> pl.DataFrame:
        """A row for each response and axis, including the axes that the comparison added."""
        return self._assignments().with_users_columns()

    def save(self, out: str | PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the four tables and `comparison.html` to the folder `out`, and return the folder.

        Args:
            out: A folder.
            overwrite: Lets it replace another comparison there. A file of yours is never replaced.

        Example:
            >>> (found.compare("model").save("compared") / "comparison.html").exists()
            True
        """
        folder = Path(out).expanduser().absolute()
        check_is_outside_results(folder)
        with naming_the_folder(folder), locked(folder):
            check_has_room(folder)
            if holds_a_comparison(folder) and not overwrite:
                raise UserError(f"{folder} holds a comparison. Give another, or overwrite=True.")
            with transaction(folder) as staging:
                self._compared.write(staging)
        self._compared = replace(self._compared, report=folder / PAGE)
        return folder

    def __repr__(self) -> str:
        return self._compared.page.summary.rstrip()

    def _repr_html_(self) -> str:
        return in_a_frame(self._compared.page.html)
