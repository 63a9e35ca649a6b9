"""MBPP for examples/mbpp.yaml: its prompts, a labeller and a verifier.

    python examples/mbpp.py mbpp.jsonl results/mbpp_prompts.jsonl

mbpp.jsonl is by Austin et al., under CC BY 4.0: github.com/google-research/google-research, mbpp/.
"""

import ast
import json
import math
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MOST_TASKS, LONGEST_TASK = 400, 100
CONSTRUCTS = {
    "loop": (ast.For, ast.While),
    "comprehension": (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
    "if": (ast.If,),
    "raise": (ast.Raise,),
}


def constructs(prompt: str, response: str) -> set[str]:
    """Of a function's body. Empty if it does not parse. It is never run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            function = ast.parse(f"def function():{response}").body[0]
    except (SyntaxError, ValueError):
        return set()
    nodes = list(ast.walk(function))
    found = {name for name, types in CONSTRUCTS.items() if any(isinstance(n, types) for n in nodes)}
    found |= {"iteration"} if found & {"loop", "comprehension"} else set()
    found |= {"docstring"} if ast.get_docstring(function) else set()
    return found or {"none"}


def passes(row: dict[str, Any], response: str) -> bool:
    """This runs the model's code."""
    try:
        exec("\n".join([row["head"] + response, *row["tests"]]), {"math": math, "re": re})
    except Exception:
        return False
    return True


def prompts(tasks: Path) -> Iterator[dict[str, Any]]:
    """The short tasks whose reference is one function. The prefill gives its first line."""
    for task in map(json.loads, tasks.read_text().splitlines()):
        function, *rest = ast.parse(task["code"]).body
        if isinstance(function, ast.FunctionDef) and not rest and len(task["text"]) < LONGEST_TASK:
            head = f"def {function.name}({ast.unparse(function.args)}):"
            asked = {"prompt": f"{task['text']} No comments.", "prefill": f"```python\n{head}"}
            yield asked | {"head": head, "tests": task["test_list"]}


if __name__ == "__main__":
    source, out = map(Path, sys.argv[1:])
    out.write_text("".join(f"{json.dumps(row)}\n" for row in list(prompts(source))[:MOST_TASKS]))
