"""Reads code as statements in nested blocks, and finds its calls and its recursion.

Nesting is read from indentation. So no grammar is needed: any language that is indented as usual
will do, and so will code that is cut off, or that stands amid prose.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbraid.axes.evidence.tokens import Array, Tokens, firsts, indices

# Keywords of the common languages that open a block which defines no function.
NOT_FUNCTIONS = (
    *("if", "elif", "else", "unless", "for", "foreach", "while", "until", "do", "loop"),
    *("switch", "match", "case", "try", "catch", "except", "with", "return", "class"),
)
NAMELESS = ("func", "function", "async")  # keywords that stand before `(`, where a name would
COMMENTS = ("#", "//", "///", "//!", "/*", "/**", "*/")
MEMBERS, ITSELF = (".", "->"), ("self", "this")
# A statement continues after a line that ends in UNFINISHED, or on one that begins with RESUMED.
UNFINISHED = ("(", "[", "=", "+", "-", "/", "&&", "||", "\\")
RESUMED = (")", "]", "{", "+", "/", "<<", "&&", "||", "?", ":", *MEMBERS)
DEEPEST_BLOCK, LONGEST_TYPE = 12, 12  # in levels, and in tokens


@dataclass(frozen=True)
class Statements:
    """The statements in some tokens. Arrays are [tokens] unless noted. -1 means no statement."""

    tokens: Tokens

    @cached_property
    def is_code(self) -> Array:
        """Whether each token is outside comment lines, and outside double or triple quotes."""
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
        """Whether each token begins a statement."""
        tokens, lines = self.tokens, np.flatnonzero(self.tokens.opens_line & self.is_code)
        indent = tokens["indent"][lines]
        goes_on = tokens.is_one_of(*UNFINISHED)[lines - 1] | tokens.is_one_of(*RESUMED)[lines]
        goes_on |= tokens.is_one_of(",")[lines - 1] & (indent >= np.roll(indent, 1))
        opens = np.zeros(len(tokens.row), bool)
        opens[lines[~goes_on | firsts(tokens.row[lines])]] = True
        return opens

    @cached_property
    def heads(self) -> Array:
        """[statements]: the token of the first word. A lone `}` has none, and is no statement."""
        tokens = self.tokens
        opens_a_loop = tokens.is_one_of("for", "while", "loop") & ~tokens.opens_line
        is_a_label = following(tokens.is_one_of(":")) & following(opens_a_loop, 2)
        words = np.flatnonzero(tokens["letters"] & self.is_code & ~is_a_label)
        return np.asarray(words[firsts(self._running_number[words])])

    @cached_property
    def number(self) -> Array:
        """The statement to which each token belongs."""
        numbers = np.full(self._running_number.max(initial=0) + 1, -1, np.int32)
        numbers[self._running_number[self.heads]] = np.arange(len(self.heads))
        return np.where(self.is_code, numbers[self._running_number], -1)

    @cached_property
    def parent(self) -> Array:
        """[statements]: the nearest statement above that is indented less."""
        indent, row = self.indent, self.tokens.row[self.heads]
        parent = np.where(firsts(row) | (indent == 0), -1, np.arange(len(row)) - 1)
        own = np.flatnonzero(parent >= 0)
        while len(own := own[(parent[own] >= 0) & (indent[parent[own]] >= indent[own])]):
            parent[own] = parent[parent[own]]
        return parent

    @cached_property
    def opens_a_block(self) -> Array:
        """[statements]: whether the statement is the parent of another."""
        return np.isin(np.arange(len(self.heads)), self.parent, kind="table")

    @cached_property
    def is_called(self) -> Array:
        """Whether each token is a name before `(`, or before types as in `HashSet<Integer>()`."""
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
    def name(self) -> Array:
        """An id for each token, shared by the tokens of one response that are spelt alike."""
        return np.asarray(self.tokens.row.astype(np.int64) * len(self.tokens.kinds) + self._word)

    @cached_property
    def defined(self) -> Array:
        """[2, statements]: the names by which each may define a function, or -1.

        Row 0 has the first name that it calls, as in `int walk(`, and row 1 the first it assigns.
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
        """Return the tokens of recursive calls, and the statement that defines each function."""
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
        """Return whether each statement lies inside one of the `blocks`, at any depth."""
        is_one, inside = np.zeros((2, len(self.heads) + 1), bool)
        is_one[blocks] = True
        for _ in range(DEEPEST_BLOCK):
            inside[:-1] = (is_one | inside)[self.parent]
        return np.asarray(inside[:-1])

    def _is_its_own(self, calls: Array, definitions: Array) -> Array:
        """Return whether each call is of the defined function, and not of a namesake.

        `items.pop()` and `Base::pop()` in a method `pop` call other functions. An owner counts as
        the function's own if the definition names it, as `func (t *Tree) pop(` names `t`.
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
        """An id for each spelling. Case counts, since `Node(` in `node` is no recursion."""
        written = self.tokens.kinds["bare"]
        return np.asarray(indices(written, written.unique())[self.tokens.kind])

    @cached_property
    def _running_number(self) -> Array:
        return np.asarray(self.opens.cumsum(dtype=np.int32))

    @cached_property
    def indent(self) -> Array:
        """[statements]: the width of the indentation."""
        return np.asarray(self.tokens["indent"][self.opens][self._running_number[self.heads] - 1])


def following(values: Array, by: int = 1) -> Array:
    """Return for each token the value of the token that comes `by` places later."""
    return np.roll(values, -by)


def _since(starts: Array, values: Array) -> Array:
    """Return for each token the sum of `values` from the last of the `starts` up to itself."""
    sums = values.cumsum(dtype=np.int32)
    return np.asarray(sums - np.append(0, (sums - values)[starts])[starts.cumsum(dtype=np.int32)])
