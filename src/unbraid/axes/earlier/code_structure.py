"""The structure of code: its calls, its nested blocks, its recursion and its uses of variables.

But for the calls, none of these features has a name that the author chose. So they are the same
whether a table of results is called `memo` or `cache`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from unbraid.axes.evidence.base import Source
from unbraid.axes.evidence.observations import Observations, Occurrences, Text
from unbraid.axes.evidence.statements import MEMBERS, Statements, following
from unbraid.axes.evidence.tokens import Array, firsts, indices

MOST_USES = 12  # of one variable: each is paired with so many others
STEM = 4  # letters, which `sort`, `sorted` and `sortBy` share


@dataclass(frozen=True)
class Code(Source):
    def observe(self, text: Text) -> Observations:
        code = _Structure(text)
        found = [*code.names(), *code.blocks(), *code.recursion(), *code.lines(), code.uses()]
        return Observations(text.sentences, found)


class _Structure:
    def __init__(self, text: Text) -> None:
        self.text, self.tokens = text, (tokens := text.tokens)
        self.code = code = Statements(tokens)
        # A statement's kind is its first word. For a function that may be any type or modifier.
        self.kind = np.where((code.defined >= 0).any(0), 0, text.word[code.heads])
        # Its shape is its first two tokens that are not variables, or -1 if it is not indented.
        at = np.flatnonzero(code.is_indented & ~code.is_a_variable & (text.word >= 0))
        at = at[~tokens.is_one_of(*MEMBERS, "(", "}")[at]]
        leads = firsts(code.number[at])
        second = np.where(following(leads), 0, following(text.word[at]))
        self.shape = np.full((2, len(code.heads)), -1)
        self.shape[:, code.number[at[leads]]] = text.word[at[leads]], second[leads]

    def names(self) -> Iterator[Occurrences]:
        """The names that are called, their stems, and the words inside joined names."""
        text, tokens = self.text, self.tokens
        yield text.runs("call", self.code.is_called, 1)
        at = np.flatnonzero(self.code.is_called & (tokens["length"] >= STEM))
        stems = "stem " + tokens.kinds["word"].str.head(STEM)
        yield Occurrences(stems, tokens.kind[at], text.sentence[at])
        at = np.flatnonzero(tokens["compound"])
        pieces = pl.DataFrame({"at": at, "piece": tokens.pieces.gather(tokens.kind[at])})
        pieces = pieces.explode("piece").drop_nulls()
        yield text.named(
            "word", [indices(pieces["piece"], text.vocabulary)], pieces["at"].to_numpy()
        )

    def blocks(self) -> Iterator[Occurrences]:
        """The kinds of one block, and of two or three nested ones, such as `block for while`."""
        kind, parent, heads = self.kind, self.code.parent, self.code.heads
        inner = np.flatnonzero(self.code.opens_a_block)
        yield self.text.named("block", [kind[inner]], heads[inner])
        inner = inner[parent[inner] >= 0]
        yield self.text.named("block", [kind[parent[inner]], kind[inner]], heads[inner])
        inner = inner[parent[parent[inner]] >= 0]
        path = [kind[parent[parent[inner]]], kind[parent[inner]], kind[inner]]
        yield self.text.named("block", path, heads[inner])

    def recursion(self) -> Iterator[Occurrences]:
        """Where a function calls itself, and the shapes of such a function's statements."""
        text, code = self.text, self.code
        calls, functions = code.recursion()
        own = code.number[calls]
        yield text.named("recursion", [], calls)
        yield text.named("recursion", [text.word[code.heads[own]]], calls)
        yield text.named("recursion-in", [self.kind[code.parent[own]]], calls)
        inside = code.within(functions)
        yield text.named("recursive", [*self.shape[:, inside]], code.heads[inside])

    def lines(self) -> Iterator[Occurrences]:
        """A statement's shape, with that of the one before it, and with the kind of its block."""
        code, shape = self.code, self.shape
        own = np.flatnonzero(shape[0] >= 0)
        later = np.flatnonzero(~firsts(self.tokens.row[code.heads[own]]))
        above, below = own[later - 1], own[later]
        yield self.text.named("lines", [*shape[:, above], *shape[:, below]], code.heads[below])
        own = own[code.parent[own] >= 0]
        words = [self.kind[code.parent[own]], *shape[:, own]]
        yield self.text.named("inside", words, code.heads[own])

    def uses(self) -> Occurrences:
        """Two uses of one variable, such as to append to it and to pop from it."""
        at, words = self._single_uses()
        uses = pl.DataFrame({"name": self.code.name[at], "a": words[0], "b": words[1], "at": at})
        uses = uses.group_by("name", "a", "b").agg(pl.min("at")).sort("name", "a", "b")
        name, a, b, at = (each.to_numpy() for each in uses)
        steps = range(1, MOST_USES + 1)
        firsts_of_pairs = [np.flatnonzero(name[:-n] == name[n:]) for n in steps]
        one = np.concatenate(firsts_of_pairs)
        other = one + np.repeat(steps, list(map(len, firsts_of_pairs)))
        pair = [a[one], b[one], a[other], b[other]]
        return self.text.named("uses", pair, np.maximum(at[one], at[other]))

    def _single_uses(self) -> tuple[Array, Array]:
        """Tokens that are variables, and [2, those]: what stands before each, or else after it."""
        tokens, code = self.tokens, self.code
        word = np.where(code.is_a_variable, 0, self.text.word)
        at = np.flatnonzero(code.is_a_variable[:-2] & code.is_indented[:-2])
        is_indexed = tokens.is_one_of("[")[at + 1]
        # Brackets are passed over, so that `while (left` is `while left`.
        left = np.where(tokens.is_one_of("(")[at - 1], at - 2, at - 1)
        is_led = (tokens["letters"] | tokens.is_one_of("[", "!"))[left] & ~code.opens[at]
        before = np.stack([word[left] * is_led, word[at + 1] * is_indexed])
        right = at + 1 + tokens.is_one_of(*MEMBERS, ":")[at + 1]
        is_set = tokens.is_one_of("=")[right]
        value = word[(right + is_set).clip(max=len(word) - 1)]
        after = np.stack([word[right] * is_set, value])
        after *= ~tokens.is_one_of(*"[,;)]")[right] & ~tokens.opens_line[right]
        at, words = np.tile(at, 2), np.column_stack([before, after])
        says_something = (words >= 0).all(0) & words.any(0)
        return at[says_something], words[:, says_something]
