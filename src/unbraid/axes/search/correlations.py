"""Compares responses within their prompts: sums, means and partial correlations."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array

from unbraid.axes.evidence.tokens import Array, ones_at


class ByPrompt:
    """Groups some responses or sentences by prompt. Each table has a row for each of them."""

    def __init__(self, prompts: Array) -> None:
        self.prompts = np.unique(prompts, return_inverse=True)[1]
        self.sizes = np.bincount(self.prompts)
        shape = len(self.sizes), len(prompts)
        self._summing = ones_at(self.prompts, np.arange(len(prompts)), shape)

    def totals(self, table: Any) -> Any:
        """Return the sum of each prompt's rows, as [prompts, columns]."""
        return self._summing @ table

    def centred(self, values: Array) -> Array:
        """Return the values less their prompt's mean."""
        columns = values.reshape(len(values), -1).astype(np.float32)
        means = self.totals(columns) / self.sizes[:, None].astype(np.float32)
        return np.asarray(columns - means[self.prompts]).reshape(values.shape)

    def products(self, a: csr_array, b: csr_array) -> Array:
        """Return the sums of products about the prompts' means: [columns of a, columns of b]."""
        means = diags_array(1 / self.sizes.astype(np.float32)) @ self.totals(a)
        return np.asarray((a.T @ b).toarray() - (means.T @ self.totals(b)).toarray())

    def squares(self, flags: csr_array) -> Array:
        """Return the sum of squares about the prompts' means of each column of zeros and ones."""
        between = (1 / self.sizes) @ self.totals(flags).power(2)
        return np.asarray(flags.sum(0) - between, np.float32).clip(0)

    def shuffled(self, flags: csr_array, lengths: Array, rng: np.random.Generator) -> csr_array:
        """Reassign each prompt's words to its rows at random, in proportion to their lengths."""
        (rows, columns), order = flags.nonzero(), self.prompts.argsort(kind="stable")
        weights, prompts = np.bincount(self.prompts, lengths + 1.0), self.prompts[rows]
        drawn = weights.cumsum()[prompts] - weights[prompts] * rng.random(len(rows))
        rows = order[(lengths + 1.0)[order].cumsum().searchsorted(drawn)]
        return ones_at(rows, columns, flags.shape)


class Correlations:
    """Partial correlations of rules with targets, given the prompt and some covariates."""

    def __init__(
        self, rules: csr_array, targets: csr_array, prompts: Array, covariates: Array
    ) -> None:
        by_prompt = ByPrompt(prompts)
        vectors, sizes, _ = np.linalg.svd(by_prompt.centred(covariates), full_matrices=False)
        basis = vectors[:, sizes > 0.05]
        of_rules, of_targets = rules.T @ basis, targets.T @ basis
        # Sums of products and of squares of the residuals, once the covariates are regressed out.
        self.among_rules = by_prompt.products(rules, rules) - of_rules @ of_rules.T
        self._with_targets = by_prompt.products(rules, targets) - of_rules @ of_targets.T
        self._of_targets = by_prompt.squares(targets) - (of_targets**2).sum(1)

    def partial(self) -> Array:
        """Return [rules, targets]. Adding 1 keeps a rule or a target that hardly varies near 0."""
        squares = self.among_rules.diagonal(), self._of_targets
        rules, targets = (np.sqrt(each.clip(0) + 1) for each in squares)
        return np.asarray(self._with_targets / rules[:, None] / targets)

    def sweep(self, rule: int) -> None:
        """Add one of the rules to the covariates, as a step of forward regression does."""
        squares = max(self.among_rules[rule, rule], 1e-2)
        slopes = self.among_rules[:, rule] / squares
        self._of_targets -= self._with_targets[rule] ** 2 / squares
        self._with_targets -= np.outer(slopes, self._with_targets[rule])
        self.among_rules -= np.outer(slopes, self.among_rules[rule])
