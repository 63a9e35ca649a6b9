"""What a page is made from, and the statements that it makes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from unbraid.analysis.changes.study import Study
from unbraid.analysis.payoff import PayoffTables
from unbraid.axes.axes import Axes
from unbraid.report.browsing.addresses import Query
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row


@dataclass(frozen=True)
class Contents:
    """The results of a search, or of applying axes. The axes carry the user's names."""

    axes: Axes
    responses: Table
    values: Table
    prompts: Table | None = None  # needed for sampled responses, whose other columns it has
    verdicts: Table | None = None
    unusual: Table | None = None
    study: Study | None = None
    payoff: PayoffTables | None = None
    metrics: Table | None = None  # against a labeller
    # The axes without the user's names, if a folder stores them with this table. Only then can
    # `unbraid correct` change them.
    fitted: Axes | None = None
    stores_added_axes: bool = True  # whether that also holds for the axes that a comparison added

    @property
    def is_sampled(self) -> bool:
        """Whether the responses were sampled here, and not given as a table."""
        return self.responses.content == "samples"


class Said(NamedTuple):
    """A statement's main sentence, and the sentences that qualify it."""

    lead: str
    more: Sequence[str] = ()

    def __str__(self) -> str:
        return " ".join([self.lead, *self.more])


@dataclass(frozen=True)
class Link:
    """A sentence that leads to its evidence."""

    text: str
    address: str
    count: str = ""  # what it rests on, unless the sentence says so


@dataclass(frozen=True)
class Statement:
    """A view of the page that gives the evidence for one statement."""

    view: str
    kind: str  # the heading above it
    said: Said
    query: Query  # the filter with which its responses are first shown
    count: str = ""
    links: Sequence[Link] = ()
    plots: Sequence[Row] = ()
    notes: Sequence[str] = ()  # for its own view, and not for a list

    @property
    def link(self) -> Link:
        return Link(self.said.lead, f"#{self.view}", self.count)
