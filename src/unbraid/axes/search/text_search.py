"""Common choices: stable splits that beat a null, joined where they exclude each other."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from unbraid.axes.features import Array
from unbraid.axes.readers.splits import Split, SplitReader
from unbraid.axes.search.candidate import Candidate, SearchContext
from unbraid.axes.search.corpus import Corpus
from unbraid.axes.search.splits import holds_in, splits_of
from unbraid.axes.search.wordings import with_wordings_joined
from unbraid.settings.schema import Discover

MOST_CANDIDATES = 24
LEAST_MULTIPLE_OF_NULL = 2.5  # of the strength of the best split in shuffled words
HALVINGS = 2  # stability is the mean over this many
# Splits exclude each other if they meet under this share of the times that chance would give,
MOST_OVERLAP = 0.1
FEWEST_EXPECTED_TOGETHER = 8  # and chance gives this many; with fewer, never meeting says nothing


def text_axes(context: SearchContext) -> list[Candidate]:
    """The candidates that are accepted, and then those that are rejected."""
    words, corpus, settings, rng = context.features, context.corpus, context.settings, context.rng

    def search(some: Corpus) -> list[Split]:
        found = splits_of(some, settings["least_share"], rng)
        return list(islice(found, MOST_CANDIDATES))

    null = search(Corpus.of(words.shuffled(corpus.prompts, rng), corpus.prompts))
    by_chance = max((split.strength for split in null), default=0.0)
    needed = max(settings["least_strength"], LEAST_MULTIPLE_OF_NULL * by_chance)
    halves = [corpus.half(rng) for _ in range(HALVINGS)]
    rivals = [
        [_indicators(search(corpus.rows(rows)), corpus, settings) for rows in (first, ~first)]
        for first in halves
    ]
    stability_of, rejected = {}, []
    for split in search(corpus):
        stability = float(np.mean([_stability(holds_in(corpus, split), *pair) for pair in rivals]))
        if split.strength < needed:
            missed = f"strength {split.strength:.2f}, where {needed:.2f} is needed"
        elif stability < settings["least_stability"]:
            missed = f"stability {stability:z.2f}, where {settings['least_stability']} is needed"
        else:
            stability_of[split] = stability
            continue
        reader = SplitReader((split,), (1, 0))
        rejected.append(Candidate(context, reader, "text", stability, split.strength, missed))
    accepted = []
    for reader in _joined(list(stability_of), corpus, settings):
        stability = min(stability_of[split] for split in reader.splits)
        strength = max(split.strength for split in reader.splits)
        reader = _by_frequency(reader, corpus)
        axis = Candidate(context, reader, "text", stability, strength)
        accepted.append(with_wordings_joined(axis))
    return accepted + rejected


def _by_frequency(reader: SplitReader, corpus: Corpus) -> SplitReader:
    shares = reader.probabilities(corpus.ngrams, corpus.keys).mean(0)
    return reader.renumbered(np.argsort(-shares, kind="stable").argsort().tolist())


def _joined(splits: Sequence[Split], corpus: Corpus, settings: Discover) -> list[SplitReader]:
    """Splits that all but never hold together are values of one axis."""
    if not splits:
        return []
    holds = np.array([holds_in(corpus, split) for split in splits], np.float32)
    on_prompt = corpus.totals(holds.T)
    by_chance, together = (on_prompt.T / corpus.sizes) @ on_prompt, holds @ holds.T
    exclude = (by_chance >= FEWEST_EXPECTED_TOGETHER) & (by_chance >= together / MOST_OVERLAP)
    axes: list[list[int]] = []
    for new in range(len(splits)):
        if fitting := [axis for axis in axes if exclude[new, axis].all()]:
            fitting[0].append(new)
        else:
            axes.append([new])
    readers = []
    for axis in axes:
        none = 1 - holds[axis].max(0).mean()
        count = len(axis) + int(len(axis) == 1 or none >= settings["least_share"] / 2)
        readers.append(SplitReader(tuple(splits[each] for each in axis), tuple(range(count))))
    return readers


def _indicators(splits: Sequence[Split], corpus: Corpus, settings: Discover) -> list[Array]:
    """Each split, and each "none of them": another search may reach three values by another two."""
    found = []
    for reader in _joined(splits, corpus, settings):
        holds = [holds_in(corpus, split) for split in reader.splits]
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
