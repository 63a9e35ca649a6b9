"""Three task families that played no part in the design, for a run with the default settings.

    python experiments/new_families.py FOLDER PROMPTS_PER_FAMILY
    unbraid run --model FOLDER/base --prompts FOLDER/prompts.jsonl --out FOLDER/run \
        --labeller experiments/new_families.py:label

In each family, three strategies differ in the order or the kind of their steps.
"""

import json
import sys
from pathlib import Path

from unbraid.research.benchmark import traces
from unbraid.research.benchmark.family import Family, write_trace


def running_max(*numbers: int) -> str:
    steps, best = [], numbers[0]
    for number in numbers[1:]:
        steps.append(f"{best},{number}={(best := max(best, number))}")
    return write_trace(steps, best)


def tournament(a: int, b: int, c: int, d: int) -> str:
    left, right = max(a, b), max(c, d)
    steps = [f"{a},{b}={left}", f"{c},{d}={right}", f"{left},{right}={max(left, right)}"]
    return write_trace(steps, max(left, right))


def two_products(first: int, second: int, factor: int, sign: int = 1) -> str:
    x, y = first * factor, second * factor
    last = f"{x}{'+' if sign > 0 else '-'}{y}={x + sign * y}"
    return write_trace([f"{first}*{factor}={x}", f"{second}*{factor}={y}", last], x + sign * y)


def added_first(a: int, b: int, c: int) -> str:
    return write_trace([f"{a}+{b}={a + b}", f"{a + b}-{c}={a + b - c}"], a + b - c)


def subtracted_first(a: int, b: int, c: int) -> str:
    return write_trace([f"{a}-{c}={a - c}", f"{a - c}+{b}={a + b - c}"], a + b - c)


def listed(*numbers: int) -> str:
    return ",".join(map(str, numbers))


FAMILIES = [
    Family(
        name="max",
        ranges=lambda _: [range(10)] * 4,
        write=listed,
        strategies={
            "from the left": running_max,
            "from the right": lambda *numbers: running_max(*numbers[::-1]),
            "tournament": tournament,
        },
    ),
    Family(
        name="times",
        ranges=lambda _: [[n for n in range(11, 60) if n % 10], range(2, 7)],
        write=listed,
        strategies={
            "tens first": lambda n, k: two_products(n - n % 10, n % 10, k),
            "units first": lambda n, k: two_products(n % 10, n - n % 10, k),
            "round up": lambda n, k: two_products(n + -n % 10, -n % 10, k, -1),
        },
    ),
    Family(
        name="net",
        ranges=lambda _: [range(5, 15), range(5, 15), range(1, 5)],
        write=listed,
        strategies={
            "add first": added_first,
            "subtract from the first": subtracted_first,
            "subtract from the second": lambda a, b, c: subtracted_first(b, a, c),
        },
    ),
]
traces.FAMILIES |= {family.name: family for family in FAMILIES}


def label(prompt: str, response: str) -> list[str]:
    return traces.label(prompt, response)


def main(out: Path, prompts: int) -> None:
    from unbraid.pipeline.stages import fit_base
    from unbraid.settings.declaring import defaults_of
    from unbraid.settings.schema import Config

    defaults, sizes = defaults_of(Config), {family.name: {} for family in FAMILIES}
    (out / "scratch").mkdir(parents=True)
    how = {"sizes": sizes, "strategy_weights": {}, "separators": [";"], "seed": 0}
    fit_base.run(
        out / "base", out / "scratch", base=defaults["base"], compute=defaults["compute"], **how
    )
    rows = [
        {"prompt": prompt, "group": name}
        for name in sizes
        for prompt in traces.draw_prompts(name, {}, prompts, 0)
    ]
    (out / "prompts.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
