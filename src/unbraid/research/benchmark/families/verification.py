"""`verify:3x+6=21`: solve as `solve` does, then check the answer. The two are separate choices."""

from collections.abc import Callable
from dataclasses import replace

from unbraid.research.benchmark.families import equations
from unbraid.research.benchmark.family import AND, SEPARATOR, write_trace

Check = Callable[[int, int, int, int], list[str]]
CHECKS: dict[str, Check] = {
    "substitute": lambda a, b, c, x: [f"{a}*{x}={a * x}", f"{a * x}+{b}={c}"],
    "take-away": lambda a, b, c, x: [f"{c}-{a}*{x}={b}", f"{b}-{b}=0"],
}


def _checked(solve: Callable[..., str], check: Check) -> Callable[..., str]:
    def trace(a: int, b: int, c: int) -> str:
        *steps, _ = solve(a, b, c).split(SEPARATOR)
        x = (c - b) // a
        return write_trace([*steps, *check(a, b, c, x)], x)

    return trace


FAMILY = replace(
    equations.FAMILY,
    name="verify",
    strategies={
        f"{method}{AND}{way}": _checked(solve, check)
        for method, solve in equations.FAMILY.strategies.items()
        for way, check in CHECKS.items()
    },
    strategy_axes=("method", "check"),
)
