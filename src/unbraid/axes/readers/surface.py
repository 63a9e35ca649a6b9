"""Readers of a response's surface: a layout, or the length."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from unbraid.axes.evidence.code_facts import LINE_OF_CODE
from unbraid.axes.evidence.tokens import UNSPACED, Array, Segments
from unbraid.axes.readers.base import Batch, Reader
from unbraid.axes.rules.phrases import pieces_matching

# A block that was cut off has no closing fence.
FENCED = re.compile(r"(```|~~~).*?(?:\1|\Z)|`[^`\n]+`", re.DOTALL)
# Outside a fence: lines that open with one # and lead straight to a line of code.
COMMENTS = re.compile(
    r"(?m)(?:^# .*\n)+(?=(?:import|from|def|class|for|while|if|with)\b.*(?::$|\bimport\b)"
    rf"|import \w|{LINE_OF_CODE.removeprefix('(?m)')})"
)


def without_code(text: str) -> str:
    """Replace the text's code and comments by filler of the same length, so that offsets stay."""
    for pattern in (FENCED, COMMENTS):
        text = pattern.sub(lambda found: "x" * (len(found[0]) - 1) + found[0][-1], text)
    return text


def count_words(texts: pl.Series) -> Array:
    """Count the words between spaces. In a script without spaces, each character is a word."""
    counts = texts.str.count_matches(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")
    return counts.to_numpy().astype(np.int32)


@dataclass(frozen=True, eq=False)
class PatternReader(Reader):
    """Gives the value 1 where the pattern occurs.

    The pattern is for polars, whose engine takes linear time, and is many times as fast as `re`.
    """

    pattern: str
    skips_code: bool = False  # in which Markdown's signs mean other things

    def read(self, batch: Batch) -> Array:
        return np.asarray(np.eye(2)[self.holds(batch.rows["response"]).astype(int)])

    def holds(self, texts: pl.Series) -> Array:
        return self._searched(texts).str.contains(self.pattern).to_numpy()

    def spans(self, batch: Batch, values: Array) -> dict[int, Segments]:
        rows = np.flatnonzero(values == 1)
        texts = self._searched(batch.rows["response"].gather(rows))
        found = pieces_matching(texts.str.replace_all("\0", "\1", literal=True), self.pattern)
        row, start, end = (found[name].to_numpy() for name in Segments._fields)
        return {1: Segments(rows[row], start, end)}

    def _searched(self, texts: pl.Series) -> pl.Series:
        if not self.skips_code:
            return texts
        rows = (texts.str.contains(self.pattern) & texts.str.contains("[`#]|~~~")).arg_true()
        prose = pl.Series(map(without_code, texts.gather(rows)), dtype=pl.String)
        return texts.clone().scatter(rows, prose)


@dataclass(frozen=True, eq=False)
class LengthReader(Reader):
    """Gives the value 1 to a response of more than so many words."""

    words: int

    def read(self, batch: Batch) -> Array:
        return np.asarray(np.eye(2)[(count_words(batch.rows["response"]) > self.words).astype(int)])

    def spans(self, batch: Batch, values: Array) -> dict[int, Segments]:
        return {}
