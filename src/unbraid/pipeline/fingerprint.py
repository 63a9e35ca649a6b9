"""A hash of the code that a stage runs, so that an edit reruns the stages that it touches."""

import ast
import hashlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# Files that a module uses without importing them.
COMPANIONS = {
    "unbraid.report.templating": "report/templates/**/*.*",
    "unbraid.model.engines.with_vllm": "model/engines/vllm_worker.py",
}
# Every stage imports these, but no result depends on their code: a changed default reaches a stage
# as a changed setting.
UNWATCHED = {"unbraid.settings.schema", "unbraid.storage.migration"}


@cache
def stage_fingerprint(stage: str) -> str:
    """Hash a stage and every module that it uses. Comments, docstrings and layout do not count."""
    digest = hashlib.sha256()
    for module in sorted(modules_used(f"unbraid.pipeline.stages.{stage}")):
        digest.update(_code(module))
        for file in sorted(PACKAGE.glob(COMPANIONS[module])) if module in COMPANIONS else []:
            digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def modules_used(module: str) -> set[str]:
    """Return the module, and every module of this package that it imports, directly or not."""
    found, waiting = set[str](), [module]
    while waiting:
        name = waiting.pop()
        if (
            name not in found | UNWATCHED
            and re.fullmatch(r"unbraid(\.\w+)+", name)
            and _source(name).exists()
        ):
            found.add(name)
            waiting += _imported_by(name)
    return found


def _source(module: str) -> Path:
    return PACKAGE.joinpath(*module.split(".")[1:]).with_suffix(".py")


@cache
def _code(module: str) -> bytes:
    return ast.unparse(_parse(module)).encode()


@cache
def _imported_by(module: str) -> list[str]:
    return list(_imports(_parse(module)))


def _imports(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value.partition(":")[0]  # a registry's "module:Class"


class _KeepWhatRuns(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_If(self, node: ast.If) -> ast.AST | None:
        return None if ast.unparse(node.test) == "TYPE_CHECKING" else self.generic_visit(node)


@cache
def _parse(module: str) -> ast.AST:
    tree: ast.AST = _KeepWhatRuns().visit(ast.parse(_source(module).read_bytes()))
    return tree
