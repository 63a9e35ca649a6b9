"""The search for the contrast itself: phrases that tell one model, or window of steps, from others.

The ordinary search compares responses to one prompt, so it misses a behaviour that is absent early
and universal late. Here a phrase is chosen for how it goes with a set of levels, beyond what the
length and the axes so far explain. That choice flatters it, so it is made on half of the prompts,
and the phrase is measured only on the others.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.linalg import orth

from unbraid.axes.axis import CONTRAST, LAYOUT, WORDING, Axis
from unbraid.axes.features import Array
from unbraid.axes.measures import length_basis, yes_or_no_axis
from unbraid.axes.readers.surface import count_words
from unbraid.axes.search.phrases import START, as_written, phrase_table, reader_of
from unbraid.axes.search.typical import quoted
from unbraid.reading.levels import Series, Sides

MOST_TRIED = 12  # phrases in one search. The comparison corrects for all, kept or not.
FEWEST_PROMPTS = 4  # that have a phrase
LEAST_Z, LEAST_Z_ELSEWHERE = 3.0, 2.0  # on the prompts that choose it, and on the others
SHORTLIST = 100  # of pairs of a phrase and a contrast, which get the slower test over prompts
LEAST_NOVELTY = 0.3  # the share of a phrase's variance that the known axes must leave
# Correlations with a phrase: of another wording of it, and of a phrase that vouches for it.
ALIKE, GOES_WITH = 0.5, 0.3
MOST_WORDINGS, MOST_MARKERS, FEWEST_WITNESSES = 3, 6, 2


@dataclass(frozen=True)
class Sample:
    """Some responses of one group."""

    rows: Array  # their places in the table
    texts: pl.Series
    prompts: Array  # numbered from 0

    def weights(self, series: Series, sides: Sides) -> Array:
        """Which side each response is on, less the mean: its prompt's, if prompts are shared."""
        level = series.of_response(self.rows)
        before, after = (side[level] & (level >= 0) for side in sides)
        counts = np.array([np.bincount(self.prompts, side) for side in (before, after)])
        if is_paired(counts > 0):
            mean = (counts[1] / counts.sum(0).clip(1))[self.prompts]
        else:
            mean = counts[1].sum() / max(1, counts.sum())
        return np.asarray((after - mean) * (before | after), np.float32)

    def z(self, weights: Array, values: Array) -> float:
        """How surely the values go with the weights, where each prompt counts as one trial."""
        if not weights.any():
            return 0.0
        centred = values - np.average(values, weights=weights != 0)
        by_prompt = np.bincount(self.prompts, weights * centred)
        # The second keeps a few responses that merely lack a rare phrase from seeming to agree.
        variance = max(by_prompt @ by_prompt, weights @ weights * centred[weights != 0].var())
        return float(by_prompt.sum() / np.sqrt(variance + 1e-9))


def is_paired(is_present: Array) -> bool:
    """Whether two sides share enough prompts to be compared on those alone. It is [2, prompts]."""
    return bool(is_present.all(0).sum() >= max(2, is_present.sum(1).min() / 2))


class _Choice(NamedTuple):
    phrase: int
    contrast: int
    sign: float


def contrast_axes(
    searched: Sample, others: Sample, known: Array, series: Sequence[Series]
) -> Iterator[Axis]:
    """The phrases that are chosen on `searched`, and that differ in the same way on `others`.

    `known` is [searched responses, any], with a column for each value of the axes so far.
    """
    levels = [(each, each.of_response(searched.rows)) for each in series]
    contrasts = [(e, s) for e, own in levels for s in e.levels.contrasts(np.unique(own[own >= 0]))]
    if not contrasts:
        return
    weights = np.column_stack([searched.weights(*each) for each in contrasts])
    search, words = _Search(searched, weights, known), count_words(others.texts)
    for _ in range(MOST_TRIED):
        if not (choice := search.best()):
            return
        phrases = search.wordings(choice)
        reader = reader_of(phrases)
        markers = search.companions(reader.holds(searched.texts))
        search.take(choice, reader.holds(searched.texts))
        has = reader.holds(others.texts)
        z = others.z(others.weights(*contrasts[choice.contrast]), has)
        if choice.sign * z >= LEAST_Z_ELSEWHERE:
            # "to" says all that "to solve" would add.
            needed = (e for e in phrases if sum(f" {o} " in f" {e} " for o in phrases) == 1)
            names = {as_written(each, searched.texts): each.startswith(START) for each in needed}
            shown = [each.replace(START, "").replace("0", "N").strip() for each in markers]
            has_words = any(_has_letters(each.replace("N", "")) for each in names)
            explained_by = _explanation(phrases, markers) if has_words else LAYOUT
            name = " or ".join(quoted(e) + " at the start" * opens for e, opens in names.items())
            yield yes_or_no_axis(
                name, reader, has, words, CONTRAST, explained_by, shown[:MOST_MARKERS]
            )


def _has_letters(phrase: str) -> bool:
    return bool(re.search(r"[^\W\d_]", phrase.replace(START, "")))


def _explanation(phrases: Sequence[str], companions: Sequence[str]) -> str | None:
    """A phrase is taken for a strategy only if other words come and go with it."""
    own = set(" ".join(phrases).split(" "))
    witnesses = [each for each in companions if own.isdisjoint(each.split(" "))]
    return WORDING if len(witnesses) < FEWEST_WITNESSES else None


class _Search:
    """Forward selection. All that is known, and each phrase once taken, is regressed out."""

    def __init__(self, sample: Sample, weights: Array, known: Array) -> None:
        self._sample, self._raw_weights, self._weights = sample, weights, weights.copy()
        self._names, self._table = phrase_table(sample.texts, sample.prompts, FEWEST_PROMPTS)
        self._counts = self._table.sum(0)
        self._variances = self._counts * (1 - self._counts / len(weights))
        self._left = self._counts.astype(float)  # each phrase's sum of squares, beyond the basis
        self._products = self._table.T @ weights  # [phrases, contrasts], likewise
        self._basis = np.zeros((len(weights), 0), np.float32)
        # Of phrases that tell about as well, more words and real words make the better name.
        self._legibility = np.array(
            [1 + 0.02 * name.count(" ") + 0.1 * _has_letters(name) for name in self._names]
        )
        lengths = length_basis(count_words(sample.texts))
        self._regress_out(np.column_stack([np.ones(len(weights)), known]))
        # A behaviour that makes responses longer is no less new for that.
        left_by_axes = self._left.copy()
        self._regress_out(lengths)
        self._of_length = left_by_axes - self._left
        self._lengths = orth(np.column_stack([np.ones(len(weights)), lengths]), 1e-5)

    def best(self) -> _Choice | None:
        is_new = self._left + self._of_length > LEAST_NOVELTY * self._variances + 0.5
        spreads = np.outer(np.sqrt(self._left.clip(0) + 1), np.linalg.norm(self._weights, axis=0))
        fits = np.abs(self._products) / (spreads + 1e-3) * (is_new * self._legibility)[:, None]
        contrast_of, best, most = fits.argmax(1), None, 0.0
        for phrase in np.argsort(-fits.max(1), kind="stable")[: min(SHORTLIST, is_new.sum())]:
            contrast, has = int(contrast_of[phrase]), self._column(phrase)
            raw = self._raw_weights[:, contrast]
            z = self._sample.z(raw, has)
            beyond = self._sample.z(self._weights[:, contrast], self._beyond(has))
            # It must differ as it stands too, since that is how it will be reported.
            sure = min(abs(z), beyond * np.sign(z))
            plain_fit = abs(raw @ has) / np.sqrt(raw @ raw * self._variances[phrase] + 1e-6)
            merit = np.sqrt(plain_fit * fits[phrase, contrast])
            if sure >= LEAST_Z and merit > most:
                best, most = _Choice(int(phrase), contrast, float(np.sign(z))), merit
        return best

    def wordings(self, choice: _Choice) -> list[str]:
        """The phrase, and any that mostly come with it and make its contrast sharper."""
        weights = choice.sign * self._raw_weights[:, choice.contrast]
        chosen, has = [choice.phrase], self._column(choice.phrase)

        def sharpness(values: Array) -> float:
            return float(weights @ values / (values.std() + 1e-6))

        while len(chosen) < MOST_WORDINGS:
            alike = self._correlations(has)
            near = [n for n in np.argsort(-alike)[:SHORTLIST].tolist() if alike[n] >= ALIKE]
            joined = {n: sharpness(np.maximum(has, self._column(n))) for n in near}
            best = max(joined, key=joined.__getitem__, default=None)
            if best is None or joined[best] < 1.1 * sharpness(has):
                break
            chosen, has = [*chosen, best], np.maximum(has, self._column(best))
        return [self._names[n] for n in chosen]

    def companions(self, has: Array) -> list[str]:
        """The phrases that go with it at a given length, best first, each with some new word."""
        alike, seen, found = self._correlations(has), set[str](), []
        for n in np.argsort(-alike * self._legibility, kind="stable")[:SHORTLIST].tolist():
            if alike[n] >= GOES_WITH and not seen.issuperset(words := self._names[n].split(" ")):
                seen.update(words)
                found.append(self._names[n])
        return found

    def take(self, choice: _Choice, has: Array) -> None:
        self._legibility[choice.phrase] = 0  # its wordings together may leave some of it
        self._regress_out(has[:, None])

    def _column(self, phrase: int) -> Array:
        return np.asarray(self._table[:, [phrase]].toarray()[:, 0])

    def _correlations(self, has: Array) -> Array:
        own = has - self._lengths @ (has @ self._lengths)
        return np.asarray(own @ self._table / np.sqrt(self._variances * (own @ own) + 1e-6))

    def _beyond(self, values: Array) -> Array:
        return np.asarray(values - self._basis @ (self._basis.T @ values))

    def _regress_out(self, columns: Array) -> None:
        vectors, sizes, _ = np.linalg.svd(self._beyond(columns.astype(float)), full_matrices=False)
        new = vectors[:, sizes > 0.05].astype(np.float32)
        of_phrases, of_weights = self._table.T @ new, new.T @ self._weights
        self._left -= (of_phrases**2).sum(1)
        self._products -= of_phrases @ of_weights
        self._weights -= new @ of_weights
        self._basis = np.column_stack([self._basis, new])
