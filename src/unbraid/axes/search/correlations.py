"""Partial correlations between rules and terms, within prompts."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from unbraid.axes.evidence.tokens import Array
from unbraid.axes.measures import length_basis
from unbraid.axes.search.by_prompt import ByPrompt
from unbraid.axes.search.terms import Terms


class Units(NamedTuple):
    """Some responses, or their sentences. Each array has a row for each of them."""

    table: csr_array  # which terms each has
    prompts: Array
    half: Array  # whether its prompt is in the first of two random halves
    lengths: Array
    known: Array  # the length, and anything else that a rule must tell more than
    are_sentences: bool

    @classmethod
    def of(cls, terms: Terms, prompts: Array, half: Array, by_sentence: bool) -> "Units":
        """The length is the number of content words that are no part of a fixed phrase.

        Else a stock sentence in short responses would be taken for their length. Among formulas,
        or with hardly any such words, there is no length apart from the strategy.
        """
        table = terms.in_sentences if by_sentence else terms.in_responses
        is_free = terms["is_usable"] & (terms.lengths == 1) & ~terms.is_a_fact
        lengths = table @ (is_free & (not terms.has_signs and is_free.sum() >= 10))
        row = terms.row if by_sentence else slice(None)
        return cls(table, prompts[row], half[row], lengths, length_basis(lengths), by_sentence)


class Correlations:
    """The correlations of some rules with some targets, beyond the prompt and what is known."""

    def __init__(self, rules: csr_array, targets: csr_array, prompts: Array, known: Array) -> None:
        by_prompt = ByPrompt(prompts)
        vectors, sizes, _ = np.linalg.svd(by_prompt.centred(known), full_matrices=False)
        basis = vectors[:, sizes > 0.05]
        of_rules, of_targets = rules.T @ basis, targets.T @ basis
        # These are sums of products and of squares, less what is explained already.
        self.among_rules = by_prompt.products(rules, rules) - of_rules @ of_rules.T
        self._with_targets = by_prompt.products(rules, targets) - of_rules @ of_targets.T
        self._of_targets = by_prompt.squares(targets) - (of_targets**2).sum(1)

    def partial(self) -> Array:
        """[rules, targets]. Adding 1 keeps a rule or a target that hardly varies near 0."""
        squares = self.among_rules.diagonal(), self._of_targets
        rules, targets = (np.sqrt(each.clip(0) + 1) for each in squares)
        return np.asarray(self._with_targets / rules[:, None] / targets)

    def sweep(self, rule: int) -> None:
        """Makes one of the rules known, as a regression on it would."""
        squares = max(self.among_rules[rule, rule], 1e-2)
        slopes = self.among_rules[:, rule] / squares
        self._of_targets -= self._with_targets[rule] ** 2 / squares
        self._with_targets -= np.outer(slopes, self._with_targets[rule])
        self.among_rules -= np.outer(slopes, self.among_rules[rule])
