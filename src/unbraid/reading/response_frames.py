"""Responses as polars frames, whether they were sampled here or came in a user's table."""

from collections.abc import Iterator, Sequence

import polars as pl

from unbraid.reading.groups import UNGROUPED
from unbraid.reading.transcripts import written_by_the_model
from unbraid.storage.frames import Table

COLUMNS = ["sample_id", "split", "prompt_id", "group", "prompt", "response"]
MOST_OF_A_PROMPT = 32
CHARACTERS_A_RESPONSE = 1000  # on average; longer ones leave room for fewer


def searched_frames(
    responses: Table, use_groups: bool, more: Sequence[str] = ()
) -> Iterator[pl.DataFrame]:
    """The table in parts, as the search sees it. `more` are further columns to read."""
    has_spans = responses.content == "responses"
    for part in responses.frames([*COLUMNS, *more, *["spans"] * has_spans]):
        yield as_searched(part if use_groups else part.with_columns(group=pl.lit(UNGROUPED)))


def as_searched(rows: pl.DataFrame) -> pl.DataFrame:
    """Leaves only the model's own text under `response`. A transcript is `whole` beside it."""
    if "spans" in rows.columns and rows["spans"].is_not_null().any():
        return rows.with_columns(whole="response", response=models_part(rows))
    return rows.with_columns(whole=pl.lit(None, pl.String))


def models_part(rows: pl.DataFrame) -> pl.Series:
    """Each response, with blanks over what tools and users wrote in it."""
    if rows["spans"].is_null().all():
        return rows["response"]
    return pl.Series([written_by_the_model(*each) for each in rows["response", "spans"].rows()])


def searched_responses(responses: Table, most: int, use_groups: bool) -> dict[str, pl.DataFrame]:
    """For each group, the training responses to its first prompts that have several.

    Ids are hashes, so the first are random, and the order of the file does not matter.
    """
    size = pl.col("response").str.len_chars().cast(pl.Int64)
    index = pl.concat(e.select(*COLUMNS[:4], size=size) for e in responses.frames(COLUMNS))
    index = index if use_groups else index.with_columns(group=pl.lit(UNGROUPED))
    groups = index["group"].unique().sort().to_list()
    index = index.filter(split="train").filter(pl.len().over("prompt_id") > 1)
    index = index.sort("prompt_id", "sample_id")
    index = index.filter(pl.int_range(pl.len()).over("prompt_id") < MOST_OF_A_PROMPT)
    place = pl.int_range(pl.len()).over("group")
    fits = (place < most) & (pl.col("size").cum_sum().over("group") < most * CHARACTERS_A_RESPONSE)
    # However long they are, enough prompts to compare.
    is_early = pl.col("prompt_id").rank("dense").over("group") <= 100
    chosen = index.filter(fits | (is_early & (place < most)))["sample_id"].implode()
    parts = (
        e.filter(pl.col("sample_id").is_in(chosen)) for e in searched_frames(responses, use_groups)
    )
    rows = pl.concat(parts).sort("prompt_id", "response", "sample_id")
    return {group: rows.filter(group=group) for group in groups}
