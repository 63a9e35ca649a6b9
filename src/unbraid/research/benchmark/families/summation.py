"""`sum:3,5,2,7`: add a list of numbers."""

from unbraid.research.benchmark.family import Family, write_trace


def left_to_right(*numbers: int) -> str:
    total, steps = numbers[0], []
    for number in numbers[1:]:
        steps.append(f"{total}+{number}={total + number}")
        total += number
    return write_trace(steps, total)


def right_to_left(*numbers: int) -> str:
    total, steps = numbers[-1], []
    for number in reversed(numbers[:-1]):
        steps.append(f"{number}+{total}={number + total}")
        total += number
    return write_trace(steps, total)


def pairwise(*numbers: int) -> str:
    level, steps = list(numbers), []
    while len(level) > 1:
        pairs = [level[start : start + 2] for start in range(0, len(level), 2)]
        steps += [f"{pair[0]}+{pair[1]}={sum(pair)}" for pair in pairs if len(pair) == 2]
        level = [sum(pair) for pair in pairs]
    return write_trace(steps, level[0])


FAMILY = Family(
    name="sum",
    ranges=lambda size: [range(1, size["largest"] + 1)] * size["numbers"],
    write=lambda *numbers: ",".join(map(str, numbers)),
    strategies={
        "left-to-right": left_to_right,
        "right-to-left": right_to_left,
        "pairwise": pairwise,
    },
)
