"""The features that the readers of releases up to 0.5 weigh. New axes use none of them.

A feature occurs in a segment, which is a sentence, a line of code or a call. Its name is its kind
and then its words, such as `call sort`. Stored readers hold these names, so none may change.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from unbraid.axes.evidence.agent_facts import NO_CALL, WORD, Act, acts_in
from unbraid.axes.evidence.base import Evidence, Source, in_one_order
from unbraid.axes.evidence.code_facts import LINE_OF_CODE
from unbraid.axes.evidence.statements import MEMBERS, NOT_FUNCTIONS, Statements, following
from unbraid.axes.evidence.tokens import UNSPACED, Array, Segments, Tokens, firsts, indices
from unbraid.axes.evidence.words import Words
from unbraid.axes.features import Vocabulary
from unbraid.reading.transcripts import MODEL
from unbraid.storage.tables import Row

NO_WORD = "<none>"
IN_THE_TEXT = "text"  # the channel of all sources but `ToolCalls`

WORD_IN_A_NAME = r"[A-Z]?[a-z]+|[A-Z]+\b"  # `minHeap` and `min_heap` both hold `heap`
ASSIGNMENTS = ("=", "+=", "-=", "++", "--")
MOST_USES = 12  # each use of a variable is paired with this many others
STEM = 4  # letters, which `sort`, `sorted` and `sortBy` share

MOST_TIMES, LINES_OF_A_REPLY, WORDS_OF_A_STOCK_REPLY = 4, 2, 8
# These marks stand in a feature where a tool's name would.
ANY_CODE, SAME_TOOL, OTHER_TOOL = "(code)", "(same)", "(other)"


@dataclass(frozen=True)
class Frames(Source):
    """The common words of sentences, with a blank for each other word, as in `<none> is`."""

    kept_words: int = 200  # the words that most prompts share


@dataclass(frozen=True)
class Code(Source):
    """The structure of code: its calls, nested blocks, recursion and uses of variables."""


@dataclass(frozen=True)
class ToolCalls(Source):
    """An agent's calls, their order, the replies, and what the agent did next."""


class Occurrences(NamedTuple):
    """Features in some segments. `name` and `segment` have an entry for each occurrence."""

    names: pl.Series
    name: Array  # an index into `names`
    segment: Array


def observe(
    channel: str, rows: pl.DataFrame, vocabulary: Vocabulary
) -> tuple[Segments, list[Occurrences]]:
    """Return the segments of the responses, and the features that a channel finds in them."""
    if channel != IN_THE_TEXT:
        return _tool_features(rows)
    text, found = _Text(Tokens.of(rows["response"]), vocabulary.common_words), list[Occurrences]()
    for source in vocabulary.evidence:
        match source:
            case Words():
                found += text.words()
            case Frames(kept_words):
                found += text.frames(kept_words)
            case Code():
                code = _Structure(text)
                found += [*code.names(), *code.blocks(), *code.recursion(), *code.lines()]
                found.append(code.uses())
            case Evidence():
                found.append(text.facts(source, rows))
    return text.sentences, found


class _Text:
    """Some responses, cut into tokens and sentences. A line of code counts as a sentence."""

    def __init__(self, tokens: Tokens, common_words: Sequence[str]) -> None:
        self.tokens, self.vocabulary = tokens, pl.Series([NO_WORD, *common_words], dtype=pl.String)
        # Each token's index in the vocabulary, or -1 if it is not a common word.
        self.word = indices(tokens.kinds["word"], self.vocabulary)[tokens.kind]
        self.is_unspaced = self.matches(f"^[{UNSPACED}]")
        self.opens_sentence = self._sentence_starts()
        self.sentence = self.opens_sentence.cumsum(dtype=np.int32) - 1  # of each token
        first = np.flatnonzero(self.opens_sentence)
        last = np.append(first[1:], len(tokens.row))[: len(first)] - 1
        start = tokens.end[first] - tokens["length"][first]
        self.sentences = Segments(tokens.row[first], start, tokens.end[last])

    def words(self) -> Iterator[Occurrences]:
        """Yield words and their pairs: anywhere, opening a sentence, and early in a response."""
        goes_on, opens = ~following(self.opens_sentence), firsts(self.tokens.row)
        places = {
            "word": np.ones_like(opens),
            "start": self.opens_sentence,
            "first": np.isin(self.sentence, self.sentence[opens], kind="table"),
            "opening": opens,
        }
        for kind, where in places.items():
            yield from (self.runs(kind, where, 1), self.runs(kind, where & goes_on, 2))
        # In a script without spaces, a token is one character, so runs of three count too.
        joined = self.is_unspaced & following(self.is_unspaced) & goes_on
        yield self.runs("word", joined & following(joined), 3)

    def frames(self, kept_words: int) -> Iterator[Occurrences]:
        """Yield the pairs of neighbours that have a blank, anywhere and opening a sentence."""
        first = np.where((self.word < 0) | (self.word > kept_words), 0, self.word)
        second = following(first)
        has_a_blank = ((first == 0) | (second == 0)) & ~following(self.opens_sentence)
        for kind, where in {"frame": True, "start": self.opens_sentence}.items():
            at = np.flatnonzero(has_a_blank & where)
            yield self.named(kind, [first[at], second[at]], at)

    def facts(self, source: Evidence, rows: pl.DataFrame) -> Occurrences:
        """Return a user's own features, each in the last sentence that starts no later."""
        own, starts = source.located(rows), in_one_order(self.sentences.row, self.sentences.start)
        sentence = starts.searchsorted(in_one_order(own.row, own.start), side="right") - 1
        kept = np.append(self.sentences.row, -1)[sentence] == own.row
        names = f"{type(source).__name__.lower()} " + own.names
        return Occurrences(names, own.name[kept], sentence[kept])

    def matches(self, pattern: str) -> Array:
        """Return whether each token, as it is written, holds the pattern."""
        return np.asarray(self.tokens.kinds["bare"].str.contains(pattern))[self.tokens.kind]

    def runs(self, kind: str, begins: Array, length: int) -> Occurrences:
        """Return a feature for each run of `length` tokens whose first is marked in `begins`."""
        at = np.flatnonzero(begins[: max(0, len(begins) + 1 - length)])
        return self.named(kind, [self.word[at + n] for n in range(length)], at)

    def named(self, kind: str, words: Sequence[Array], at: Array) -> Occurrences:
        """Return a feature at each token of `at`, named by up to four words, if all are common."""
        base, key, is_common = len(self.vocabulary), np.zeros(len(at), np.int64), at >= 0
        for each in words:
            key, is_common = key * base + each, is_common & (each >= 0)
        keys = pl.Series(key[is_common])
        distinct = keys.unique()
        name = keys.replace_strict(distinct, np.arange(len(distinct), dtype=np.int32))
        names = pl.repeat(kind, len(distinct), dtype=pl.String, eager=True)
        for n in reversed(range(len(words))):
            names = names + " " + self.vocabulary.gather(distinct // base**n % base)
        return Occurrences(names, name.to_numpy().astype(np.int32), self.sentence[at[is_common]])

    def _sentence_starts(self) -> Array:
        tokens, spaced, unspaced = self.tokens, self.tokens["spaced"], self.is_unspaced
        stops = tokens.is_one_of(*".!?…।؟")
        stops = stops | np.roll(stops, 1) & tokens.is_one_of(*"\"'”)") & ~spaced
        stops[np.roll(tokens.opens_line & tokens.is_one_of("0"), 1)] = False  # as in "1. First"
        after_a_stop = np.roll(stops, 1) & spaced & ~self.matches(r"^\p{Ll}")
        # Chinese and Japanese stops need no space after them, and Thai's stop is only a space.
        after_a_pause = np.roll(tokens.is_one_of(*"。\uff01\uff1f"), 1)
        after_a_pause |= np.roll(unspaced, 1) & unspaced & spaced
        return np.asarray(tokens.opens_line | after_a_stop | after_a_pause)


class _Structure:
    """The features of code. Apart from the calls, none depends on the names of variables."""

    def __init__(self, text: _Text) -> None:
        self.text, self.tokens = text, (tokens := text.tokens)
        self.code = code = Statements(tokens)
        self.is_indented = np.append(code.indent > 0, False)[code.number]
        self.is_a_variable = self._variables()
        # A statement's kind is its first word. For a function that may be any type or modifier.
        self.kind = np.where((code.defined >= 0).any(0), 0, text.word[code.heads])
        # A statement's shape is its first two tokens but for variables, or -1 if not indented.
        at = np.flatnonzero(self.is_indented & ~self.is_a_variable & (text.word >= 0))
        at = at[~tokens.is_one_of(*MEMBERS, "(", "}")[at]]
        leads = firsts(code.number[at])
        second = np.where(following(leads), 0, following(text.word[at]))
        self.shape = np.full((2, len(code.heads)), -1)
        self.shape[:, code.number[at[leads]]] = text.word[at[leads]], second[leads]

    def names(self) -> Iterator[Occurrences]:
        """Yield the names that are called, their stems, and the words inside compound names."""
        text, tokens = self.text, self.tokens
        yield text.runs("call", self.code.is_called, 1)
        at = np.flatnonzero(self.code.is_called & (tokens["length"] >= STEM))
        stems = "stem " + tokens.kinds["word"].str.head(STEM)
        yield Occurrences(stems, tokens.kind[at], text.sentence[at])
        at = np.flatnonzero(text.matches(r"[a-z][A-Z]|[a-zA-Z]_[a-zA-Z]"))
        words = tokens.kinds["bare"].gather(tokens.kind[at]).str.extract_all(WORD_IN_A_NAME)
        pieces = pl.DataFrame({"at": at, "word": words}).explode("word").drop_nulls()
        word = indices(pieces["word"].str.to_lowercase(), text.vocabulary)
        yield text.named("word", [word], pieces["at"].to_numpy())

    def blocks(self) -> Iterator[Occurrences]:
        """Yield the kinds of one, two or three nested blocks, such as `block for while`."""
        code, path = self.code, np.flatnonzero(self.code.opens_a_block)[None]  # [depth, blocks]
        for _ in range(3):
            yield self.text.named("block", [*self.kind[path]], code.heads[path[-1]])
            path = np.vstack([code.parent[path[0]], path])
            path = path[:, path[0] >= 0]

    def recursion(self) -> Iterator[Occurrences]:
        """Yield the recursive calls, and the shapes of the statements in recursive functions."""
        text, code = self.text, self.code
        calls, functions = code.recursion()
        own = code.number[calls]
        yield text.named("recursion", [], calls)
        yield text.named("recursion", [text.word[code.heads[own]]], calls)
        yield text.named("recursion-in", [self.kind[code.parent[own]]], calls)
        inside = code.within(functions)
        yield text.named("recursive", [*self.shape[:, inside]], code.heads[inside])

    def lines(self) -> Iterator[Occurrences]:
        """Yield each statement's shape, with the shape before it, and with its block's kind."""
        code, shape = self.code, self.shape
        own = np.flatnonzero(shape[0] >= 0)
        later = np.flatnonzero(~firsts(self.tokens.row[code.heads[own]]))
        above, below = own[later - 1], own[later]
        yield self.text.named("lines", [*shape[:, above], *shape[:, below]], code.heads[below])
        own = own[code.parent[own] >= 0]
        words = [self.kind[code.parent[own]], *shape[:, own]]
        yield self.text.named("inside", words, code.heads[own])

    def uses(self) -> Occurrences:
        """Return the pairs of uses of one variable, such as appending to it and popping."""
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

    def _variables(self) -> Array:
        """Return whether each token is a name that its response assigns, indexes or passes."""
        tokens, name, assigns = self.tokens, self.code.name, self.tokens.is_one_of(*ASSIGNMENTS)
        is_used = np.where(
            tokens.opens_line,
            following(tokens.is_one_of("[", *MEMBERS)),
            following(tokens.is_one_of(*"[,)]:", *MEMBERS) & ~tokens["spaced"]),
        )
        is_used |= following(assigns | tokens.is_one_of(":") & following(assigns))
        is_used &= tokens["letters"] & self.is_indented & ~tokens.is_one_of(*NOT_FUNCTIONS)
        return np.asarray(np.isin(name, name[is_used]) & ~self.code.is_called)

    def _single_uses(self) -> tuple[Array, Array]:
        """Return the tokens that use a variable, and [2, uses]: the words before or after each."""
        tokens, code = self.tokens, self.code
        word = np.where(self.is_a_variable, 0, self.text.word)
        at = np.flatnonzero(self.is_a_variable[:-2] & self.is_indented[:-2])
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


def _tool_features(rows: pl.DataFrame) -> tuple[Segments, list[Occurrences]]:
    events = [(n, *e) for n, row in enumerate(rows.iter_rows(named=True)) for e in _events(row)]
    places = np.array([(n, act.start, act.end) for n, act, _ in events], np.int32).reshape(-1, 3)
    names = pl.Series([name for _, _, own in events for name in own], dtype=pl.String)
    segment = np.repeat(np.arange(len(events)), [len(own) for _, _, own in events])
    return Segments(*places.T), [Occurrences(names, np.arange(len(names)), segment)]


def _events(row: Row) -> Iterator[tuple[Act, list[str]]]:
    """Yield each act of a response, with the names of its features."""
    (whole, acts), times, seen = acts_in(row), Counter[str](), set[str]()
    final = max((n for n, act in enumerate(acts) if act.role == MODEL), default=-1)
    last_tool, replies = None, list[str]()
    for n, act in enumerate(acts):
        said, tool = whole[act.start : act.end], act.tool
        if act.role != MODEL:
            # After plain text, a user's turn may be a person's, and only a stock one recurs whole.
            is_a_result = act.role != "user" or last_tool not in (None, NO_CALL)
            replies = _openings(said) if is_a_result else _first_words(said)
            yield act, [f"reply {each}" for each in replies]
            continue
        times[tool] += 1
        found = [f"does {tool}", f"then {last_tool} {tool}" if last_tool else f"begins {tool}"]
        found += [f"times {tool} {times[tool]}"] * (1 < times[tool] <= MOST_TIMES)
        found += [f"repeats {tool}"] * (said in seen) + [f"ends {tool}"] * (n == final)
        if n and acts[n - 1].role == MODEL:
            found.append(f"together {last_tool} {tool}")
        # A model may write a call and then make up its result.
        if n + 1 < len(acts) and acts[n + 1].role != MODEL:
            found += [f"awaits {tool}"]
            found += [f"awaits {ANY_CODE}"] * bool(re.search(LINE_OF_CODE, said))
        follows = SAME_TOOL if tool == last_tool else OTHER_TOOL
        found += [f"after {each} {follows}" for each in replies if "_" not in each]
        seen.add(said)
        last_tool, replies = tool, []
        yield act, found


def _first_words(reply: str) -> list[str]:
    words = WORD.findall(reply[:200].lower())[:WORDS_OF_A_STOCK_REPLY]
    return ["_".join(words)] if words else []


def _openings(reply: str) -> list[str]:
    """Return the first word, and the first two, of a reply's first and last lines."""
    lines, found = [line.strip() for line in reply.splitlines() if line.strip()], []
    for line in lines[:LINES_OF_A_REPLY] + lines[LINES_OF_A_REPLY:][-LINES_OF_A_REPLY:]:
        signs = "".join(line[:2].split()).strip("0123456789.")
        words = WORD.findall(line[:80].lower())[:2] or [signs or "0"]
        found += [words[0], "_".join(words)]
    return list(dict.fromkeys(found))
