"""The facts that a syntax tree of Python shows. None depends on the names that the author chose."""

import ast
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

LOOPS = ["has a loop", "has a loop in a loop", "has a loop in a loop in a loop"]
RECURSION, COMPREHENSION = "calls itself", "has a comprehension"
WHILE, ITERATION = "has a while loop", "iterates, by a loop or a comprehension"
BITWISE = ast.BitAnd, ast.BitOr, ast.BitXor, ast.LShift, ast.RShift
MAPPINGS = {"dict", "set", "defaultdict", "Counter"}
UNDOING = {"pop", "remove", "discard"}


class Scope(NamedTuple):
    """What stands around a node."""

    functions: tuple[str, ...] = ()  # their names, from the outermost
    loops: int = 0  # within the innermost function


def facts_in(tree: ast.AST) -> Iterator[tuple[str, int]]:
    """Yields the tree's facts, each with the number of a line that shows it."""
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
    """How many numbers and strings must all be equal to something for the test to hold."""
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
    """The name of the function, unless it is another object's method."""
    match call.func:
        case ast.Name(name) | ast.Attribute(ast.Name("self" | "cls"), name):
            return name
    return None


def _variable(node: ast.expr) -> str | None:
    """The name in `table`, `table[i][j]` or `self.table[i]`."""
    while isinstance(node, ast.Subscript):
        node = node.value
    return getattr(node, "id", None) or getattr(node, "attr", None)
