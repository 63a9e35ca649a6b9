"""Texts as a taught axis sees them: once whole, and once sentence by sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize

from unbraid.axes.evidence.encoder import Encoder
from unbraid.axes.evidence.ngrams import HashedWords, leading_bits
from unbraid.axes.evidence.tokens import Array, Segments, ones_at, totals
from unbraid.axes.rules.phrases import sentences_of

TERM_BITS = 21  # a term is a word, a word's stem or a pair of words, hashed to this many bits
# The size of these features, where a typical text's terms together have the size 1.
OF_LENGTH, OF_ENCODER = 0.17, 0.7


class Extracted(NamedTuple):
    """What is read from some texts, before any scaling."""

    sentences: Segments
    in_texts: csr_array  # [texts, terms], with 1 where the text has the term
    in_sentences: csr_array
    log_length: Array  # [texts]
    vectors: Array  # [sentences, the encoder's width, or 0]

    @classmethod
    def of(cls, texts: pl.Series, encoder: Encoder | None) -> "Extracted":
        places, strings = sentences_of(texts.fill_null(""))
        words = HashedWords.of(strings)
        has_a_stem = words.stem > 0
        terms = np.concatenate([words.word, words.ngrams(2), words.stem[has_a_stem]])
        terms = leading_bits(terms, TERM_BITS)
        sentence = np.concatenate([words.sentence, words.sentence, words.sentence[has_a_stem]])
        # The blanks over a transcript's other turns are not counted.
        length = np.bincount(places.row, places.end - places.start, len(texts))
        return cls(
            places,
            ones_at(places.row[sentence], terms, (len(texts), 2**TERM_BITS)),
            ones_at(sentence, terms, (len(strings), 2**TERM_BITS)),
            np.log1p(length),
            encoder.encode(strings.to_list()) if encoder else np.zeros((len(strings), 0)),
        )


class Rows(NamedTuple):
    """The inputs of one linear model: a row for each text, or for each sentence."""

    terms: csr_array
    dense: Array  # a constant, any length, and any vector from the encoder

    def take(self, rows: Array) -> "Rows":
        return Rows(self.terms[rows], self.dense[rows])


class Features(NamedTuple):
    texts: Rows
    sentences: Rows
    owner: Array  # [sentences]: the index of each sentence's text

    def take(self, texts: Array) -> "Features":
        """Return the features of the texts at these indices, in this order."""
        first, end = self.owner.searchsorted(texts), self.owner.searchsorted(texts, "right")
        owner = np.repeat(np.arange(len(texts)), counts := end - first)
        sentences = np.arange(len(owner)) + (end - counts.cumsum())[owner]
        return Features(self.texts.take(texts), self.sentences.take(sentences), owner)


@dataclass(frozen=True)
class Scaling:
    """The means of the table that an axis was taught on. They scale any text's features."""

    terms_in_a_text: float
    terms_in_a_sentence: float
    log_length: float
    spread_of_log_length: float
    vector: Sequence[float]

    @classmethod
    def fit(cls, texts: Extracted) -> "Scaling":
        counts = (e.nnz / max(1, e.shape[0]) + 1 for e in (texts.in_texts, texts.in_sentences))
        vector = texts.vectors.sum(0) / max(1, len(texts.vectors))
        lengths = float(texts.log_length.mean()), max(0.1, float(texts.log_length.std()))
        return cls(next(counts), next(counts), *lengths, vector.tolist())

    def features(self, texts: Extracted) -> Features:
        count, owner = len(texts.log_length), texts.sentences.row
        length = ((texts.log_length - self.log_length) / self.spread_of_log_length).clip(-3, 3)
        vectors = (texts.vectors - self.vector).astype(np.float32)
        whole = [np.ones(count), OF_LENGTH * length, _of_size(totals(owner, vectors, count))]
        single = [np.ones(len(owner)), _of_size(vectors)]
        return Features(
            Rows(_scaled(texts.in_texts, self.terms_in_a_text), _joined(whole)),
            Rows(_scaled(texts.in_sentences, self.terms_in_a_sentence), _joined(single)),
            owner,
        )


def shared_terms(features: Features, examples: Array, weights: Array) -> Array:
    """Return, for each text, the largest share of any example's weighted terms that it has.

    `examples` are indices of texts. The terms of a single sentence must stand in one sentence.
    """
    shares = np.zeros(features.texts.terms.shape[0])
    texts, sentences = (each.terms.sign() for each in features[:2])
    for example in examples:
        own = weights * texts[[example]].toarray()[0]
        own /= own.sum() or 1
        if (features.owner == example).sum() > 1:
            shares = np.maximum(shares, texts @ own)
        else:
            np.maximum.at(shares, features.owner, sentences @ own)
    return shares


def _scaled(terms: csr_array, usual_count: float) -> csr_array:
    """Scale each row halfway towards unit length, so that a term counts in a long text too."""
    counts = np.diff(terms.indptr)
    sizes = np.repeat(((counts + usual_count) / 2) ** -0.5, counts).astype(np.float32)
    return csr_array((sizes, terms.indices, terms.indptr), terms.shape)


def _of_size(vectors: Array) -> Array:
    return np.asarray(OF_ENCODER * normalize(vectors)) if vectors.size else vectors


def _joined(columns: list[Array]) -> Array:
    return np.column_stack(columns).astype(np.float32)
