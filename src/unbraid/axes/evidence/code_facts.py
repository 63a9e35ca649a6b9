"""Finds exact facts about the code in a response, such as that a function calls itself.

Python is read by Python's own parser. Code in other languages is read from its indentation, which
gives only the facts about loops and recursion. No fact depends on the names of variables.
Stored rules hold the facts' names, so a change to what a fact means needs a new name.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from unbraid.axes.evidence.base import Evidence, Feature, Located
from unbraid.axes.evidence.statements import Statements
from unbraid.axes.evidence.tokens import Tokens
from unbraid.storage.tables import Row

# A fenced block, or one between tags on lines of their own. The end may have been cut off.
BLOCK = re.compile(r"(?ms)```[^\n`]*\n(.*?)(?:```|\Z)|<\w+> *\n(.*?)(?:</\w+>|\Z)")
# A block that opens with a brace, or ends with `end`, is not Python's.
OTHER_LANGUAGE = re.compile(
    r"(?m)^[ \t]*(?:\S.*\).*\{|(?:for|while|loop)\b.*\{|\)? *\{|end)[ \t\r]*$"
)
# Prose is not parsed: only a response with a fence, a line of code, or a line that opens a block.
OPENS_CODE = r"```|^[ \t]*(?:async|def|class|for|while|if|try|raise|return)\b.*[:)\]]"
MOST_REPAIRS = 4  # times that code which does not parse is cut back to before the error

# An assignment or a call, a line that ends as in C, or an indented statement.
LINE_OF_CODE = (
    r"(?m)^[ \t]*[\w.\[\]]+(?: ?[-+:]?= ?|\()\S.*|^.*[;{}]$|^[ \t]+(?:return|if|for|while)\b"
)
LEAST_SHARE_OF_CODE, MOST_IN_PROSE = 0.01, 0.25  # of a table's lines

LOOPS = ["has a loop", "has a loop in a loop", "has a loop in a loop in a loop"]
RECURSION, COMPREHENSION = "calls itself", "has a comprehension"
WHILE, ITERATION = "has a while loop", "iterates, by a loop or a comprehension"
BITWISE = ast.BitAnd, ast.BitOr, ast.BitXor, ast.LShift, ast.RShift
MAPPINGS = {"dict", "set", "defaultdict", "Counter"}
UNDOING = {"pop", "remove", "discard"}


@dataclass(frozen=True)
class CodeFacts(Evidence):
    looks_for = "the structure of code"

    def suits(self, rows: pl.DataFrame) -> bool:
        return share_of_code(rows["response"]) >= LEAST_SHARE_OF_CODE

    def features(self, row: Row) -> list[Feature]:
        """Return the facts of a response's Python, each on the first line that shows it."""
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
    for name, number in dict.fromkeys(_facts_in_tree(_parsed(lines))):
        line, start = lines[place := min(max(number, 1), len(lines)) - 1], starts[place]
        yield Feature(name, start + len(line) - len(line.lstrip()), start + len(line.rstrip()))


def _parsed(lines: list[str]) -> ast.AST:
    """Parse the longest start of the code that is valid. Indented code is a function's body."""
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


def is_prose(responses: pl.Series) -> bool:
    return share_of_code(responses) < MOST_IN_PROSE


def share_of_code(responses: pl.Series) -> float:
    """Return the share of the responses' lines that look like code."""
    lines = responses.str.count_matches(r"(?m)^.*\S").sum()
    return float(responses.str.count_matches(LINE_OF_CODE).sum()) / max(1, float(lines))


class Scope(NamedTuple):
    """The functions and loops that enclose a node of the syntax tree."""

    functions: tuple[str, ...] = ()  # names, from the outermost
    loops: int = 0  # within the innermost function


def _facts_in_tree(tree: ast.AST) -> Iterator[tuple[str, int]]:
    """Yield the facts of a syntax tree, each with the number of a line that shows it."""
    waiting = [(tree, Scope())]
    while waiting:
        node, scope = waiting.pop()
        if isinstance(node, ast.stmt):
            yield from ((name, node.lineno) for name in _of_statement(node, scope))
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                scope = Scope((*scope.functions, node.name))
            elif isinstance(node, ast.For | ast.While):
                scope = scope._replace(loops=scope.loops + 1)
        elif isinstance(node, ast.expr) and (name := _of_expression(node, scope)):
            yield name, node.lineno
            yield from [(ITERATION, node.lineno)] * (name == COMPREHENSION)
        if not isinstance(node, ast.Name | ast.Constant):
            waiting += [(each, scope) for each in ast.iter_child_nodes(node)]


def _of_statement(node: ast.stmt, scope: Scope) -> Iterator[str]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            if ast.get_docstring(node):
                yield "has a docstring"
            if _recurses(node, (node.name,)):
                yield from _of_recursive_function(node)
        case ast.For() | ast.While():
            yield from (ITERATION, *LOOPS[: scope.loops + 1])
            if isinstance(node, ast.While):
                yield from _of_while_loop(node)
        case ast.Raise():
            yield "raises an error"
        case ast.Try(handlers=[_, *_]):
            yield "catches an error"
        case ast.If():
            yield "has an if statement"
            if _count_literals(node.test) > 1 and _gives_a_literal(node.body):
                yield "gives a fixed answer to particular inputs"
        case ast.AugAssign(op=operator) if isinstance(operator, BITWISE):
            yield "uses a bitwise operator"
        case ast.Assign([ast.Subscript() as target], value) | ast.AugAssign(
            ast.Subscript() as target, _, value
        ):
            entries = (e for e in ast.walk(value) if isinstance(e, ast.Subscript))
            if scope.loops and _variable(target) in map(_variable, entries):
                yield "fills a table from its own entries"


def _of_expression(node: ast.expr, scope: Scope) -> str | None:
    match node:
        case ast.Call() if _called(node) in scope.functions:
            return RECURSION
        case ast.Call(ast.Name("sorted") | ast.Attribute(attr="sort")):
            return "sorts"
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)) if name in MAPPINGS:
            return "makes a dictionary or a set"
        case ast.Dict() | ast.Set():
            return "makes a dictionary or a set"
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            return COMPREHENSION
        case ast.BinOp(op=operator) if isinstance(operator, BITWISE):
            return "uses a bitwise operator"
    return None


def _of_recursive_function(function: ast.FunctionDef | ast.AsyncFunctionDef) -> Iterator[str]:
    nodes = list(ast.walk(function))
    stored = {
        _variable(e) for e in nodes if isinstance(e, ast.Subscript) and type(e.ctx) is ast.Store
    }
    returned = (e.value for e in nodes if isinstance(e, ast.Return))
    is_decorated = any("cache" in ast.unparse(each) for each in function.decorator_list)
    if is_decorated or stored & {_variable(e) for e in returned if isinstance(e, ast.Subscript)}:
        yield f"{RECURSION} and stores the results"
    blocks = (e.body for e in nodes if isinstance(e, ast.FunctionDef | ast.For | ast.If))
    for before, after in (pair for block in blocks for pair in pairwise(block)):
        match after:
            case ast.Expr(ast.Call(ast.Attribute(attr=method))) if method in UNDOING:
                if _recurses(before, (function.name,)):
                    yield f"{RECURSION} and then undoes a step"


def _of_while_loop(loop: ast.While) -> Iterator[str]:
    yield WHILE
    tested = {e.id for e in ast.walk(loop.test) if isinstance(e, ast.Name)}
    moves = {
        type(e.op)
        for e in ast.walk(loop)
        if isinstance(e, ast.AugAssign) and _variable(e.target) in tested
    }
    if moves >= {ast.Add, ast.Sub}:
        yield "moves two indices towards each other"
    for statement in loop.body:
        match statement:
            case ast.Assign(value=value) if len(tested & _names(value)) > 1 and _halves(value):
                yield "halves a range in a loop"


def _halves(value: ast.expr) -> bool:
    return any(each in ast.unparse(value) for each in ("// 2", ">> 1"))


def _count_literals(test: ast.expr) -> int:
    """Count the numbers and strings that must all be equal to something for the test to hold."""
    match test:
        case ast.BoolOp(ast.And(), parts):
            return sum(map(_count_literals, parts))
        case ast.Compare(_, [ast.Eq()], [value]) if _is_literal(value):
            return sum(isinstance(e, ast.Constant) for e in ast.walk(value))
    return 0


def _gives_a_literal(block: list[ast.stmt]) -> bool:
    match block[0]:
        case ast.Return(ast.expr() as value) | ast.Expr(ast.Call(args=[value, *_])):
            return _is_literal(value)
    return False


def _is_literal(value: ast.expr) -> bool:
    return not _names(value)


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _recurses(node: ast.AST, functions: tuple[str, ...]) -> bool:
    return any(isinstance(e, ast.Call) and _called(e) in functions for e in ast.walk(node))


def _called(call: ast.Call) -> str | None:
    """Return the name of the called function, or None if it is another object's method."""
    match call.func:
        case ast.Name(name) | ast.Attribute(ast.Name("self" | "cls"), name):
            return name
    return None


def _variable(node: ast.expr) -> str | None:
    """Return the name in `table`, `table[i][j]` or `self.table[i]`."""
    while isinstance(node, ast.Subscript):
        node = node.value
    return getattr(node, "id", None) or getattr(node, "attr", None)
