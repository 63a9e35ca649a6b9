"""The texts that a judge may be asked about: a table's responses or sentences, or a sample."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from unbraid.axes.rules.phrases import sentences_of
from unbraid.reading.response_frames import searched_frames
from unbraid.seeds import stable_seed
from unbraid.storage.frames import Table

MOST_RESPONSES, FEWEST_RESPONSES, MOST_SENTENCES = 20_000, 400, 60_000
MOST_CHARACTERS, MOST_CHARACTERS_ENCODED = 15_000_000, 3_000_000
RESERVED = 4  # one row in this many is kept for the random samples
MOST_STARTS = 30
START = {"sample_id": pl.String, "start": pl.Int64, "end": pl.Int64}


def pool_of(
    responses: Table,
    is_by_sentence: bool,
    is_encoded: bool,
    seed: int,
    starts: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """Return a row for each text, in a random order.

    The columns are `sample_id`, `prompt_id` and `prompt`; `text`, which the model wrote; `shown`,
    which has a transcript's other turns too; and these flags:

    - `is_sampled`: the text is in a random sample of the table, which is usually all of it.
    - `is_reserved`: it is kept for measuring.
    - `is_a_start`: it is at one of the places in `starts`, which has the columns of `START`.
    """
    starts = pl.DataFrame(schema=START) if starts is None else starts.cast(pl.Schema(START))
    sampled = _sampled_ids(responses, MOST_CHARACTERS_ENCODED if is_encoded else MOST_CHARACTERS)
    started = starts["sample_id"].unique(maintain_order=True).head(2 * MOST_STARTS)
    wanted = pl.col("sample_id").is_in(pl.concat([sampled, started]).implode())
    # Adding nothing makes a copy. A mere slice would keep all of the part's text in memory.
    texts = {"text": pl.col("response") + "", "shown": pl.coalesce("whole", "response") + ""}
    rows = pl.concat(
        part.filter(wanted).select("sample_id", "prompt_id", pl.col("prompt") + "", **texts)
        for part in searched_frames(responses, True)
    ).sort("sample_id")
    rows = _by_sentence(rows) if is_by_sentence else rows.with_columns(start=0, end=2**31 - 1)
    # A text's draw must not depend on the other rows, so that it stays as the table grows.
    draws = np.array([stable_seed(seed, *each) for each in rows["sample_id", "start"].rows()])
    overlaps = (pl.col("start") < pl.col("end_right")) & (pl.col("start_right") < pl.col("end"))
    places = rows.select("sample_id", "start", "end").with_row_index()
    at_starts = places.join(starts, "sample_id").filter(overlaps.fill_null(True))["index"]
    is_sampled = pl.col("sample_id").is_in(sampled.implode())
    rows = rows.with_columns(
        draw=draws,
        is_sampled=is_sampled,
        is_reserved=is_sampled & pl.Series(draws % RESERVED == 0),
        is_a_start=np.isin(np.arange(len(rows)), at_starts.to_numpy()),
    ).sort("draw")
    is_kept = pl.int_range(pl.len()) < MOST_SENTENCES
    flags = pl.col("is_sampled", "is_reserved") & is_kept
    return rows.with_columns(flags).filter(is_kept | pl.col("is_a_start")).drop("draw")


def _sampled_ids(responses: Table, characters: int) -> pl.Series:
    """Return the ids of as many responses as fit. Ids are hashes, so the first are at random."""
    size = pl.col("response").str.len_chars().cast(pl.Int64)
    parts = responses.frames(["sample_id", "response"])
    index = pl.concat(part.select("sample_id", size=size) for part in parts)
    fits = (pl.col("size").cum_sum() <= characters) | (pl.int_range(pl.len()) < FEWEST_RESPONSES)
    return index.sort("sample_id").head(MOST_RESPONSES).filter(fits)["sample_id"]


def _by_sentence(rows: pl.DataFrame) -> pl.DataFrame:
    places, texts = sentences_of(rows["text"])
    own: Sequence[pl.Series] = [texts.alias("text"), texts.alias("shown")]
    return rows[places.row].with_columns(own, start=places.start, end=places.end)
