"""Lists a table's most unusual responses in groups.

A response is unusual in its *wording* if one sentence has words that are rare in the table, and
that its prompt and the prompt's other responses lack. It is unusual in its *pattern* if it is built
like a few responses to other prompts, and unlike the rest. Late and rewarded responses rank higher.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.text import TfidfVectorizer

from unbraid.analysis.estimates import Array
from unbraid.analysis.unusual.new_groups import (
    ERROR_RATE,
    PATTERN,
    WORDING,
    NewGroup,
    counts_of,
    distinct_groups,
    late_sets,
)
from unbraid.analysis.unusual.oddness import Oddness, Texts, standardised
from unbraid.axes.adding import rows_at
from unbraid.axes.evidence.encoder import Encoder
from unbraid.reading.levels import Levels, series_of
from unbraid.reading.response_frames import models_part
from unbraid.storage.frames import Table

MOST_LISTED, MOST_IN_A_GROUP = 100, 200
MOST_CHARACTERS, MOST_RESPONSES, MOST_IN_A_CELL, LONGEST_READ = 20_000_000, 40_000, 64, 200_000
# Responses are ranked by their oddness in standard deviations, times these weights for the wording
# of a prompt's only response and for any pattern.
OF_A_LONE_RESPONSE, OF_A_PATTERN = 0.4, 0.5
FOR_A_REWARD, FOR_THE_LAST_STEP = 2, 3  # added to that
LEAST_COSINE = 0.3  # on average, within a group


class Listing(NamedTuple):
    # A row for each listed response: `row` in the table, `rank`, `unusual_group`, `kind`, `start`
    # and `end`.
    entries: pl.DataFrame
    new_groups: list[NewGroup]
    responses_read: int


def list_unusual(
    responses: Table,
    rewards: Array | None,
    columns: Sequence[Levels],
    encoder: Encoder | None = None,
    error_rate: float = ERROR_RATE,
) -> Listing:
    """List the unusual responses. `rewards` has one for each response, of which more is better."""
    texts = Texts(rows := _rows_to_read(responses, columns))
    in_table = rows["row"].to_numpy().astype(np.int64)
    oddness = {WORDING: texts.wording(encoder), PATTERN: texts.pattern()}
    is_rewarded = np.zeros(len(rows), bool)
    if rewards is not None and not np.isnan(rewards).all():
        is_rewarded = rewards[in_table] > np.nanmean(rewards)
    series = [each for each in (series_of(columns) if columns else ()) if each.levels.is_ordered]
    # Runs may differ in their lengths, so their steps are never pooled.
    series = [each for each in series if each.outer] or series
    found = distinct_groups(texts, late_sets(texts, oddness, series, is_rewarded, error_rate))

    scores = _comparable(texts, oddness)
    kind, ranking = scores.argmax(0), scores.max(0) + FOR_A_REWARD * is_rewarded
    for step in (each.of_response(in_table) for each in series):
        ranking += FOR_THE_LAST_STEP * (step.clip(0) / max(1, step.max())) ** 2
    for each in found:  # a new group's other members are likeliest where it was found
        row, _, step = each.population
        ranking[row[step >= each.onset.first_step]] += 1 / len(found)
    sentence = np.choose(kind, [each.sentence for each in oddness.values()])
    kinds = np.array([*oddness], object)[kind]

    listed, groups = list[int](), list[int]()
    for number, each in enumerate(found, 1):
        own = each.onset.late[~np.isin(each.onset.late, listed)]
        own = own[np.argsort(-ranking[own], kind="stable")][:MOST_IN_A_GROUP]
        sentence[own], kinds[own] = each.sentence[own], each.kind
        listed, groups = listed + own.tolist(), groups + [number] * len(own)
    others = np.argsort(-ranking, kind="stable")
    others = others[(sentence[others] >= 0) & ~np.isin(others, listed)][:MOST_LISTED]
    groups += (len(found) + _clusters(texts, others, sentence, kinds, encoder)).tolist()
    chosen = np.array([*listed, *others], int)
    entries = {
        "row": in_table[chosen],
        "rank": np.arange(len(chosen)) + 1,
        "unusual_group": pl.Series(groups, dtype=pl.Int64),
        "kind": pl.Series(kinds[chosen].tolist(), dtype=pl.String),
        "start": texts.places.start[sentence[chosen]],
        "end": texts.places.end[sentence[chosen]],
    }
    new_groups = [counts_of(texts, n, each, ranking) for n, each in enumerate(found, 1)]
    return Listing(pl.DataFrame(entries), new_groups, len(rows))


def _rows_to_read(responses: Table, columns: Sequence[Levels]) -> pl.DataFrame:
    """Return the responses or, from a large table, a sample of whole cells. `row` is the index."""
    size = pl.col("response").str.len_chars().clip(upper_bound=LONGEST_READ).cast(pl.Int64)
    parts = responses.frames(["sample_id", "prompt_id", "response"])
    index = pl.concat(part.select("sample_id", "prompt_id", size=size) for part in parts)
    index = index.with_row_index("row").sort("sample_id")
    levels = {f"level {n}": e.of_response[index["row"].to_numpy()] for n, e in enumerate(columns)}
    cell, place = ["prompt_id", *levels], pl.int_range(pl.len())
    index = index.with_columns(**levels)
    if len(index) > MOST_RESPONSES or index["size"].sum() > MOST_CHARACTERS:
        # Ids are hashes, so one from each cell puts the cells in a random order.
        index = index.filter((place < MOST_IN_A_CELL).over(cell))
        index = index.sort(pl.first("sample_id").over(cell).str.reverse(), maintain_order=True)
        index = index.head(MOST_RESPONSES).filter(pl.col("size").cum_sum() <= MOST_CHARACTERS)
    index, has_spans = index.sort("row"), responses.content == "responses"
    parts = rows_at(
        responses, index["row"].to_numpy(), ["prompt", "response", *["spans"] * has_spans]
    )
    # Adding nothing makes a copy. A mere slice would keep all of the part's text in memory.
    cut = (
        pl.col("prompt").str.tail(LONGEST_READ) + "",
        pl.col("response").str.head(LONGEST_READ) + "",
    )
    own = (e.with_columns(response=models_part(e)) if has_spans and len(e) else e for e in parts)
    # Sorted, so that the order of the table's rows changes nothing.
    return index.hstack(pl.concat(each.select(cut) for each in own)).sort("sample_id", *levels)


def _comparable(texts: Texts, oddness: dict[str, Oddness]) -> Array:
    """Return [kinds, responses], in standard deviations."""
    # Without another response to the prompt, a rare word may only be the prompt's topic.
    is_alone = np.bincount(texts.prompt)[texts.prompt] == 1
    wording, pattern = (standardised(oddness[kind].scores) for kind in (WORDING, PATTERN))
    return np.array([wording * np.where(is_alone, OF_A_LONE_RESPONSE, 1), pattern * OF_A_PATTERN])


def _clusters(
    texts: Texts, rows: Array, sentence: Array, kinds: Array, encoder: Encoder | None
) -> Array:
    """Group the responses by their odd places. Groups are numbered from 1, by their first rank."""
    if len(rows) < 2:
        return np.ones(len(rows), int)
    odd = texts.strings.gather(sentence[rows]).str.head(500)
    vectors = TfidfVectorizer(analyzer="char", ngram_range=(4, 4)).fit_transform(odd + "....")
    cosines = (vectors @ vectors.T).toarray()
    if encoder:
        meanings = encoder.encode(odd.to_list())
        cosines = np.maximum(cosines, meanings @ meanings.T)
    has_a_pattern = np.outer(*[kinds[rows] == PATTERN] * 2)
    cosines = np.where(has_a_pattern, np.maximum(cosines, texts.pattern_cosines(rows)), cosines)
    clustering = AgglomerativeClustering(
        None, metric="precomputed", linkage="average", distance_threshold=1 - LEAST_COSINE
    )
    clusters = clustering.fit_predict((1 - cosines).clip(0))
    return np.asarray(np.unique(clusters, return_index=True)[1].argsort().argsort()[clusters] + 1)
