"""A hash of the code that a stage runs, so that Snakemake reruns what an edit touches."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parent


def stage_fingerprint(stage: str) -> str:
    """Comments, docstrings and layout do not count."""
    digest = hashlib.sha256()
    for module in sorted(modules_used(f"unbraid.stages.{stage}")):
        digest.update(ast.unparse(_parse(module)).encode())
        # A template sits beside the module that fills it, under the same name.
        template = _source(module).with_suffix(".html")
        if template.exists():
            digest.update(template.read_bytes())
    return digest.hexdigest()[:16]


def modules_used(module: str) -> set[str]:
    """The module, and every module of this package that it imports, directly or not."""
    found, waiting = set(), [module]
    while waiting:
        name = waiting.pop()
        if name not in found and name.startswith("unbraid.") and _source(name).exists():
            found.add(name)
            waiting += _imports(_parse(name))
    return found


def _source(module: str) -> Path:
    return PACKAGE.joinpath(*module.split(".")[1:]).with_suffix(".py")


def _imports(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


class _KeepWhatRuns(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_If(self, node: ast.If) -> ast.AST | None:
        return None if ast.unparse(node.test) == "TYPE_CHECKING" else self.generic_visit(node)


@cache
def _parse(module: str) -> ast.AST:
    tree: ast.AST = _KeepWhatRuns().visit(ast.parse(_source(module).read_bytes()))
    return tree
