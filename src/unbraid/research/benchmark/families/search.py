"""`find:7,38179052`: where is the 7? A strategy looks in three places, so each often fails."""

from collections.abc import Callable

from unbraid.research.benchmark.family import Family, Size, distinct_digits, write_trace

NOT_FOUND = 0
# The places that each strategy looks in, counted from 1. Together they cover all eight.
PLACES = {
    "from-left": (1, 2, 3),
    "from-right": (8, 7, 6),
    "middle-out": (4, 5, 3),
    "every-other": (2, 4, 6),
}
DIGITS = 8


def _traced(places: tuple[int, ...]) -> Callable[..., str]:
    def trace(target: int, *digits: int) -> str:
        steps = []
        for place in places:
            steps.append(f"{place}={digits[place - 1]}")
            if digits[place - 1] == target:
                return write_trace(steps, place)
        return write_trace(steps, NOT_FOUND)

    return trace


def _ranges(size: Size) -> list[range]:
    return [range(DIGITS), *(range(size["largest"] + 1 - taken) for taken in range(DIGITS))]


def _write(place: int, *picks: int) -> str:
    digits = distinct_digits(*picks)
    return f"{digits[place]},{digits}"


FAMILY = Family(
    name="find",
    ranges=_ranges,
    write=_write,
    strategies={name: _traced(places) for name, places in PLACES.items()},
    number_pattern=r"\d",
    weights=(7, 1, 1, 1),
    solution=lambda target, *digits: digits.index(target) + 1,
)
