"""`solve:3x+6=21`: solve ax+b=c, where a divides b and c."""

from unbraid.research.benchmark.family import Family, Size, write_trace


def subtract_then_divide(a: int, b: int, c: int) -> str:
    return write_trace([f"{a}x={c}-{b}", f"{a}x={c - b}", f"x={c - b}/{a}"], (c - b) // a)


def divide_then_subtract(a: int, b: int, c: int) -> str:
    steps = [f"x+{b}/{a}={c}/{a}", f"x+{b // a}={c // a}", f"x={c // a}-{b // a}"]
    return write_trace(steps, (c - b) // a)


def inverse_ops(a: int, b: int, c: int) -> str:
    return write_trace([f"x=({c}-{b})/{a}", f"x={c - b}/{a}"], (c - b) // a)


def _ranges(size: Size) -> list[range]:
    stop = size["largest"] + 1
    return [range(2, stop), range(1, stop), range(1, stop)]


FAMILY = Family(
    name="solve",
    ranges=_ranges,
    write=lambda a, multiple, x: f"{a}x+{a * multiple}={a * (x + multiple)}",
    strategies={
        "subtract-then-divide": subtract_then_divide,
        "divide-then-subtract": divide_then_subtract,
        "inverse-ops": inverse_ops,
    },
)
