"""Finds the groups of unusual responses that are new in later steps."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypedDict

import numpy as np
from scipy.sparse import csr_array

from unbraid.analysis.estimates import Array
from unbraid.analysis.unusual import onsets
from unbraid.analysis.unusual.oddness import RARE, Oddness, Texts
from unbraid.axes.evidence.tokens import flags, ones_at
from unbraid.reading.levels import Series

WORDING, PATTERN, PHRASE = "wording", "pattern", "phrase"
MOST_NEW_GROUPS = 3
ERROR_RATE = 0.01  # for all of a table's new groups together


class NewGroup(TypedDict):
    """A group that appears from some step on, beyond chance. All counts are of the rows read."""

    group: int
    kind: str
    by: str  # the column of steps
    within: str | None  # the run, if there are several
    first_step: str  # the level's label
    since: str  # the same in words, such as "step 17"
    is_rewarded: bool  # only rewarded responses were tested, and are counted
    responses: int
    prompts: int
    out_of: int  # responses from the first step on
    earlier: int
    earlier_out_of: int
    p_value: float
    example: str
    phrase: str | None  # the words that all its members have, if that is what made the group


class Appearance(NamedTuple):
    """A set of responses that appears late, and the responses among which it was tested."""

    kind: str
    series: Series
    is_rewarded: bool
    population: onsets.Population
    onset: onsets.Onset
    sentence: Array  # [responses]: the odd place
    phrase: str | None = None


def late_sets(
    texts: Texts,
    oddness: dict[str, Oddness],
    every_series: Sequence[Series],
    is_rewarded: Array,
    error_rate: float,
) -> Iterator[Appearance]:
    """Yield the sets that appear late beyond chance, among all responses or the rewarded."""
    if not (every_series and len(texts.strings)):
        return
    count, in_table = len(texts.rows), texts.rows["row"].to_numpy()
    phrases = texts.rare_phrases()
    sentences = np.arange(len(texts.strings))
    with_phrases = flags(
        phrases.in_sentences @ ones_at(sentences, texts.places.row, (len(sentences), count))
    )
    lengths = np.log1p(np.bincount(texts.places.row, None, count))
    adjusted = {kind: _beyond_length(each.scores, lengths) for kind, each in oddness.items()}
    adjusted[WORDING][~texts.has_rare_words(oddness[WORDING].sentence)] = -np.inf
    sizes = np.bincount(texts.places.row, texts.places.end - texts.places.start, count) + 1
    choices = [False, True] if is_rewarded.any() else [False]
    error_rate /= len(every_series) * len(choices) * (len(oddness) + 1)
    for series in every_series:
        step = series.of_response(in_table)
        rare = np.flatnonzero(with_phrases @ (step >= 0) <= RARE * (step >= 0).sum())
        for needs_a_reward in choices:
            row = np.flatnonzero((step >= 0) & (is_rewarded | (not needs_a_reward)))
            if len(np.unique(step[row])) < 2:
                continue
            cell = np.unique(texts.prompt[row] << 32 | step[row], return_inverse=True)[1]
            about = series, needs_a_reward, (population := onsets.Population(row, cell, step[row]))
            for kind, scores in adjusted.items():
                sets = onsets.highest_sets(scores, population)
                if onset := onsets.clearest_onset(sets, population, np.ones(count), error_rate):
                    yield Appearance(kind, *about, onset, oddness[kind].sentence)
            if onset := onsets.clearest_onset(with_phrases[rare], population, sizes, error_rate):
                which = int(rare[onset.which])
                places = _places_of(texts, phrases.in_sentences[[which]])
                yield Appearance(PHRASE, *about, onset, places, texts.in_words(phrases, which))


def _beyond_length(scores: Array, lengths: Array) -> Array:
    """Subtract what the length explains: a longer response has more chances of an odd sentence.

    The slope is fitted without the highest scores, since an added odd sentence adds length too.
    """
    is_usual = scores <= np.quantile(scores, 1 - RARE)
    centred = lengths[is_usual] - lengths[is_usual].mean()
    slope = centred @ scores[is_usual] / (centred @ centred + 1e-6)
    return np.asarray(scores - max(slope, 0) * lengths)


def _places_of(texts: Texts, phrase: csr_array) -> Array:
    """Return for each response the first sentence with the phrase, or -1."""
    result, sentences = np.full(len(texts.rows), -1), np.sort(phrase.indices)[::-1]
    result[texts.places.row[sentences]] = sentences
    return result


def distinct_groups(texts: Texts, found: Iterable[Appearance]) -> list[Appearance]:
    """Keep the fullest groups, but none that repeats another or that new prompts explain."""
    kept, seen = list[Appearance](), set[int]()
    in_table, kinds = texts.rows["row"].to_numpy(), [WORDING, PHRASE, PATTERN]
    for each in sorted(found, key=lambda e: (kinds.index(e.kind), -e.onset.excess)):
        members, step = each.onset.late, each.series.of_response(in_table)
        is_repeated = len(seen & set(members.tolist())) >= len(members) / 3
        if is_repeated or len(kept) == MOST_NEW_GROUPS or (each.sentence[members] < 0).any():
            continue
        is_earlier = np.zeros(len(texts.prompt_texts), bool)
        is_earlier[texts.prompt[(step >= 0) & (step < each.onset.first_step)]] = True
        if not onsets.has_new_prompts(
            texts.prompt_texts, np.unique(texts.prompt[members]), is_earlier
        ):
            kept.append(each)
            seen |= set(members.tolist())
    return kept


def counts_of(texts: Texts, number: int, found: Appearance, ranking: Array) -> NewGroup:
    """Return what is reported of a group. Its example is its member with the highest `ranking`."""
    levels, (_, first, late, earlier, p_value, _) = found.series.levels, found.onset
    out_of = int((found.population.step >= first).sum())
    odd = texts.strings.gather(found.sentence[late])
    return NewGroup(
        group=number,
        kind=found.kind,
        by=levels.column,
        within=found.series.within,
        first_step=str(levels.labels[first]),
        since=levels.called_one(first),
        is_rewarded=found.is_rewarded,
        responses=len(late),
        prompts=len(np.unique(texts.prompt[late])),
        out_of=out_of,
        earlier=len(earlier),
        earlier_out_of=len(found.population.row) - out_of,
        p_value=float(p_value),
        example=odd[int(ranking[late].argmax())][:300],
        phrase=found.phrase,
    )
