"""Check the statements of docs/paper.md, by enumeration or on seeded random cases.

A check yields whether its statement held, for each case that it tried.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from itertools import combinations, product

import numpy as np

from unbraid.research.theory.polynomials import Choice, Polynomials
from unbraid.research.theory.toy import EXACT, Split, Toy

Outcomes = Iterator[bool]
CLAIMS: dict[str, Callable[[], Outcomes]] = {}
LINES = Polynomials(prime=5, degree=1, inputs=5)
# x and x + 1 never meet; x and 2x do, at 0.
PARALLEL = LINES.number(0, 1), LINES.number(1, 1)
CROSSING = LINES.number(0, 1), LINES.number(0, 2)


def claim(text: str) -> Callable[[Callable[[], Outcomes]], Callable[[], Outcomes]]:
    return lambda check: CLAIMS.setdefault(text, check)


def random_toy(rng: np.random.Generator) -> Toy:
    strategies, inputs, outputs = rng.integers(2, 5, size=3)
    weights, mass = rng.dirichlet([1] * strategies, inputs), rng.dirichlet([1] * inputs)
    return Toy(rng.integers(outputs, size=(strategies, inputs)), weights, mass, int(outputs))


def random_factorization(toy: Toy, codes: int, rng: np.random.Generator) -> Split:
    """Draw a faithful factorization. Any such factorization is p times some posterior."""
    posterior = rng.dirichlet([0.5] * codes, toy.p().shape).swapaxes(1, 2)
    joint = toy.p()[:, None] * posterior
    return Split(joint.sum(2), joint / joint.sum(2, keepdims=True))


def _random_cases() -> Iterator[tuple[Toy, Split, np.random.Generator]]:
    rng = np.random.default_rng(0)
    for _ in range(200):
        toy = random_toy(rng)
        yield toy, random_factorization(toy, int(rng.integers(2, 5)), rng), rng


def _at_its_posterior(toy: Toy, split: Split, beta: float) -> float:
    return toy.objective(split, split.posterior(), beta)


def _near(a: float, b: float) -> bool:
    return abs(a - b) < EXACT


@claim("1. Ignoring z is faithful, and at beta = 1 every faithful factorization scores H(Y|X)")
def _existence() -> Outcomes:
    for toy, split, _ in _random_cases():
        splits = split, toy.truth(), toy.ignoring_z(3)
        yield all(
            toy.is_factored_by(s) and _near(_at_its_posterior(toy, s, 1), toy.entropy())
            for s in splits
        )


@claim("2. For a faithful factorization with its posterior, J = H(Y|X) - (1 - beta) I(Z;Y|X)")
def _the_trade() -> Outcomes:
    for toy, split, rng in _random_cases():
        beta = rng.uniform(0, 3)
        splits = split, toy.truth(), toy.ignoring_z(2)
        expected = (toy.entropy() - (1 - beta) * toy.information(s) for s in splits)
        yield all(map(_near, (_at_its_posterior(toy, s, beta) for s in splits), expected))


@claim("2. Anything unfaithful, or with another posterior, is above min(beta, 1) H(Y|X)")
def _the_bound() -> Outcomes:
    for toy, split, rng in _random_cases():
        beta, (inputs, codes, outputs) = rng.uniform(0.01, 3), split.generator.shape
        unfaithful = Split(split.router, rng.dirichlet([1] * outputs, (inputs, codes)))
        other = rng.dirichlet([1] * codes, (inputs, outputs)).swapaxes(1, 2)
        scores = _at_its_posterior(toy, unfaithful, beta), toy.objective(split, other, beta)
        yield min(scores) > min(beta, 1) * toy.entropy() + EXACT


@claim("2. With fewer codes than outputs, the bound is out of reach")
def _too_few_codes() -> Outcomes:
    toy, beta = Toy.even(np.arange(3)[:, None], 3), 0.5
    # Two codes for three outputs. The best faithful one leaves two outputs to one code.
    faithful = Split(np.array([[1, 2]]) / 3, np.array([[[1, 0, 0], [0, 0.5, 0.5]]]))
    rng = np.random.default_rng(0)
    others = (toy.information(random_factorization(toy, 2, rng)) for _ in range(500))
    yield max(others) <= toy.information(faithful)
    yield _at_its_posterior(toy, faithful, beta) > beta * toy.entropy() + 0.1


@claim("3. The maximisers are the relabellings of the truth: all weak, and only K! of them strong")
def _weak_recovery() -> Outcomes:
    for strategies, inputs in [(2, 2), (2, 4), (3, 2)]:
        functions = (np.arange(strategies)[:, None] + np.arange(inputs)) % 3
        toy, strong, found = Toy.even(functions, 3), 0, 0
        for outputs in product(range(3), repeat=strategies * inputs):
            generator = np.eye(3)[np.reshape(outputs, (inputs, strategies))]
            if ((generator.sum(1) > 0) == (toy.p() > 0)).all():
                split, found = Split(toy.weights, generator), found + 1
                strong += toy.is_strongly_recovered(generator)
                is_best = _near(toy.information(split), toy.entropy())
                yield is_best and toy.is_weakly_recovered(generator)
        orders = math.factorial(strategies)
        yield (found, strong) == (orders**inputs, orders)


@claim("3. Relabelling input by input changes neither J nor I(Z;Y|X)")
def _invariance() -> Outcomes:
    for toy, split, rng in _random_cases():
        other = split.relabelled(rng.random(split.router.shape).argsort(1))
        same_j = _near(*(_at_its_posterior(toy, s, 0.3) for s in (split, other)))
        yield same_j and _near(toy.information(split), toy.information(other))


@claim("4. With more than K d inputs, the only maximiser is the truth")
def _strong_recovery() -> Outcomes:
    cases = [(Polynomials(3, 1, 3), 2, 2), (LINES, 3, 1), (Polynomials(5, 2, 5), 2, 1)]
    rng = np.random.default_rng(0)
    for family, strategies, largest_mixture in cases:
        every = list(combinations(range(len(family.values)), strategies))
        for index in rng.permutation(len(every))[:60]:
            toy = family.toy(every[index])
            found = list(family.maximisers(toy.p(), strategies, largest_mixture))
            split = family.split(toy.p(), found[0])
            is_best = toy.is_factored_by(split) and _near(toy.information(split), toy.entropy())
            yield is_best and found == [_pure(*every[index])]


@claim("4. With exactly K d inputs it need not be")
def _tightness() -> Outcomes:
    family = Polynomials(prime=5, degree=1, inputs=2)
    toy = family.toy(PARALLEL)
    strong = [toy.is_strongly_recovered(family.generator(c)) for c in family.maximisers(toy.p(), 2)]
    yield sorted(strong) == [False, True]


@claim("4. The router is free exactly where two functions collide")
def _routers() -> Outcomes:
    for numbers in combinations(range(len(LINES.values)), 2):
        toy = LINES.toy(numbers)
        for x in range(LINES.inputs):
            router = toy.weights.copy()
            router[x] = 0.9, 0.1
            collide = toy.functions[0, x] == toy.functions[1, x]
            yield toy.is_factored_by(Split(router, toy.truth().generator)) == collide


def samples_needed(strategies: int, degree: int, least_share: float, risk: float) -> int:
    """Compute the sample bound. `least_share` is the least pi times the least input probability."""
    return math.ceil(math.log(strategies * (strategies * degree + 1) / risk) / least_share)


@claim("4. That many samples give strong recovery at least as often as the bound says")
def _sample_bound() -> Outcomes:
    rng, trials = np.random.default_rng(0), 100
    for numbers, risk in product([PARALLEL, CROSSING], [0.5, 0.1]):
        toy = LINES.toy(numbers)
        count = samples_needed(2, 1, toy.weights.min() * toy.inputs.min(), risk)
        seen = rng.multinomial(count, (toy.inputs[:, None] * toy.p()).ravel(), trials)
        found = (list(LINES.maximisers(counts.reshape(toy.p().shape), 2)) for counts in seen)
        yield sum(choices != [_pure(*numbers)] for choices in found) <= risk * trials


def _pure(*numbers: int) -> Choice:
    return tuple((number,) for number in sorted(numbers))


@cache
def _informative(numbers: tuple[int, ...]) -> list[Choice]:
    """List the maximisers with up to three codes, for the toy made of these lines."""
    p = LINES.toy(numbers).p()
    return [choice for codes in (1, 2, 3) for choice in LINES.maximisers(p, codes)]


@claim("5. With more than M d inputs the truth is selected, and alone if no functions collide")
def _selection() -> Outcomes:
    for numbers in combinations(range(len(LINES.values)), 2):
        chosen = LINES.selected(_informative(numbers), "complexity", "separation")
        collide = np.equal(*LINES.values[list(numbers)]).any()
        yield _pure(*numbers) in chosen and (collide or len(chosen) == 1)


@claim("5. Where they collide, a spare constant can tie with the truth")
def _the_tie() -> Outcomes:
    chosen = LINES.selected(_informative(CROSSING), "complexity", "separation")
    yield _pure(*CROSSING, LINES.number(3)) in chosen


@claim("5. With a code for each output, constants beat the truth")
def _too_many_codes() -> Outcomes:
    toy, constants = LINES.toy(PARALLEL), _pure(*range(LINES.prime))
    split = LINES.split(toy.p(), constants)
    is_best = toy.is_factored_by(split) and _near(toy.information(split), toy.entropy())
    yield is_best and LINES.selected([_pure(*PARALLEL), constants], "complexity") == [constants]


@claim("5. Each term is needed")
def _each_term() -> Outcomes:
    blend, toy = (PARALLEL,), LINES.toy(PARALLEL)
    yield toy.is_factored_by(Split(np.ones((LINES.inputs, 1)), LINES.generator(blend)))
    yield LINES.selected([_pure(*PARALLEL), blend], "complexity", "separation") == [blend]
    third_line, crossing = _pure(*CROSSING, LINES.number(0, 3)), _informative(CROSSING)
    yield third_line in LINES.selected(crossing, "separation")
    yield third_line not in LINES.selected(crossing, "complexity", "separation")
    yield _pure(*PARALLEL, 0) in LINES.selected(_informative(PARALLEL), "complexity")


@claim("5. Counting coefficients, not degrees, selects the truth alone without separation")
def _coefficients() -> Outcomes:
    for numbers in combinations(range(len(LINES.values)), 2):
        costs = {c: LINES.complexity(c) + len(c) for c in _informative(numbers)}
        least = min(costs.values())
        yield [choice for choice, cost in costs.items() if cost == least] == [_pure(*numbers)]
