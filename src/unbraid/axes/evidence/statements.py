"""Code as statements in nested blocks, with its variables, its calls and its recursion.

Nesting is read from indentation. So no grammar is needed: any language that is indented as usual
will do, and so will code that is cut off, or that stands amid prose.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from unbraid.axes.evidence.tokens import Array, Tokens, firsts, indices

# What the common languages share. Blocks that these words open define no function.
NOT_FUNCTIONS = (
    *("if", "elif", "else", "unless", "for", "foreach", "while", "until", "do", "loop"),
    *("switch", "match", "case", "try", "catch", "except", "with", "return", "class"),
)
NAMELESS = ("func", "function", "async")  # they stand before `(` where a name would
COMMENTS = ("#", "//", "///", "//!", "/*", "/**", "*/")
ASSIGNMENTS = ("=", "+=", "-=", "++", "--")
MEMBERS, ITSELF = (".", "->"), ("self", "this")
# A statement goes on over a line break after the first signs, and before the second.
UNFINISHED = ("(", "[", "=", "+", "-", "/", "&&", "||", "\\")
RESUMED = (")", "]", "{", "+", "/", "<<", "&&", "||", "?", ":", *MEMBERS)
DEEPEST_BLOCK, LONGEST_TYPE = 12, 12  # in levels, and in tokens


@dataclass(frozen=True)
class Statements:
    """Arrays are by token unless they say otherwise. The statement -1 is none."""

    tokens: Tokens

    @cached_property
    def is_code(self) -> Array:
        """False in a line that is only a comment, and between double or triple quotes."""
        tokens, quotes = self.tokens, self.tokens.is_one_of('"')
        marks = quotes | tokens.is_one_of("'")
        is_repeated = marks & following(
            marks & ~tokens["spaced"] & (quotes == following(quotes, -1))
        )
        triples = is_repeated & following(is_repeated)
        in_a_docstring = _since(firsts(tokens.row), triples) % 2 == 1
        in_a_docstring |= triples | following(triples, -1) | following(triples, -2)
        in_a_string = (_since(tokens.opens_line, quotes) % 2 == 1) & ~quotes
        is_starred = tokens.is_one_of("*") & following(tokens["spaced"])
        is_a_comment = (tokens.is_one_of(*COMMENTS) | is_starred)[tokens.opens_line]
        in_a_comment = is_a_comment[tokens.opens_line.cumsum(dtype=np.int32) - 1]
        return np.asarray(~(in_a_comment | in_a_docstring | in_a_string))

    @cached_property
    def opens(self) -> Array:
        """Where a statement begins."""
        tokens, lines = self.tokens, np.flatnonzero(self.tokens.opens_line & self.is_code)
        indent = tokens["indent"][lines]
        goes_on = tokens.is_one_of(*UNFINISHED)[lines - 1] | tokens.is_one_of(*RESUMED)[lines]
        goes_on |= tokens.is_one_of(",")[lines - 1] & (indent >= np.roll(indent, 1))
        opens = np.zeros(len(tokens.row), bool)
        opens[lines[~goes_on | firsts(tokens.row[lines])]] = True
        return opens

    @cached_property
    def heads(self) -> Array:
        """The first word of each statement. One without a word, such as `}`, is not counted."""
        tokens = self.tokens
        opens_a_loop = tokens.is_one_of("for", "while", "loop") & ~tokens.opens_line
        is_a_label = following(tokens.is_one_of(":")) & following(opens_a_loop, 2)
        words = np.flatnonzero(tokens["letters"] & self.is_code & ~is_a_label)
        return np.asarray(words[firsts(self._counted[words])])

    @cached_property
    def number(self) -> Array:
        """The statement to which each token belongs."""
        numbers = np.full(self._counted.max(initial=0) + 1, -1, np.int32)
        numbers[self._counted[self.heads]] = np.arange(len(self.heads))
        return np.where(self.is_code, numbers[self._counted], -1)

    @cached_property
    def parent(self) -> Array:
        """For each statement, the nearest above it that is indented less."""
        indent, row = self._indent, self.tokens.row[self.heads]
        parent = np.where(firsts(row) | (indent == 0), -1, np.arange(len(row)) - 1)
        own = np.flatnonzero(parent >= 0)
        while len(own := own[(parent[own] >= 0) & (indent[parent[own]] >= indent[own])]):
            parent[own] = parent[parent[own]]
        return parent

    @cached_property
    def opens_a_block(self) -> Array:
        """For each statement."""
        return np.isin(np.arange(len(self.heads)), self.parent, kind="table")

    @cached_property
    def is_indented(self) -> Array:
        return np.asarray(np.append(self._indent > 0, False)[self.number])

    @cached_property
    def is_called(self) -> Array:
        """A name before `(`, or before its types and then `(`, as in `new HashSet<Integer>()`."""
        tokens = self.tokens
        calls = following(tokens.is_one_of("(") & ~tokens["spaced"])
        at = np.flatnonzero(following(tokens.is_one_of("<", "<>") & ~tokens["spaced"]))
        ends, stops = calls & tokens.is_one_of(">", ">>", ">>>", "<>"), tokens.is_one_of(*"(;=")
        for step in range(1, LONGEST_TYPE):
            at = at[at + step < len(calls)]
            at = at[~stops[at + step] & ~tokens.opens_line[at + step]]
            calls[at[ends[at + step]]] = True
        is_a_name = tokens["letters"] & self.is_code & ~tokens.is_one_of(*NOT_FUNCTIONS)
        return np.asarray(calls & is_a_name)

    @cached_property
    def is_assigned(self) -> Array:
        tokens, assigns = self.tokens, self.tokens.is_one_of(*ASSIGNMENTS)
        assigns = assigns | (tokens.is_one_of(":") & following(assigns))
        return np.asarray(tokens["letters"] & following(assigns))

    @cached_property
    def name(self) -> Array:
        """A number for each word in each response. Rare words have one too."""
        return np.asarray(self.tokens.row.astype(np.int64) * len(self.tokens.kinds) + self._word)

    @cached_property
    def is_a_variable(self) -> Array:
        """Whether its response anywhere assigns to the word, indexes it or passes it."""
        tokens = self.tokens
        is_used = np.where(
            tokens.opens_line,
            following(tokens.is_one_of("[", *MEMBERS)),
            following(tokens.is_one_of(*"[,)]:", *MEMBERS) & ~tokens["spaced"]),
        )
        is_used = (is_used & tokens["letters"] | self.is_assigned) & self.is_indented
        variables = pl.Series(self.name[is_used & ~tokens.is_one_of(*NOT_FUNCTIONS)]).implode()
        return np.asarray(pl.Series(self.name).is_in(variables).to_numpy() & ~self.is_called)

    @cached_property
    def defined(self) -> Array:
        """[2, statements]: the names by which each may define a function, or -1.

        They are the first that it calls, as in `int walk(`, and the first that it assigns.
        """
        defined, tokens = np.full((2, len(self.heads)), -1), self.tokens
        brackets = tokens.is_one_of("(").astype(np.int8) - tokens.is_one_of(")")
        is_assigned = following(tokens.is_one_of("=")) & (_since(self.opens, brackets) == 0)
        # Later in a statement, a colon follows a type, as in `def walk() -> Node:`.
        is_assigned |= following(tokens.is_one_of(":")) & self.opens
        is_called = self.is_called | following(tokens.is_one_of("(")) & ~tokens.is_one_of(*NAMELESS)
        for names, is_named in zip(defined, (is_called, is_assigned), strict=True):
            at = np.flatnonzero(is_named & tokens["letters"] & (self.number >= 0))
            at = at[firsts(self.number[at])]
            names[self.number[at]] = self.name[at]
        defined[:, ~self.opens_a_block | tokens.is_one_of(*NOT_FUNCTIONS)[self.heads]] = -1
        return defined

    def recursion(self) -> tuple[Array, Array]:
        """The calls of a function from within it, and for each the statement that defines it."""
        calls = np.flatnonzero(self.is_called & (self.number >= 0))
        block, found = self.number[calls], [np.zeros((2, 0), int)]
        for _ in range(DEEPEST_BLOCK):
            block = self.parent[block]
            calls, block = calls[block >= 0], block[block >= 0]
            recurs = (self.defined[:, block] == self.name[calls]).any(0)
            found.append(np.stack([calls[recurs], block[recurs]]))
        calls, block = np.concatenate(found, axis=1)
        is_own = self._is_its_own(calls, block)
        return calls[is_own], block[is_own]

    def within(self, blocks: Array) -> Array:
        """For each statement, whether it lies in one of these, at any depth."""
        is_one, inside = np.zeros((2, len(self.heads) + 1), bool)
        is_one[blocks] = True
        for _ in range(DEEPEST_BLOCK):
            inside[:-1] = (is_one | inside)[self.parent]
        return np.asarray(inside[:-1])

    def _is_its_own(self, calls: Array, definitions: Array) -> Array:
        """`items.pop()` in a method `pop` is another's, and so is `Base::pop()`.

        Not so if the definition has that owner before its name, as `func (t *Tree) pop(` has `t`.
        """
        tokens, base = self.tokens, len(self.tokens.kinds)
        is_scoped = tokens.is_one_of(":")[calls - 1] & tokens.is_one_of(":")[calls - 2]
        has_an_owner, owner = (
            is_scoped | tokens.is_one_of(*MEMBERS)[calls - 1],
            calls - 2 - is_scoped,
        )
        at = np.flatnonzero(np.isin(self.number, definitions))
        at = at[_since(self.opens, self.is_called)[at] == 0]
        named = self.number[at].astype(np.int64) * base + self._word[at]
        is_named = np.isin(definitions.astype(np.int64) * base + self._word[owner], named)
        is_named = is_named & tokens["letters"][owner] | tokens.is_one_of(*ITSELF)[owner]
        return np.asarray((is_named | ~has_an_owner) & ~tokens.is_one_of("new")[calls - 1])

    @cached_property
    def _word(self) -> Array:
        """Each token's number as it is written, since `Node(` in `node` is no recursion."""
        written = self.tokens.kinds["bare"]
        return np.asarray(indices(written, written.unique())[self.tokens.kind])

    @cached_property
    def _counted(self) -> Array:
        return np.asarray(self.opens.cumsum(dtype=np.int32))

    @cached_property
    def _indent(self) -> Array:
        """Of each statement."""
        return np.asarray(self.tokens["indent"][self.opens][self._counted[self.heads] - 1])


def following(values: Array, by: int = 1) -> Array:
    """For each token, the value of the one that comes so many later."""
    return np.roll(values, -by)


def _since(starts: Array, values: Array) -> Array:
    """For each token, the sum of `values` from the last of the `starts` up to itself."""
    sums = values.cumsum(dtype=np.int32)
    return np.asarray(sums - np.append(0, (sums - values)[starts])[starts.cumsum(dtype=np.int32)])
