"""Exact facts about the code in a response, such as that a function calls itself.

Python is read by Python's own parser. Code in other languages is read from its indentation, which
gives only the facts about loops and recursion. Stored rules hold these names, so a change to what
a fact means needs a new name.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import polars as pl

from unbraid.axes.evidence.base import Evidence, Feature, Located
from unbraid.axes.evidence.code import LEAST_SHARE_OF_CODE, LINE_OF_CODE, share_of_code
from unbraid.axes.evidence.python_facts import (
    COMPREHENSION,
    ITERATION,
    LOOPS,
    RECURSION,
    WHILE,
    facts_in,
)
from unbraid.axes.evidence.statements import Statements
from unbraid.axes.evidence.tokens import Tokens
from unbraid.storage.tables import Row

# A fenced block, or one between tags on lines of their own. Either may have been cut off.
BLOCK = re.compile(r"(?ms)```[^\n`]*\n(.*?)(?:```|\Z)|<\w+> *\n(.*?)(?:</\w+>|\Z)")
# A block that opens with a brace, or ends with `end`, is not Python's.
OTHER_LANGUAGE = re.compile(
    r"(?m)^[ \t]*(?:\S.*\).*\{|(?:for|while|loop)\b.*\{|\)? *\{|end)[ \t\r]*$"
)
# Prose is not parsed: only a response with a fence, a line of code, or a line that opens a block.
OPENS_CODE = r"```|^[ \t]*(?:async|def|class|for|while|if|try|raise|return)\b.*[:)\]]"
MOST_REPAIRS = 4  # times that code which does not parse is cut back to before the error


@dataclass(frozen=True)
class CodeFacts(Evidence):
    looks_for = "the structure of code"

    def suits(self, rows: pl.DataFrame) -> bool:
        return share_of_code(rows["response"]) >= LEAST_SHARE_OF_CODE

    def features(self, row: Row) -> list[Feature]:
        """The facts of a response's Python. Each is marked on the first line of what shows it."""
        text, found = row["response"], []
        blocks = [each.span(each.lastindex or 0) for each in BLOCK.finditer(text)]
        for start, end in blocks or [(0, len(text))]:
            found += [Feature(name, start + a, start + b) for name, a, b in _facts(text[start:end])]
        return found

    def implies(self, name: str, other: str) -> bool:
        is_a_loop = name in (*LOOPS, WHILE)
        is_iteration = other == ITERATION and (is_a_loop or name == COMPREHENSION)
        return name.startswith(other) or is_iteration or (other == LOOPS[0] and is_a_loop)

    def located(self, rows: pl.DataFrame) -> Located:
        has_code = rows["response"].str.contains(f"{LINE_OF_CODE}|{OPENS_CODE}").fill_null(False)
        python = super().located(rows.select("response").filter(has_code))
        python = python._replace(row=np.flatnonzero(has_code)[python.row])
        is_other = rows["response"].str.contains(OTHER_LANGUAGE.pattern).to_numpy().copy()
        is_other[python.row] = False
        if not is_other.any():
            return python
        other = _by_indentation(rows["response"].filter(is_other))
        return python.joined(other._replace(row=np.flatnonzero(is_other)[other.row]))


def _facts(code: str) -> Iterator[Feature]:
    lines = code.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    for name, number in dict.fromkeys(facts_in(_parsed(lines))):
        line, start = lines[place := min(max(number, 1), len(lines)) - 1], starts[place]
        yield Feature(name, start + len(line) - len(line.lstrip()), start + len(line.rstrip()))


def _parsed(lines: list[str]) -> ast.AST:
    """The longest start of the code that parses. Indented code is taken for a function's body."""
    is_a_body = next((each for each in lines if each.strip()), "")[:1].isspace()
    for _ in range(MOST_REPAIRS):
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse("def _():\n" * is_a_body + "\n".join(lines))
            return ast.increment_lineno(tree, -1) if is_a_body else tree
        except SyntaxError as error:
            lines = lines[: max(0, min((error.lineno or 1) - is_a_body, len(lines)) - 1)]
        except (ValueError, RecursionError, MemoryError):
            break
    return ast.Module([], [])


def _by_indentation(texts: pl.Series) -> Located:
    tokens = Tokens.of(texts)
    code = Statements(tokens)
    is_a_loop = tokens.is_one_of("for", "foreach", "while", "loop")[code.heads] & code.opens_a_block
    is_nested = is_a_loop & code.within(np.flatnonzero(is_a_loop))
    is_innermost = is_a_loop & code.within(np.flatnonzero(is_nested))
    found = [*(code.heads[e] for e in (is_a_loop, is_nested, is_innermost)), code.recursion()[0]]
    found.append(found[0])
    at, name = np.concatenate(found), np.repeat(np.arange(len(found)), list(map(len, found)))
    end = tokens.end[at]
    names = pl.Series([*LOOPS, RECURSION, ITERATION])
    return Located(names, name, tokens.row[at], end - tokens["length"][at], end)
