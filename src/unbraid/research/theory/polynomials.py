"""Generators that are polynomials over a prime field, and every best factorization made of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, combinations_with_replacement, product

import numpy as np
from numpy.typing import NDArray

from unbraid.research.theory.toy import Array, Integers, Split, Toy

# An even mixture of some functions of the class, by their numbers.
Mixture = tuple[int, ...]
Choice = tuple[Mixture, ...]


@dataclass(frozen=True)
class Polynomials:
    """All polynomials up to `degree`, on the inputs 0, 1, ... Two agree at most `degree` times."""

    prime: int
    degree: int
    inputs: int

    @cached_property
    def coefficients(self) -> Integers:
        """The coefficients, with the constant first: [functions, degree + 1]."""
        return np.array(list(product(range(self.prime), repeat=self.degree + 1)))[:, ::-1]

    @cached_property
    def values(self) -> Integers:
        """The value of each polynomial on each input: [functions, inputs]."""
        powers = np.arange(self.inputs) ** np.arange(self.degree + 1)[:, None]
        return np.asarray(self.coefficients @ powers % self.prime)

    def number(self, *coefficients: int) -> int:
        """Give the index of the polynomial with these coefficients, the constant first."""
        return sum(factor * self.prime**power for power, factor in enumerate(coefficients))

    def toy(self, numbers: Sequence[int]) -> Toy:
        return Toy.even(self.values[list(numbers)], self.prime)

    def generator(self, choice: Choice) -> Array:
        one_hot = np.eye(self.prime)
        return np.stack([one_hot[self.values[list(mix)]].mean(0) for mix in choice], axis=1)

    def complexity(self, choice: Choice) -> int:
        """Sum the generators' degrees. A mixture counts as its member of the highest degree."""
        powers = (self.coefficients > 0) * np.arange(self.degree + 1)
        return sum(int(powers[list(mix)].max()) for mix in choice)

    def separation(self, choice: Choice) -> float:
        """Return the least total variation between two generators, averaged over the inputs."""
        pairs = combinations(self.generator(choice).swapaxes(0, 1), 2)
        return round(min((abs(a - b).sum(1).mean() / 2 for a, b in pairs), default=1.0), 9)

    def maximisers(self, p: Array, codes: int, largest_mixture: int = 1) -> Iterator[Choice]:
        """Yield every faithful choice of `codes` generators, all in use, that has I = H(Y|X).

        That needs, for each possible (x, y), a generator that is certain of y on x.
        """
        numbers = range(len(self.values))
        mixtures = [m for n in range(1, largest_mixture + 1) for m in combinations(numbers, n)]
        is_certain = (self.generator(tuple(mixtures)) == 1) & (p > 0)[:, None]
        # As bit sets, since there are many choices to try.
        covered = [_bits(flags) for flags in is_certain.swapaxes(0, 1)]
        usable, needed = [n for n, bits in enumerate(covered) if bits], _bits(p > 0)
        for chosen in combinations_with_replacement(usable, codes):
            together = 0
            for number in chosen:
                together |= covered[number]
            if together == needed:
                yield tuple(mixtures[number] for number in chosen)

    def split(self, p: Array, choice: Choice) -> Split:
        """Give a maximiser a router, in which generators with the same output share it evenly."""
        generator = self.generator(choice)
        is_certain = generator == 1
        shares = is_certain * (p / is_certain.sum(1).clip(min=1))[:, None]
        return Split(shares.sum(2), generator)

    def selected(self, choices: Sequence[Choice], *criteria: str) -> list[Choice]:
        """Return the best choices by `complexity` and `separation`, applied in the order given."""
        costs = {"complexity": self.complexity, "separation": lambda c: -self.separation(c)}
        scores = [[costs[name](choice) for name in criteria] for choice in choices]
        best = min(scores)
        return [choice for choice, score in zip(choices, scores, strict=True) if score == best]


def _bits(flags: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(flags.ravel()).tobytes())
