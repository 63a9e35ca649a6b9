"""What a source of evidence is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from unbraid.storage.tables import Row


class Feature(NamedTuple):
    """Something that a response has, and the characters at which it shows."""

    name: str
    start: int
    end: int


@dataclass(frozen=True)
class Evidence(ABC):
    """Gives the named features of a response. The search looks at runs of one to three of them.

    A subclass's fields are stored with the axes as JSON, so that they are always read alike.
    """

    @abstractmethod
    def features(self, row: Row) -> Sequence[Feature]:
        """The features of one response, in order.

        `row["response"]` is what the model wrote, with blanks over any other turns. In a
        transcript, `row["whole"]` is the full text and `row["spans"]` has its parts.
        """

    def names(self, rows: pl.DataFrame) -> pl.Series:
        """For each response, the list of its features' names. Override it only for speed."""
        lists = [[each.name for each in self.features(row)] for row in rows.iter_rows(named=True)]
        return pl.Series(lists, dtype=pl.List(pl.String))
