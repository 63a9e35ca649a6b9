"""The terms of which rules may be made, and which responses and sentences have each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csc_array, csr_array

from unbraid.axes.evidence.observations import totals
from unbraid.axes.evidence.tokens import Array, indices
from unbraid.axes.rules.rule import FACT, Rule

MOST_TARGETS = 2000


@dataclass(frozen=True)
class Terms:
    """`about` has a row for each term, with these columns.

    name: the term, as a rule holds it.
    spread: how many prompts have a response with it.
    freedom: 1 if the prompt says nothing of whether a response has it, and 0 if it settles that.
    is_usable: whether a rule may hold it. The others are words for a rule to tell about.
    is_the_environments: whether it is what a tool, a grader or a user said.
    """

    about: pl.DataFrame
    in_sentences: csr_array  # [sentences, terms], of zeros and ones
    row: Array  # the response of each sentence
    responses: int
    has_signs: bool  # whether signs and function words are usable too, as in formulas

    def __getitem__(self, column: str) -> Array:
        return self.about[column].to_numpy()

    @property
    def names(self) -> pl.Series:
        return self.about["name"]

    @cached_property
    def in_responses(self) -> csr_array:
        return flags(totals(self.row, self.in_sentences, self.responses))

    @cached_property
    def is_a_fact(self) -> Array:
        return self.names.str.starts_with(FACT).to_numpy()

    @cached_property
    def lengths(self) -> Array:
        """How many words each term has. A fact counts as one, as does an opening's mark."""
        return np.where(self.is_a_fact, 1, self.names.str.count_matches(" ").to_numpy() + 1)

    @cached_property
    def targets(self) -> Array:
        """The terms that a rule should tell about: the commonest words and facts."""
        is_one = (self.lengths == 1) | self.has_signs
        commonest = np.argsort(-self.in_responses.sum(0) * is_one, kind="stable")
        return commonest[: min(MOST_TARGETS, is_one.sum())]

    @cached_property
    def parts(self) -> csr_array:
        """[terms, terms]: not 0 where the second is the first itself, or one of its words."""
        words = self.names.str.split(" ").to_frame().with_row_index().filter(~self.is_a_fact)
        words, own = words.explode("name").drop_nulls(), np.arange(len(self.names))
        column = indices(words["name"], self.names)
        row = np.append(own, words["index"].to_numpy()[column >= 0])
        return ones_at(row, np.append(own, column[column >= 0]), (len(own), len(own)))

    def is_the_environments(self, rule: Rule) -> bool:
        return bool((self["is_the_environments"] @ self.columns([rule])).any())

    def only(self, kept: Array) -> "Terms":
        table = self.in_sentences[:, np.flatnonzero(kept)]
        return replace(self, about=self.about.filter(kept), in_sentences=table)

    def of_responses(self, kept: Array) -> "Terms":
        sentences = np.flatnonzero(kept[self.row])
        table, row = self.in_sentences[sentences], (kept.cumsum() - 1)[self.row[sentences]]
        return replace(self, in_sentences=table, row=row, responses=int(kept.sum()))

    def columns(self, rules: list[Rule], less: bool = False) -> csc_array:
        """[terms, rules]: 1 for each of a rule's terms or, with `less`, for the one it lacks."""
        own = [[rule.less] * bool(rule.less) if less else rule.terms for rule in rules]
        names = pl.Series([term for each in own for term in each], dtype=pl.String)
        rule = np.repeat(np.arange(len(rules)), list(map(len, own)))
        return csc_array(ones_at(indices(names, self.names), rule, (len(self.names), len(rules))))

    def meeting(self, rules: list[Rule], table: csr_array) -> csr_array:
        """[rows, rules]: which rows of `in_sentences` or `in_responses` meet each rule."""
        has, lacks = (flags(table @ self.columns(rules, less)) for less in (False, True))
        return flags(has > lacks)


def flags(table: Any) -> csr_array:
    """1 wherever a sparse table is not 0."""
    return csr_array(table != 0, dtype=np.float32)


def ones_at(rows: Array, columns: Array, shape: tuple[int, int]) -> csr_array:
    """A sparse table with 1 at each of these places."""
    places = rows.astype(np.int32), columns.astype(np.int32)
    return csr_array((np.ones(len(rows), np.float32), places), shape).minimum(1)
