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
from typing import Any, NamedTuple

from unbraid.axes.defined import COLUMN
from unbraid.errors import UserError
from unbraid.reading.columns import dotted_names, folded, lookup, unpacked
from unbraid.reading.fields import CONTEXT_COLUMNS, text_of_context
from unbraid.report.excerpts import both_ends
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row

LONGEST_CELL = 200  # characters
# JavaScript rounds whole numbers beyond this.
LARGEST_NUMBER = 2**53
# A number as a CSV file writes it. Digits with a leading zero are an identifier.
A_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
ALWAYS_HELD = ("prompt", "response", "group")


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


class NamedColumns(NamedTuple):
    """A reader of some named columns, or their fields, among a row's other columns."""

    names: Sequence[str]
    scores: Collection[str] = ()  # each may stand for an object, every field of which is a score

    def without(self, known: Iterable[str]) -> "NamedColumns":
        """Return a reader that leaves out the `known` columns."""
        taken = set(map(folded, known))
        left = (e for e in self.names if not {folded(part) for part in e.split(",")} <= taken)
        return self._replace(names=[each for each in left if folded(each) not in taken])

    def cells_in(self, row: Row) -> Row:
        """Return the row's values as a page holds them. Objects are left out, except scores."""
        cells: Row = {}
        for given in self.names:
            # `--by` and `--scores` also take several names with commas between them.
            is_one = "," not in given or lookup(row, given) is not None
            for name in [given] if is_one else map(str.strip, given.split(",")):
                cells |= dict(_cells(name, lookup(row, name), given in self.scores))
        return cells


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


def hidden_contexts(responses: Table, config: Mapping[str, Any]) -> list[str]:
    """Return the columns that may have been joined to the prompts, though nobody named them."""
    taken = responses.settings.get("columns", [[]])[0]
    named = set(map(folded, taken if config["prompts"]["template"] else named_columns(config)))
    contexts = (e for e in taken[1:] if folded(e).rpartition(".")[2] in CONTEXT_COLUMNS)
    return [name for name in contexts if folded(name) not in named]


def held_columns(responses: Table, hidden: Collection[str]) -> list[str]:
    """Return the columns that the shown prompts and responses come from."""
    for_prompts, for_responses = responses.settings.get("columns", [[], []])
    return [name for name in [*for_prompts, *for_responses] if name not in hidden]


def without_contexts(prompt: str, row: Row, names: Iterable[str]) -> str:
    """Replace each named column's text in the prompt by its name. `row` has the columns' values."""
    texts, prompt = {name: text_of_context(lookup(row, name)) for name in names}, f"{prompt}\n"
    # The longest first, since a shorter one may be a paragraph of it.
    for name in sorted(filter(texts.get, texts), key=lambda name: -len(texts[name])):
        for joined in ("{}\n\n", "\n\n{}\n"):
            prompt = prompt.replace(joined.format(texts[name]), joined.format(f"[{name}]"))
    return prompt[:-1]
