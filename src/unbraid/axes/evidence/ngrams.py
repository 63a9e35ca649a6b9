"""The words of sentences as hashes, from which n-grams of any length are made with no vocabulary.

Taught axes store weights by these hashes, so a change to them needs a migration.
"""

import zlib
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from unbraid.axes.evidence.tokens import Array, Tokens, firsts

STEM = 4  # letters
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it loses no information


@dataclass(frozen=True)
class HashedWords:
    """The words and signs of some sentences. Case is ignored, and all numbers are alike."""

    sentence: Array
    word: Array
    stem: Array  # the hash of a word's first letters; 0 for a shorter word
    has_letters: Array

    @classmethod
    def of(cls, sentences: pl.Series) -> "HashedWords":
        tokens = Tokens.of(sentences)
        words = tokens.kinds["word"]
        stems = _hashes(words.str.head(STEM) + "-") * (words.str.len_chars() >= STEM).to_numpy()
        return cls(tokens.row, _hashes(words)[tokens.kind], stems[tokens.kind], tokens["letters"])

    def masked(self, is_masked: Array) -> "HashedWords":
        """Return these words with one placeholder in place of all the flagged ones."""
        return replace(self, word=np.where(is_masked, _MIXER, self.word))

    def ngrams(self, n: int) -> Array:
        """Return the hash of the n-gram that ends at each word. It stops at a sentence's start."""
        hashes, opens = self.word, firsts(self.sentence)
        for _ in range(n - 1):
            before = np.where(opens, np.uint64(1), np.roll(hashes, 1))
            hashes = ((before ^ (before >> np.uint64(29))) * _MIXER + self.word) * _MIXER
        return hashes


def leading_bits(hashes: Array, bits: int) -> Array:
    """Shorten hashes to integers below 2**bits."""
    return (hashes >> np.uint64(64 - bits)).astype(np.int64)


def _hashes(words: pl.Series) -> Array:
    # The hash of polars differs between its versions.
    return np.array([zlib.crc32(word.encode()) + 1 for word in words], np.uint64) * _MIXER
