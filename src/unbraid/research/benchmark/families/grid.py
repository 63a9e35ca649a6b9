"""`grid:1,2>3,4`: walk right and down to a cell. The answer is the number of moves."""

from collections.abc import Callable

from unbraid.research.benchmark.family import Family, Size, write_trace


def right_first(right: int, down: int) -> str:
    return "R" * right + "D" * down


def down_first(right: int, down: int) -> str:
    return "D" * down + "R" * right


def alternating(right: int, down: int) -> str:
    turns = min(right, down)
    return "RD" * turns + right_first(right - turns, down - turns)


def _traced(plan: Callable[[int, int], str]) -> Callable[..., str]:
    def trace(x: int, y: int, goal_x: int, goal_y: int) -> str:
        cells = []
        for move in plan(goal_x - x, goal_y - y):
            x, y = (x + 1, y) if move == "R" else (x, y + 1)
            cells.append(f"{x},{y}")
        return write_trace(cells, len(cells))

    return trace


def _spans(size: Size) -> list[tuple[int, int]]:
    return [
        (start, start + moves)
        for moves in range(size["fewest_moves"], size["most_moves"] + 1)
        for start in range(size["largest"] + 1 - moves)
    ]


FAMILY = Family(
    name="grid",
    ranges=lambda size: [_spans(size)] * 2,
    write=lambda x, y: f"{x[0]},{y[0]}>{x[1]},{y[1]}",
    strategies={
        "right-first": _traced(right_first),
        "down-first": _traced(down_first),
        "alternating": _traced(alternating),
    },
)
