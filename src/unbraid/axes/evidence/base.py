"""The interface of a source of evidence."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl

from unbraid.axes.evidence.tokens import Array, indices
from unbraid.storage.tables import Row


class Feature(NamedTuple):
    """A fact that a response shows, and the range of characters in which it shows."""

    name: str
    start: int
    end: int


class Located(NamedTuple):
    """The features of many responses, as parallel arrays with one entry for each feature."""

    names: pl.Series  # distinct
    name: Array  # an index among `names`
    row: Array
    start: Array
    end: Array

    def joined(self, other: "Located") -> "Located":
        """Return the features of both, ordered by response."""
        names = pl.concat([self.names, other.names]).unique(maintain_order=True)
        other = other._replace(name=indices(other.names, names)[other.name])
        order = np.append(self.row, other.row).argsort(kind="stable")
        both = zip(self[1:], other[1:], strict=True)
        return Located(names, *(np.append(own, others)[order] for own, others in both))


@dataclass(frozen=True)
class Source:
    """A source of evidence. A subclass's fields are stored with the axes as JSON."""

    looks_for: ClassVar[str] = ""  # in plain words, for the report


@dataclass(frozen=True)
class Evidence(Source, ABC):
    r"""A source of facts about a response. The search may use each fact as a term of a rule.

    Implement `features`, and pass an object to `discover` under `evidence`.

    Example:
        >>> class Slices(unbraid.Evidence):
        ...     def features(self, row):
        ...         slices = re.finditer(r"\[[^][]*:[^][]*\]", row["response"])
        ...         return [unbraid.Feature("takes a slice", *each.span()) for each in slices]
        >>> found = unbraid.discover(unbraid.example(), evidence=[Slices()])
        >>> "takes a slice" in found.axes["axis_name"]
        True
    """

    reads_turns: ClassVar[bool] = False  # so a table that it suits is one of transcripts

    def suits(self, rows: pl.DataFrame) -> bool:
        """Whether the source is worth using on a table of such responses."""
        return True

    @abstractmethod
    def features(self, row: Row) -> Sequence[Feature]:
        """Return the features of one response, in order.

        `row["response"]` is what the model wrote, with blanks over any other turns. In a
        transcript, `row["whole"]` is the full text and `row["spans"]` has its parts.
        """

    def located(self, rows: pl.DataFrame) -> Located:
        """Return the features of all these responses. Override this only for speed."""
        found = [
            (n, e) for n, row in enumerate(rows.iter_rows(named=True)) for e in self.features(row)
        ]
        names = pl.Series([each.name for _, each in found], dtype=pl.String)
        places = np.array([(n, e.start, e.end) for n, e in found], np.int32).reshape(-1, 3)
        distinct = names.unique(maintain_order=True)
        return Located(distinct, indices(names, distinct), *places.T)

    def implies(self, name: str, other: str) -> bool:
        """Whether every response with the first feature must have the other too."""
        return name == other

    def is_the_environments(self, name: str) -> bool:
        """Whether the feature of this name is what a tool, a grader or a user said."""
        return False


def in_one_order(row: Array, character: Array) -> Array:
    """Return a sort key for places in many responses: by response, and then by character."""
    return np.asarray((row.astype(np.int64) << 32) + character)
