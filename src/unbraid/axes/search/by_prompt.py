"""Sums and means over each prompt's responses, so that responses are compared within a prompt."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array

from unbraid.axes.features import Array


class ByPrompt:
    """The prompts of some responses or sentences. Tables have a row for each of those."""

    def __init__(self, prompts: Array) -> None:
        self.prompts = np.unique(prompts, return_inverse=True)[1]
        self.sizes = np.bincount(self.prompts)
        places = self.prompts, np.arange(len(prompts))
        shape = len(self.sizes), len(prompts)
        self._summing = csr_array((np.ones(len(prompts), np.float32), places), shape=shape)

    def totals(self, table: Any) -> Any:
        """A row for each prompt."""
        return self._summing @ table

    def centred(self, values: Array) -> Array:
        """The values less their prompt's mean."""
        columns = values.reshape(len(values), -1).astype(np.float32)
        means = self.totals(columns) / self.sizes[:, None].astype(np.float32)
        return np.asarray(columns - means[self.prompts]).reshape(values.shape)

    def products(self, a: csr_array, b: csr_array) -> Array:
        """The sum of products about the prompts' means, as [columns of a, columns of b]."""
        means = diags_array(1 / self.sizes.astype(np.float32)) @ self.totals(a)
        return np.asarray((a.T @ b).toarray() - (means.T @ self.totals(b)).toarray())

    def squares(self, flags: csr_array) -> Array:
        """The sum of squares about the prompts' means, of each column of zeros and ones."""
        between = (1 / self.sizes) @ self.totals(flags).power(2)
        return np.asarray(flags.sum(0) - between, np.float32).clip(0)

    def shuffled(self, flags: csr_array, lengths: Array, rng: np.random.Generator) -> csr_array:
        """Deals each prompt's words out afresh to its rows, in proportion to their lengths."""
        (rows, columns), order = flags.nonzero(), self.prompts.argsort(kind="stable")
        weights, prompts = np.bincount(self.prompts, lengths + 1.0), self.prompts[rows]
        drawn = weights.cumsum()[prompts] - weights[prompts] * rng.random(len(rows))
        rows = order[(lengths + 1.0)[order].cumsum().searchsorted(drawn)]
        return csr_array((np.ones(len(rows), np.float32), (rows, columns)), flags.shape).minimum(1)
