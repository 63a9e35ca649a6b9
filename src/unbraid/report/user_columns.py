"""Which of a user's other columns go into a page, as filters.

A page gets passed around, and a table may hold keys or whole logs. So a column goes in only if
it can serve as a filter: a number, a flag, or a few short labels.
"""

import math
import re
from collections.abc import Sequence
from typing import Any, Literal, TypedDict

import pyarrow as pa
import pyarrow.parquet as pq

from unbraid.storage.frames import Table
from unbraid.storage.schemas import SCHEMAS

MOST_COLUMNS, MOST_LABELS, LONGEST_LABEL = 40, 50, 60
# JavaScript rounds whole numbers beyond this, which are ids in any case.
LARGEST_NUMBER = 2**53
NAME_OF_A_SECRET = re.compile(
    r"secret|passw|credential|cookie|authoriz|bearer|api.?key|access.?token"
    r"|(?<![a-z])(key|token|auth)(?![a-z])",
    re.IGNORECASE,
)


class Column(TypedDict):
    name: str
    kind: Literal["flag", "number", "label"]
    cells: list[Any]  # one for each response in the page


def scalar_columns(assignments: Table) -> list[str]:
    """The user's columns that are worth reading, going by their types and names."""

    def is_worth_reading(field: pa.Field) -> bool:
        if field.type in (pa.string(), pa.large_string()):
            return not NAME_OF_A_SECRET.search(field.name)
        return field.type in (pa.bool_(), pa.int64(), pa.float64())

    own = (e for e in pq.read_schema(assignments.file) if e.name not in SCHEMAS["axis_assignments"])
    return [field.name for field in own if is_worth_reading(field)]


def as_cell(value: Any) -> Any:
    """Just enough of a text to tell that it is too long. JSON has no NaN and no infinity."""
    if isinstance(value, str):
        return value[: LONGEST_LABEL + 1]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_filter(name: str, cells: Sequence[Any]) -> Column | None:
    """None for a column that is the same throughout, or holds free text or ids."""
    distinct = set(cells)
    if len(distinct) < 2:
        return None
    known = distinct - {None}
    if all(isinstance(each, bool) for each in known):
        return Column(name=name, kind="flag", cells=list(cells))
    if all(isinstance(each, str) for each in known):
        recur = len(known) <= min(MOST_LABELS, sum(each is not None for each in cells) / 2)
        are_labels = recur and max(map(len, known)) <= LONGEST_LABEL
        return Column(name=name, kind="label", cells=list(cells)) if are_labels else None
    are_ids = any(isinstance(each, int) and abs(each) > LARGEST_NUMBER for each in known)
    return None if are_ids else Column(name=name, kind="number", cells=list(cells))
