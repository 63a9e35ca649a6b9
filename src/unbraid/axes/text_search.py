"""Axes in the text alone: stable splits that beat a null, joined where they exclude each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import softmax

from unbraid.axes.axis import Axis, Searched
from unbraid.axes.corpus import Corpus
from unbraid.axes.paraphrases import paraphrases
from unbraid.axes.splits import Split, splits_of
from unbraid.axes.words import Array, Words
from unbraid.settings.schema import Discover

FEWEST_EXPECTED_TOGETHER = 8  # responses; with fewer, never meeting says nothing


@dataclass(frozen=True)
class TextReader:
    """h(z|y): a softmax over its splits and "none of them", each of which belongs to a value."""

    splits: tuple[Split, ...]
    value_of: tuple[int, ...]  # for each split and then, if it is a value, for none

    @property
    def keys(self) -> Array:
        return np.unique(np.concatenate([split.keys for split in self.splits]))

    def probabilities(self, ngrams: Array, keys: Array) -> Array:
        logits = [split.log_odds(ngrams, keys) for split in self.splits]
        logits = [*logits, np.zeros_like(logits[0])][: len(self.value_of)]
        shares = softmax(np.column_stack(logits), axis=1)
        return np.asarray(shares @ np.eye(max(self.value_of) + 1)[list(self.value_of)])

    def read(self, words: Words, sample_ids: Sequence[str]) -> Array:
        return self.probabilities(words.presence(self.keys), self.keys)

    def stored(self) -> dict[str, Any]:
        splits = [[e.keys.tolist(), e.weights.tolist(), e.bias, e.strength] for e in self.splits]
        return {"splits": splits, "value_of": self.value_of}

    def values(self, corpus: Corpus) -> Array:
        return np.asarray(self.probabilities(corpus.ngrams, corpus.keys).argmax(1))

    def renumbered(self, numbers: Sequence[int]) -> TextReader:
        return replace(self, value_of=tuple(numbers[value] for value in self.value_of))


def text_axes(searched: Searched) -> list[Axis]:
    """Those accepted, and then those rejected."""
    words, corpus, settings, rng = searched.words, searched.corpus, searched.settings, searched.rng

    def search(some: Corpus) -> list[Split]:
        found = splits_of(some, settings["least_share"], rng)
        return list(islice(found, settings["most_candidates"]))

    null = search(Corpus.of(words.shuffled(corpus.prompts, rng), corpus.prompts))
    by_chance = max((split.strength for split in null), default=0.0)
    needed = max(settings["least_strength"], settings["least_multiple_of_null"] * by_chance)
    halves = [corpus.half(rng) for _ in range(settings["halvings"])]
    rivals = [
        [_indicators(search(corpus.rows(rows)), corpus, settings) for rows in (first, ~first)]
        for first in halves
    ]
    stability_of, rejected = {}, []
    for split in search(corpus):
        stability = float(np.mean([_stability(split.holds(corpus), *pair) for pair in rivals]))
        if split.strength < needed:
            missed = f"strength {split.strength:.2f}, where {needed:.2f} is needed"
        elif stability < settings["least_stability"]:
            missed = f"stability {stability:z.2f}, where {settings['least_stability']} is needed"
        else:
            stability_of[split] = stability
            continue
        reader = TextReader((split,), (1, 0))
        rejected.append(Axis(searched, reader, "text", stability, split.strength, missed))
    accepted = []
    for reader in _joined(list(stability_of), corpus, settings):
        stability = min(stability_of[split] for split in reader.splits)
        strength = max(split.strength for split in reader.splits)
        reader = _by_frequency(reader, corpus)
        accepted.append(_by_meaning(Axis(searched, reader, "text", stability, strength), reader))
    return accepted + rejected


def _by_meaning(axis: Axis, reader: TextReader) -> Axis:
    """Values that are one thing in other words become one."""
    settings, words = axis.searched.settings, axis.searched.words
    if not settings["embedding_model"] or axis.count < 3 or axis.explained_by == "opening":
        return axis
    sentences = [" ".join(map(words.text, marker.phrases)) for marker in axis.markers]
    least_cosine = settings["least_cosine_of_paraphrases"]
    numbers = paraphrases(sentences, settings["embedding_model"], least_cosine)
    if max(numbers) in (0, axis.count - 1):
        return axis
    joined = _by_frequency(reader.renumbered(numbers), axis.searched.corpus)
    return replace(axis, reader=joined, finer=axis)


def _by_frequency(reader: TextReader, corpus: Corpus) -> TextReader:
    shares = reader.probabilities(corpus.ngrams, corpus.keys).mean(0)
    return reader.renumbered(np.argsort(-shares, kind="stable").argsort().tolist())


def _joined(splits: Sequence[Split], corpus: Corpus, settings: Discover) -> list[TextReader]:
    """Splits that all but never hold together are values of one axis."""
    holds = [split.holds(corpus).astype(np.float32) for split in splits]

    def exclude(a: int, b: int) -> bool:
        by_chance = (corpus.totals(holds[a]) * corpus.totals(holds[b]) / corpus.sizes).sum()
        together = holds[a] @ holds[b]
        return bool(FEWEST_EXPECTED_TOGETHER <= by_chance >= together / settings["most_overlap"])

    axes: list[list[int]] = []
    for new in range(len(splits)):
        if fitting := [axis for axis in axes if all(exclude(new, old) for old in axis)]:
            fitting[0].append(new)
        else:
            axes.append([new])
    readers = []
    for axis in axes:
        none = 1 - np.max([holds[each] for each in axis], axis=0).mean()
        count = len(axis) + int(len(axis) == 1 or none >= settings["least_share"] / 2)
        readers.append(TextReader(tuple(splits[each] for each in axis), tuple(range(count))))
    return readers


def _indicators(splits: Sequence[Split], corpus: Corpus, settings: Discover) -> list[Array]:
    """Each split, and each "none of them": another search may reach three values by another two."""
    found = []
    for reader in _joined(splits, corpus, settings):
        holds = [split.holds(corpus) for split in reader.splits]
        found += [*holds, *~np.logical_or.accumulate(holds)[1:]]
    return found


def _stability(own: Array, first: Sequence[Array], second: Sequence[Array]) -> float:
    """The least agreement between a split and its best matches in two halves' searches."""
    if not (first and second):
        return 0.0
    a, b = (max(half, key=lambda each: _agreement(own, each)) for half in (first, second))
    return min(_agreement(own, a), _agreement(own, b), _agreement(a, b))


def _agreement(a: Array, b: Array) -> float:
    """The adjusted Rand index, written out for two-way splits since it is needed so often."""
    both, in_a, in_b, total = (float(np.count_nonzero(e)) for e in (a & b, a, b, a | True))
    cells = np.array([[both, in_a - both], [in_b - both, total - in_a - in_b + both]])
    inside, rows, columns = ((n * (n - 1)).sum() for n in (cells, cells.sum(1), cells.sum(0)))
    expected = rows * columns / (total * (total - 1))
    return float((inside - expected) / max((rows + columns) / 2 - expected, 1e-9))
