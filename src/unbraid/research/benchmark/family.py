"""What a task family is: a space of prompts, and one exact trace for each strategy."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Size = Mapping[str, int]
SEPARATOR = ";"
AND = "+"  # in the name of a strategy, between its value on each axis


@dataclass(frozen=True)
class Family:
    name: str
    # Independent choices; each combination of them is one distinct prompt.
    ranges: Callable[[Size], Sequence[Sequence[Any]]]
    # Writes a combination as the text after "name:".
    write: Callable[..., str]
    # A strategy is a function from the numbers in a prompt, in order, to its trace.
    strategies: Mapping[str, Callable[..., str]]
    number_pattern: str = r"\d+"
    strategy_axes: tuple[str, ...] = ("strategy",)
    weights: tuple[float, ...] | None = None  # the strategies' weights; None if even
    solution: Callable[..., int] | None = None  # needed if a strategy can end in a wrong answer

    def count(self, size: Size) -> int:
        return math.prod(len(options) for options in self.ranges(size))

    def prompts(self, size: Size, indices: Iterable[int]) -> list[str]:
        """Write the prompts with these indices, which must be below `count(size)`."""
        ranges = self.ranges(size)
        prompts = []
        for index in indices:
            choices = []
            for options in ranges:
                index, position = divmod(index, len(options))
                choices.append(options[position])
            prompts.append(f"{self.name}:{self.write(*choices)}")
        return prompts

    def trace(self, prompt: str, strategy: str) -> str:
        numbers = map(int, re.findall(self.number_pattern, prompt))
        return self.strategies[strategy](*numbers)

    def answer(self, prompt: str) -> str:
        if self.solution:
            return str(self.solution(*map(int, re.findall(self.number_pattern, prompt))))
        return self.trace(prompt, next(iter(self.strategies))).rpartition(":")[2]


def write_trace(steps: Iterable[str], answer: int | str) -> str:
    """Join the steps and the answer into a response."""
    return SEPARATOR.join([*steps, f"ans:{answer}"])


def distinct_digits(*picks: int) -> str:
    """Write distinct digits. A pick is an index into the digits that are still unused."""
    unused = list("0123456789")
    return "".join(unused.pop(pick) for pick in picks)
