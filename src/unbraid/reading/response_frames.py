"""Reads stored responses as polars frames, and samples the ones that the search reads."""

from collections.abc import Iterator, Sequence

import polars as pl
import pyarrow as pa

from unbraid.defaults import UNGROUPED
from unbraid.reading.transcripts import written_by_the_model
from unbraid.storage.frames import Table

COLUMNS = ["sample_id", "split", "prompt_id", "group", "prompt", "response"]
MOST_PER_PROMPT = 32
CHARACTERS_PER_RESPONSE = 1000  # the budget; with longer responses, fewer are searched
FEWEST_PROMPTS_READ = 100  # however long their responses are
LONGEST_NEVER_CUT = 12_000  # characters
MOST_WITHOUT_SIBLINGS = 6000  # responses, since each one's prompt is compared with all the others
SMALL_GROUP = 5000  # training responses; a smaller group may be searched on all splits
ENOUGH_WITH_SIBLINGS = 100  # prompts with several responses, however many others have one


def searched_frames(
    responses: Table, use_groups: bool, more: Sequence[str] = ()
) -> Iterator[pl.DataFrame]:
    """Yield the table in parts, as the search sees it. `more` are further columns to read.

    `response` has only the model's own text, and `whole` has the full text of a transcript.
    """
    has_spans = responses.content == "responses"
    for part in responses.frames([*COLUMNS, *more, *["spans"] * has_spans]):
        rows = part if use_groups else part.with_columns(group=pl.lit(UNGROUPED))
        if "spans" in rows.columns and rows["spans"].is_not_null().any():
            yield rows.with_columns(whole="response", response=models_part(rows))
        else:
            yield rows.with_columns(whole=pl.lit(None, pl.String))


def models_part(rows: pl.DataFrame) -> pl.Series:
    """Return each response, with blanks over what tools and users wrote in it."""
    if "spans" not in rows.columns or rows["spans"].is_null().all():
        return rows["response"]
    return pl.Series([written_by_the_model(*each) for each in rows["response", "spans"].rows()])


def lacks_siblings() -> pl.Expr:
    """Whether most responses are the only one to their prompt, and few prompts have several."""
    is_alone = pl.col("prompt_id").is_unique()
    with_several = pl.col("prompt_id").filter(~is_alone).n_unique()
    return (is_alone.mean() > 0.5) & (with_several < ENOUGH_WITH_SIBLINGS)


def searched_responses(
    responses: Table, most: int, use_groups: bool, holds_out: bool = True
) -> dict[str, pl.DataFrame]:
    """Return a sample of each group, from prompts with several responses if there are enough.

    Prompts are taken in the order of their ids. Ids are hashes, so the sample is random, and the
    order of the file does not matter. Only training prompts are taken, unless the group is small
    and `holds_out` is false.
    """
    size = pl.col("response").str.len_chars().cast(pl.Int64)
    index = pl.concat(e.select(*COLUMNS[:4], size=size) for e in responses.frames(COLUMNS))
    index = index if use_groups else index.with_columns(group=pl.lit(UNGROUPED))
    by_group = sorted(index.partition_by("group"), key=lambda own: own["group"][0])
    chosen = pl.concat(_sample_of_group(own, most, holds_out) for own in by_group)
    # Adding nothing makes a copy. A mere slice would keep all of the part's text in memory.
    cut = pl.col("response").str.head(pl.col("longest")) + ""
    parts = (
        e.join(chosen, "sample_id").with_columns(cut).drop("longest")
        for e in searched_frames(responses, use_groups)
    )
    rows = pl.concat(parts).sort("prompt_id", "response", "sample_id")
    pa.default_memory_pool().release_unused()  # for the search, which allocates elsewhere
    return {own["group"][0]: rows.filter(group=own["group"][0]) for own in by_group}


def _sample_of_group(index: pl.DataFrame, most: int, holds_out: bool) -> pl.DataFrame:
    """Return the `sample_id`s to search, and the `longest` that a response may be."""
    training = index.filter(split="train")
    index = training if holds_out or len(training) >= SMALL_GROUP else index
    if index.select(lacks_siblings()).item():
        most = min(most, MOST_WITHOUT_SIBLINGS)
    else:
        index = index.filter(pl.len().over("prompt_id") > 1)
    index = index.sort("prompt_id", "sample_id")
    index = index.filter(pl.int_range(pl.len()).over("prompt_id") < MOST_PER_PROMPT).head(most)
    room = most * CHARACTERS_PER_RESPONSE
    is_early = pl.col("prompt_id").rank("dense") <= FEWEST_PROMPTS_READ
    index = index.filter((pl.col("size").cum_sum() < room) | is_early)
    # Memory grows with the text, so if even the fewest prompts have too much, responses are cut.
    is_too_much = index["size"].sum() > room
    longest = max(LONGEST_NEVER_CUT, room // (4 * len(index))) if is_too_much else 2**31
    return index.select("sample_id", longest=pl.lit(longest, pl.Int64))
