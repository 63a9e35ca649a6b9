"""Which of a user's other columns go into a page: those that the settings name, and no others.

A page gets passed around, and a table may hold anything. Neither a column's name nor its contents
tell whether it is private, so nothing is guessed.

Rows that share a question and differ in a column such as `context` have that column joined to their
prompts, so that the prompts count as different. Unless the user named it, a page has only its name.
"""

import json
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict

import pyarrow.parquet as pq

from unbraid.axes.defined import COLUMN
from unbraid.axes.tables import users_name
from unbraid.errors import UserError
from unbraid.reading.columns import dotted_names, first_step, folded, lookup, unpacked
from unbraid.reading.fields import CONTEXT_COLUMNS, text_of_context
from unbraid.report.excerpts import both_ends
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row

MOST_LABELS, LONGEST_CELL = 50, 200
# JavaScript rounds whole numbers beyond this.
LARGEST_NUMBER = 2**53
# A number as a CSV file writes it. Digits with a leading zero are an identifier.
A_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
WIDE_ROWS = 64  # rows that are read at once, if they hold text
ALWAYS_HELD = ("prompt", "response", "group")


class Column(TypedDict):
    name: str
    kind: Literal["flag", "number", "label", "text"]
    cells: list[Any]  # one for each response in the page


def named_columns(config: Mapping[str, Any]) -> list[str]:
    """Return every column that the settings name, other than the prompt's and the response's."""
    verifier, definitions = config["verifier"], config["define"].values()
    names = [*config["compare"]["by"], *verifier["scores"], verifier["answers"]]
    names += [each.removeprefix(COLUMN) for each in definitions if each.startswith(COLUMN)]
    return list(dict.fromkeys(filter(None, [*names, *config["report"]["columns"]])))


def check_can_be_shown(names: Sequence[str], rows: Iterable[Row], held: Collection[str]) -> None:
    """Refuse a name that no row has. `held` are the columns that make the prompt or the response.

    A column of objects is refused too, since an object could gain a private field at any time.
    """
    known = set(map(folded, [*held, *ALWAYS_HELD]))
    missing, seen = [name for name in names if folded(name) not in known], dict[str, None]()
    for row in rows if missing else ():
        for name in missing:
            if _has_fields(cell := unpacked(lookup(row, name))):
                inner = list(dotted_names({name: cell}))
                raise UserError(f"--show: {name!r} has fields of its own. Choose from {inner}.")
        if not (missing := [name for name in missing if lookup(row, name) is None]):
            return
        seen |= dict.fromkeys(dotted_names(row))
    if missing:
        others = [name for name in seen if name != missing[0]]
        remedy = f"Choose from {others}." if others else "The table has no other columns."
        raise UserError(f"--show: no row has a value under {missing[0]!r}. {remedy}")


class NamedColumns:
    """A reader of some named columns, or their fields, in the rows of a table of assignments."""

    def __init__(
        self, names: Iterable[str], assignments: Table, scores: Iterable[str] = ()
    ) -> None:
        """A name among `scores` may stand for an object, each field of which is a score."""
        stored = pq.read_schema(assignments.file).names
        every = {own: each for each in stored if (own := users_name(each))}

        def is_there(name: str) -> bool:
            return first_step(every, name)[0] is not None

        def found(given: Iterable[str]) -> list[str]:
            # `--by` and `--scores` also take several names with commas between them.
            parts = ([e] if is_there(e) else map(str.strip, e.split(",")) for e in given)
            return list(dict.fromkeys(e for each in parts for e in each if is_there(e)))

        self.names, self._scores = found(names), found(scores)
        outer = {first_step(every, name)[0] for name in self.names}
        self._stored = {own: each for own, each in every.items() if own in outer}

    @property
    def stored(self) -> list[str]:
        """The columns of the table that a row must have."""
        return list(self._stored.values())

    def values_in(self, row: Row) -> Row:
        own = {name: row[each] for name, each in self._stored.items()}
        return {name: lookup(own, name) for name in self.names}

    def cells_in(self, row: Row) -> Row:
        """Return the row's values as a page holds them. Objects are left out, except scores."""
        cells: Row = {}
        for name, value in self.values_in(row).items():
            cells |= dict(_cells(name, value, name in self._scores))
        return cells


def as_column(name: str, cells: Sequence[Any]) -> Column:
    """Return the column, with the kind of filter that suits its cells."""
    known = set(cells) - {None}
    if all(isinstance(each, bool) for each in cells if each is not None):
        return Column(name=name, kind="flag", cells=list(cells))
    if all(not isinstance(each, str) or A_NUMBER.fullmatch(each) for each in known):
        numbers = [None if each is None else float(each) for each in cells]
        return Column(name=name, kind="number", cells=numbers)
    texts = [None if each is None else str(each) for each in cells]
    return Column(name=name, kind="label" if len(known) <= MOST_LABELS else "text", cells=texts)


def _cells(name: str, value: Any, is_a_score: bool) -> Iterator[tuple[str, Any]]:
    value = unpacked(value)
    if isinstance(value, dict) and is_a_score:
        for key, each in value.items():
            yield from _cells(f"{name}.{key}", each, is_a_score)
    elif isinstance(value, int | float) and abs(value) <= LARGEST_NUMBER:
        yield name, value
    elif isinstance(value, float):  # JSON has no NaN and no infinity
        yield name, value if math.isfinite(value) else None
    elif value is not None and not _has_fields(value):
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield name, both_ends(text, LONGEST_CELL)


def _has_fields(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_has_fields, value)))


def contexts_among(taken: Sequence[str]) -> list[str]:
    """Return the columns, among those `taken` for prompts, that may have been joined unasked."""
    return [name for name in taken[1:] if folded(name).rpartition(".")[2] in CONTEXT_COLUMNS]


def without_contexts(prompt: str, row: Row, names: Iterable[str]) -> str:
    """Replace each named column's text in the prompt by its name. `row` has the columns' values."""
    texts, prompt = {name: text_of_context(lookup(row, name)) for name in names}, f"{prompt}\n"
    # The longest first, since a shorter one may be a paragraph of it.
    for name in sorted(filter(texts.get, texts), key=lambda name: -len(texts[name])):
        for joined in ("{}\n\n", "\n\n{}\n"):
            prompt = prompt.replace(joined.format(texts[name]), joined.format(f"[{name}]"))
    return prompt[:-1]


class ShownPrompts:
    """A function from a prompt to the text that a page may show of it.

    Attributes:
        held: The shown columns that the prompts and responses come from.
        left_out: The columns that were joined to the prompts unasked, and are not shown.
    """

    def __init__(self, assignments: Table, config: Mapping[str, Any]) -> None:
        taken, responses = assignments.settings.get("columns", [[], []])
        named = set(map(folded, taken if config["prompts"]["template"] else named_columns(config)))
        unnamed = [name for name in contexts_among(taken) if folded(name) not in named]
        # Only a column that was joined unasked is also stored apart from the prompt.
        contexts = NamedColumns(unnamed, assignments)
        self.left_out, self._shown = contexts.names, dict[int, str]()
        self.held = list(dict.fromkeys(e for e in [*taken, *responses] if e not in self.left_out))
        if not self.left_out:
            return
        with pq.ParquetFile(assignments.file) as file:
            for batch in file.iter_batches(WIDE_ROWS, columns=["prompt", *contexts.stored]):
                for place, prompt in enumerate(batch["prompt"].to_pylist()):
                    if hash(prompt) not in self._shown:
                        row = contexts.values_in(*batch.slice(place, 1).to_pylist())
                        self._shown[hash(prompt)] = without_contexts(prompt, row, self.left_out)

    def __call__(self, prompt: str) -> str:
        return self._shown.get(hash(prompt), prompt)
