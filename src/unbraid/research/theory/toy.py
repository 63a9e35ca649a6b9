"""p(y|x) = sum_k pi_k(x) * [y = f_k(x)] on finite sets, and its factorizations."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, rel_entr, xlogy

Array = NDArray[np.float64]
Integers = NDArray[np.int64]
EXACT = 1e-9


@dataclass(frozen=True)
class Split:
    """A router and a generator. It is a factorization of a toy if their mixture is that toy's p."""

    router: Array  # [inputs, codes]
    generator: Array  # [inputs, codes, outputs]

    @property
    def joint(self) -> Array:
        return self.router[..., None] * self.generator

    def mixed(self) -> Array:
        """Return the marginal: [inputs, outputs]."""
        return np.asarray(self.joint.sum(1))

    def posterior(self) -> Array:
        """Return q(z|x,y), shaped like the generator. For an impossible output it is the router."""
        marginal = self.mixed()[:, None]
        exact = self.joint / np.where(marginal > 0, marginal, 1)
        return np.where(marginal > 0, exact, self.router[..., None])

    def relabelled(self, orders: Integers) -> "Split":
        """Permute the codes. `orders` has a permutation for each input: [inputs, codes]."""
        inputs = np.arange(len(orders))[:, None]
        return Split(self.router[inputs, orders], self.generator[inputs, orders])


@dataclass(frozen=True)
class Toy:
    functions: Integers  # [strategies, inputs]
    weights: Array  # pi: [inputs, strategies]
    inputs: Array  # the probability of each input
    outputs: int

    @classmethod
    def even(cls, functions: Integers, outputs: int) -> "Toy":
        count, inputs = functions.shape
        weights = np.full((inputs, count), 1 / count)
        return cls(functions, weights, np.full(inputs, 1 / inputs), outputs)

    def truth(self) -> Split:
        return Split(self.weights, np.eye(self.outputs)[self.functions.T])

    def p(self) -> Array:
        return self.truth().mixed()

    def ignoring_z(self, codes: int) -> Split:
        router = np.full((len(self.inputs), codes), 1 / codes)
        return Split(router, self.p()[:, None].repeat(codes, 1))

    def entropy(self) -> float:
        """Return H(Y|X), in nats."""
        return float(self.inputs @ entr(self.p()).sum(1))

    def is_factored_by(self, split: Split) -> bool:
        return np.allclose(split.mixed(), self.p(), rtol=0, atol=EXACT)

    def information(self, split: Split) -> float:
        """Return I(Z;Y|X) under the split's own distribution."""
        apart = split.router[..., None] * split.mixed()[:, None]
        return float(self.inputs @ rel_entr(split.joint, apart).sum((1, 2)))

    def objective(self, split: Split, posterior: Array, beta: float) -> float:
        """Return the summed J on samples from p: E_q[-log g] + beta * KL(q || r)."""
        mass = (self.inputs[:, None] * self.p())[:, None] * posterior
        kl = xlogy(mass, posterior) - xlogy(mass, split.router[..., None])
        return float((beta * kl - xlogy(mass, split.generator)).sum())

    def is_weakly_recovered(self, generator: Array, tolerance: float = EXACT) -> bool:
        """Tell whether the codes are the strategies on each input, in an order that may vary."""
        return bool(self._matches(generator, tolerance).any(0).all())

    def is_strongly_recovered(self, generator: Array, tolerance: float = EXACT) -> bool:
        """Tell whether the codes are the strategies, in the same order on all inputs."""
        return bool(self._matches(generator, tolerance).all(1).any())

    def _matches(self, generator: Array, tolerance: float) -> NDArray[np.bool_]:
        """Tell, for each order of the codes and each input, whether the generator is correct."""
        true = self.truth().generator
        if generator.shape != true.shape:
            return np.zeros((1, len(true)), bool)
        orders = map(list, permutations(range(true.shape[1])))
        return np.array([(abs(generator[:, o] - true) <= tolerance).all((1, 2)) for o in orders])
