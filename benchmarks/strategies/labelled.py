"""Read a labelled table, and separate its labels from what a method may see.

A table is a Parquet file with `prompt`, and either `response` or `messages` (a list of `role` and
`content`, whose first is the prompt). Whole responses are labelled by Boolean columns named
`label_NAME`. Sentences are labelled by `label_sentences`, a list of `start`, `end` and `label`,
which counts characters of the response. Whichever is labelled is called an item.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

PREFIX = "label_"
SENTENCES = "label_sentences"
# Venhoff et al. label six kinds of step. Two are the default and the opening, not choices.
UNSCORED_STEPS = {"deduction", "initializing", "other"}
LEAST_SHARE_OF_A_STEP = 0.01  # among the labelled sentences


@dataclass(frozen=True)
class Task:
    """All that a method may see, which includes no labels.

    `responses` has the table's prompts with their responses or messages. `items` has a row for
    each item: its `row` in the table, `prompt`, `text`, `own_text` (the text less other speakers'
    turns) and, if it is a sentence, `start` and `end`.
    """

    responses: pl.DataFrame
    items: pl.DataFrame

    @property
    def is_by_sentence(self) -> bool:
        """Whether the items are sentences, and not whole responses."""
        return "start" in self.items.columns

    def with_all_turns(self) -> "Task":
        """Return the task in which every speaker's turns count as an item's own text."""
        return Task(self.responses, self.items.with_columns(own_text="text"))


def part(table: pl.DataFrame) -> tuple[Task, dict[str, np.ndarray]]:
    """Return the task, and for each label which of the task's items have it."""
    responses = table.select(pl.col("^(prompt|response|messages)$"))
    if "prompt" not in responses.columns or responses.width < 2:
        raise ValueError("A labelled table needs `prompt`, and `response` or `messages`.")
    items = _whole_responses(responses)
    if SENTENCES in table.columns:
        items, labels = _sentences(items, table[SENTENCES])
    else:
        named = (column for column in table if column.name.startswith(PREFIX))
        labels = {column.name.removeprefix(PREFIX): column for column in named}
    if not labels:
        raise ValueError(f"The table has no labels: their columns begin with `{PREFIX}`.")
    for name, column in labels.items():
        if column.dtype != pl.Boolean or column.has_nulls():
            raise ValueError(f"`{PREFIX}{name}` must be true or false in every row.")
    return Task(responses, items), {name: column.to_numpy() for name, column in labels.items()}


def _whole_responses(responses: pl.DataFrame) -> pl.DataFrame:
    text = own_text = pl.col("response")
    if "messages" in responses.columns:
        turns, turn = pl.col("messages").list.slice(1), pl.element().struct
        own_turns = turns.list.filter(turn.field("role") == "assistant")
        content = turn.field("content").fill_null("")
        text, own_text = (each.list.eval(content).list.join("\n") for each in (turns, own_turns))
    return responses.select("prompt", text=text, own_text=own_text).with_row_index("row")


def _sentences(whole: pl.DataFrame, lists: pl.Series) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    found = [
        (row, prompt, text[each["start"] : each["end"]], each["start"], each["end"], each["label"])
        for (row, prompt, text, _), sentences in zip(whole.rows(), lists.to_list(), strict=True)
        for each in sentences or []
        if each["label"] is not None
    ]
    columns = ["row", "prompt", "text", "start", "end", "label"]
    items = pl.DataFrame(found, schema=columns, orient="row").with_columns(own_text="text")
    counts = items["label"].value_counts().sort("label").rows()
    common = (step for step, count in counts if count >= LEAST_SHARE_OF_A_STEP * len(items))
    steps = [step for step in common if step not in UNSCORED_STEPS]
    return items.drop("label"), {step: items["label"] == step for step in steps}
