"""One group's responses as tables of features, compared only within a prompt."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from unbraid.axes.features import RARE, Array, Features, words_in

MOST_NGRAMS, MOST_WORDS = 3000, 1000
# In fewer of the prompts, a feature's presence cannot be a choice that recurs.
LEAST_SHARE_VARYING = 0.05


@dataclass(frozen=True)
class Corpus:
    prompts: Array  # of each response, numbered from 0 without gaps
    lengths: Array
    keys: Array  # the n-grams that vary within prompts, sorted
    ngrams: csr_array  # their presence
    word_ids: Array  # the words that do
    counts: csr_array

    @classmethod
    def of(cls, words: Features, prompts: Array) -> "Corpus":
        found = np.concatenate([keys for keys, _ in words.ngrams()])
        keys, times = np.unique(found, return_counts=True)
        keys = keys[times >= max(3, LEAST_SHARE_VARYING * (prompts.max() + 1))]
        keys = np.union1d(keys, [RARE])
        ngrams, counts = words.presence(keys), words.counts()
        whole = cls(prompts, words.lengths, keys, ngrams, np.arange(counts.shape[1]), counts)
        some = whole._most_varied(ngrams, MOST_NGRAMS)
        word_ids = whole._most_varied(counts, MOST_WORDS)
        return cls(
            prompts, words.lengths, keys[some], ngrams[:, some], word_ids, counts[:, word_ids]
        )

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.prompts)

    @cached_property
    def overlaps(self) -> Array:
        """[n-grams, words]: where the word is part of the n-gram."""
        parts = np.array([(3 * words_in(key))[:3] for key in self.keys.tolist()]).reshape(-1, 3)
        return np.asarray((parts[:, :, None] == self.word_ids).any(1))

    def surplus(self) -> Array:
        """Each count beyond what the response's length and its prompt's rate would give.

        Else a long response, which has more of everything, would seem to have a strategy.
        """
        lengths = self.lengths.astype(np.float32)[:, None] + 1
        rates = self.totals(self.counts).toarray() / self.totals(lengths)
        beyond = self.counts.toarray() - rates[self.prompts] * lengths
        return self.centred(beyond * (lengths / lengths.mean() + 0.2) ** -0.5)

    def rows(self, kept: Array) -> "Corpus":
        prompts = np.unique(self.prompts[kept], return_inverse=True)[1]
        tables = {"ngrams": self.ngrams[kept], "counts": self.counts[kept]}
        return replace(self, prompts=prompts, lengths=self.lengths[kept], **tables)

    def half(self, rng: np.random.Generator) -> Array:
        """Which responses belong to a random half of the prompts."""
        return np.asarray(rng.permutation(len(self.sizes))[self.prompts] % 2 == 0)

    def totals(self, values: Array | csr_array) -> Any:
        """Sums over each prompt's responses: from [responses, columns] to [prompts, columns]."""
        return self._summing @ values

    @cached_property
    def _summing(self) -> csr_array:
        count = len(self.prompts)
        return csr_array((np.ones(count, np.float32), (self.prompts, np.arange(count))))

    def centred(self, values: Array) -> Array:
        """The values less their prompt's mean."""
        columns = values.reshape(len(values), -1).astype(np.float32)
        means = self.totals(columns) / self.sizes[:, None].astype(np.float32)
        return np.asarray(columns - means[self.prompts]).reshape(values.shape)

    def variances(self, table: csr_array) -> Array:
        """Each column's sum of squares about its prompts' means."""
        return np.asarray(table.power(2).sum(0) - (1 / self.sizes) @ self.totals(table).power(2))

    @cached_property
    def ngram_variances(self) -> Array:
        return self.variances(self.ngrams).clip(0)

    def correlations(self, values: Array) -> Array:
        """Each n-gram's correlation with `values`, within prompts."""
        centred = self.centred(values)
        spread = np.sqrt(self.ngram_variances * (centred @ centred) + 1e-6)
        return np.asarray(centred @ self.ngrams / spread)

    def _most_varied(self, table: csr_array, most: int) -> Array:
        by_prompt = self.totals(table.power(2)) - self.totals(table).power(2) / self.sizes[:, None]
        varying = (by_prompt > 1e-3).sum(0) >= max(3, LEAST_SHARE_VARYING * len(self.sizes))
        ranked = np.argsort(-self.variances(table) * varying, kind="stable")
        return np.sort(ranked[: min(most, int(varying.sum()))])
