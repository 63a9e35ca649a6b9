"""A labeller and a verifier for the AQuA programs of Chen et al.

    unbraid discover programs.jsonl --out aqua --labeller examples/aqua.py:approach \\
        --verifier examples/aqua.py:answers --set verifier.seconds=2

The programs are at github.com/wenhuchen/Program-of-Thoughts. The verifier runs them.
"""

import math
import re
from typing import Any

import numpy as np
import sympy

NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?(?:\s*[/:]\s*\d+)?")


def approach(prompt: str, response: str) -> str:
    return "solver" if "solve_it(" in response else "direct"


def answers(row: dict[str, Any], response: str) -> tuple[bool, str | None]:
    """Whether `ans` is within 1% of the right option, if that is one number or ratio."""
    scope = {"math": math, "np": np, "sympy": sympy, "solve_it": _solve_it}
    scope |= {"Symbol": sympy.Symbol, "simplify": sympy.simplify}
    try:
        exec(response, scope)
        given = float(scope["ans"])
    except Exception:
        return False, None
    option = next(each for each in row["options"] if each.startswith(row["answer"]))
    if len(numbers := NUMBER.findall(option)) != 1:
        return False, f"{given:.3g}"
    above, *below = map(float, re.split("[/:]", numbers[0].replace(",", "")))
    return math.isclose(given * math.prod(below), above, rel_tol=0.01), f"{given:.3g}"


def _solve_it(equations: Any, unknowns: Any) -> dict[Any, Any]:
    return sympy.solve(equations, unknowns, dict=True)[0]


_solve_it(sympy.Symbol("x") ** 2 - 1.0, sympy.Symbol("x"))  # sympy imports its solvers on first use
