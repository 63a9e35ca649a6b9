"""The structure of code: what it calls, how its blocks nest, and whether it calls itself.

Nesting is read from indentation. So no grammar is needed, any language that is indented as usual
will do, and so will code that does not parse.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from unbraid.axes.evidence.base import Source
from unbraid.axes.evidence.observations import Observations, Occurrences, Text
from unbraid.axes.evidence.tokens import Array, firsts, indices

# An assignment or a call, a line that ends as in C, or an indented statement.
LINE_OF_CODE = (
    r"(?m)^[ \t]*[\w.\[\]]+(?: ?[-+:]?= ?|\()\S.*|^.*[;{}]$|^[ \t]+(?:return|if|for|while)\b"
)
# Blocks that these open define nothing, in the common languages.
CONTROL = ("if", "elif", "else", "for", "foreach", "while", "switch", "match", "with", "return")
LEAST_SHARE_OF_CODE, MOST_IN_PROSE = 0.01, 0.25  # of a table's lines
DEEPEST_BLOCK = 8
STEM = 4  # letters, which `sort`, `sorted` and `sortBy` share


def is_prose(responses: pl.Series) -> bool:
    return share_of_code(responses) < MOST_IN_PROSE


def share_of_code(responses: pl.Series) -> float:
    """The share of their lines that look like code."""
    lines = responses.str.count_matches(r"(?m)^.*\S").sum()
    return float(responses.str.count_matches(LINE_OF_CODE).sum()) / max(1, float(lines))


@dataclass(frozen=True)
class Code(Source):
    looks_for = "the structure of code: calls, nested blocks and recursion"

    def suits(self, rows: pl.DataFrame) -> bool:
        return share_of_code(rows["response"]) >= LEAST_SHARE_OF_CODE

    def observe(self, text: Text) -> Observations:
        code = _Structure(text)
        return Observations(text.sentences, [*code.names(), *code.blocks(), code.line_pairs()])


class _Structure:
    def __init__(self, text: Text) -> None:
        self.text, self.tokens = text, (tokens := text.tokens)
        self.exact = tokens.numbered(tokens.kinds["word"].unique())  # rare words too
        self.line = tokens.opens_line.cumsum(dtype=np.int32) - 1
        self.indent = tokens["indent"][tokens.opens_line]  # of each line
        self.is_called = tokens["letters"] & np.roll(tokens.is_one_of("(") & ~tokens["spaced"], -1)

    def names(self) -> Iterator[Occurrences]:
        """The names that are called, their stems, and the words inside joined names."""
        text, tokens = self.text, self.tokens
        yield text.runs("call", self.is_called, 1)
        at = np.flatnonzero(self.is_called & (tokens["length"] >= STEM))
        stems = "stem " + tokens.kinds["word"].str.head(STEM)
        yield Occurrences(stems, tokens.kind[at], text.sentence[at])
        at = np.flatnonzero(tokens["compound"])
        pieces = pl.DataFrame({"at": at, "piece": tokens.pieces.gather(tokens.kind[at])})
        pieces = pieces.explode("piece").drop_nulls()
        yield text.named(
            "word", [indices(pieces["piece"], text.vocabulary)], pieces["at"].to_numpy()
        )

    def blocks(self) -> Iterator[Occurrences]:
        """The first words of two or three nested blocks, such as `block for while`."""
        heads = np.flatnonzero(self.tokens["letters"])
        heads = heads[firsts(self.line[heads])]  # the first word of each line that has one
        if not len(heads):
            return
        parent = _parents(self.indent[self.line[heads]], self.tokens.row[heads])
        word = self.text.word[heads]
        opens_a_block = np.isin(np.arange(len(heads)), parent, kind="table")
        inner = np.flatnonzero(opens_a_block & (parent >= 0))
        yield self.text.named("block", [word[parent[inner]], word[inner]], heads[inner])
        inner = inner[parent[parent[inner]] >= 0]
        path = [word[parent[parent[inner]]], word[parent[inner]], word[inner]]
        yield self.text.named("block", path, heads[inner])
        yield from self._recursion(heads, parent)

    def _recursion(self, heads: Array, parent: Array) -> Iterator[Occurrences]:
        """Calls of a name that a line above them defines: its first that is called or assigned."""
        tokens, word = self.tokens, self.text.word[heads]

        def line_of(at: Array) -> Array:
            return np.asarray(heads.searchsorted(at, side="right") - 1)

        calls = np.flatnonzero(self.is_called)
        assigned = np.flatnonzero(tokens["letters"] & np.roll(tokens.is_one_of("=", ":"), -1))
        defined = np.full((2, len(heads) + 1), -1)  # the last column is for no line
        for names, at in zip(defined, (calls, assigned), strict=True):
            at = at[firsts(line_of(at))]
            names[line_of(at)] = self.exact[at]
        defined[:, :-1][:, tokens.is_one_of(*CONTROL)[heads]] = -1
        above, block, recurs = np.append(parent, -1), line_of(calls), np.zeros(len(calls), bool)
        for _ in range(DEEPEST_BLOCK):
            block = above[block]
            recurs |= (defined[:, block] == self.exact[calls]).any(0)
        at = calls[recurs]
        yield self.text.named("recursion", [], at)
        yield self.text.named("recursion", [word[line_of(at)]], at)
        yield self.text.named("recursion-in", [word[parent[line_of(at)]]], at)

    def line_pairs(self) -> Occurrences:
        """Two indented lines in a row, each by its first two tokens that are not variables."""
        tokens, word = self.tokens, self.text.word
        at = np.flatnonzero(self.indent[self.line] > 0)
        at = at[~self._is_a_variable(at) & ~tokens.is_one_of(".")[at] & (word[at] >= 0)]
        leads = firsts(self.line[at])
        second = np.where(np.roll(leads, -1), 0, np.roll(word[at], -1))[leads]
        at = at[leads]
        lower = np.flatnonzero(~firsts(tokens.row[at]))
        words = [word[at[lower - 1]], second[lower - 1], word[at[lower]], second[lower]]
        return self.text.named("lines", words, at[lower])

    def _is_a_variable(self, at: Array) -> Array:
        """Whether its response anywhere assigns to each of these words, indexes or passes it."""
        tokens, assigns = self.tokens, self.tokens.is_one_of("=", "+=", "-=")
        touches = tokens.is_one_of(*"[.,)]:;") & ~tokens["spaced"]
        is_used = np.where(
            tokens.opens_line,
            np.roll(assigns | tokens.is_one_of("[", "."), -1),
            np.roll(assigns | touches, -1),
        )
        own_word = tokens.row[at].astype(np.int64) * len(tokens.kinds) + self.exact[at]
        variables = pl.Series(own_word[(is_used & tokens["letters"])[at]]).implode()
        return np.asarray(pl.Series(own_word).is_in(variables).to_numpy() & ~self.is_called[at])


def _parents(indent: Array, row: Array) -> Array:
    """For each line, the nearest above it that is indented less, or -1."""
    parent = np.where(firsts(row) | (indent == 0), -1, np.arange(len(row)) - 1)
    lines = np.flatnonzero(parent >= 0)
    while len(lines := lines[(parent[lines] >= 0) & (indent[parent[lines]] >= indent[lines])]):
        parent[lines] = parent[parent[lines]]
    return parent
