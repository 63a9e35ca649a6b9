"""`sort:41302`: sort distinct digits, writing the list after each step that changed it."""

from collections.abc import Callable, Iterator

from unbraid.research.benchmark.family import Family, distinct_digits, write_trace

# Sorts its list in place, and pauses after every step.
Algorithm = Callable[[list[int]], Iterator[None]]


def bubble(digits: list[int]) -> Iterator[None]:
    for _ in digits:
        for i in range(len(digits) - 1):
            digits[i : i + 2] = sorted(digits[i : i + 2])
        yield


def selection(digits: list[int]) -> Iterator[None]:
    for i in range(len(digits)):
        least = digits.index(min(digits[i:]))
        digits[i], digits[least] = digits[least], digits[i]
        yield


def insertion(digits: list[int]) -> Iterator[None]:
    for end in range(2, len(digits) + 1):
        digits[:end] = sorted(digits[:end])
        yield


def merge(digits: list[int]) -> Iterator[None]:
    run = 1
    while run < len(digits):
        run *= 2
        for start in range(0, len(digits), run):
            digits[start : start + run] = sorted(digits[start : start + run])
        yield


def heap(digits: list[int]) -> Iterator[None]:
    for root in reversed(range(len(digits) // 2)):
        _sift_down(digits, root, len(digits))
    yield
    for end in reversed(range(1, len(digits))):
        digits[0], digits[end] = digits[end], digits[0]
        _sift_down(digits, 0, end)
        yield


def _sift_down(digits: list[int], root: int, end: int) -> None:
    family = [i for i in (root, 2 * root + 1, 2 * root + 2) if i < end]
    largest = max(family, key=digits.__getitem__)
    if largest != root:
        digits[root], digits[largest] = digits[largest], digits[root]
        _sift_down(digits, largest, end)


def _traced(algorithm: Algorithm) -> Callable[..., str]:
    def trace(*start: int) -> str:
        digits = list(start)
        states = ["".join(map(str, digits))]
        for _ in algorithm(digits):
            state = "".join(map(str, digits))
            if state != states[-1]:
                states.append(state)
        return write_trace(states[1:], states[-1])

    return trace


FAMILY = Family(
    name="sort",
    ranges=lambda size: [range(10 - used) for used in range(size["digits"])],
    write=distinct_digits,
    strategies={
        algorithm.__name__: _traced(algorithm)
        for algorithm in (bubble, selection, insertion, merge, heap)
    },
    number_pattern=r"\d",
)
