"""`add:47+38`: add two numbers of the same length."""

from unbraid.research.benchmark.family import Family, Size, write_trace


def _columns(first: int, second: int) -> list[tuple[int, int]]:
    """List the pairs of digits, from the units up."""
    places = [10**power for power in range(len(str(max(first, second))))]
    return [(first // place % 10, second // place % 10) for place in places]


def carry(first: int, second: int) -> str:
    carried, steps = 0, []
    for top, bottom in _columns(first, second):
        total = carried + top + bottom
        steps.append(f"{'1+' if carried else ''}{top}+{bottom}={total}")
        carried = total // 10
    return write_trace(steps, first + second)


def partials(first: int, second: int) -> str:
    parts = [
        (top * 10**power, bottom * 10**power)
        for power, (top, bottom) in enumerate(_columns(first, second))
    ][::-1]
    steps = [f"{top}+{bottom}={top + bottom}" for top, bottom in parts]
    steps.append("+".join(str(sum(part)) for part in parts) + f"={first + second}")
    return write_trace(steps, first + second)


def rounding(first: int, second: int) -> str:
    excess, total = -second % 10, first + second
    steps = [f"{first}+{second + excess}={total + excess}", f"{total + excess}-{excess}={total}"]
    return write_trace(steps, total)


def _ranges(size: Size) -> list[range]:
    """List the ranges of the first number, the second's tens, and its units, which are never 0."""
    least = 10 ** (size["digits"] - 1)
    return [range(least + 1, 10 * least), range(least // 10, least), range(1, 10)]


FAMILY = Family(
    name="add",
    ranges=_ranges,
    write=lambda first, tens, units: f"{first}+{10 * tens + units}",
    strategies={"carry": carry, "partials": partials, "rounding": rounding},
)
