"""Prompts as a page shows them: without the columns that were joined to them unasked.

Rows that share a question and differ in a column such as `context` have that column joined to
their prompts, so that they count as different. No command named it, so a page holds only its name.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow.parquet as pq

from unbraid.reading.columns import folded, lookup
from unbraid.reading.fields import CONTEXT_COLUMNS, text_of_context
from unbraid.report.sampling import WIDE_ROWS
from unbraid.report.user_columns import NamedColumns, named_columns
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row


def contexts_among(taken: Sequence[str]) -> list[str]:
    """The columns, among those `taken` for the prompts, that may have been joined unasked."""
    return [name for name in taken[1:] if folded(name).rpartition(".")[2] in CONTEXT_COLUMNS]


def without_contexts(prompt: str, row: Row, names: Iterable[str]) -> str:
    """A name stands for each column's text. `row` has the columns of a response to the prompt."""
    texts, prompt = {name: text_of_context(lookup(row, name)) for name in names}, f"{prompt}\n"
    # The longest first, since a shorter one may be a paragraph of it.
    for name in sorted(filter(texts.get, texts), key=lambda name: -len(texts[name])):
        for joined in ("{}\n\n", "\n\n{}\n"):
            prompt = prompt.replace(joined.format(texts[name]), joined.format(f"[{name}]"))
    return prompt[:-1]


class ShownPrompts:
    """Gives each prompt of a table of assignments as a page may show it.

    Attributes:
        held: The columns that the prompts and responses come from, as far as they are shown.
        left_out: The columns that are not.
    """

    def __init__(self, assignments: Table, config: Mapping[str, Any]) -> None:
        taken, responses = assignments.settings.get("columns", [[], []])
        named = set(map(folded, taken if config["prompts"]["template"] else named_columns(config)))
        unnamed = [name for name in contexts_among(taken) if folded(name) not in named]
        # A joined column is kept beside the prompt too, and one that always makes it is not.
        contexts = NamedColumns(unnamed, assignments)
        self.left_out, self._shown = contexts.names, dict[int, str]()
        self.held = list(dict.fromkeys(e for e in [*taken, *responses] if e not in self.left_out))
        if not self.left_out:
            return
        with pq.ParquetFile(assignments.file) as file:
            for batch in file.iter_batches(WIDE_ROWS, columns=["prompt", *contexts.stored]):
                for place, prompt in enumerate(batch["prompt"].to_pylist()):
                    if hash(prompt) not in self._shown:
                        row = contexts.values_in(*batch.slice(place, 1).to_pylist())
                        self._shown[hash(prompt)] = without_contexts(prompt, row, self.left_out)

    def __call__(self, prompt: str) -> str:
        return self._shown.get(hash(prompt), prompt)
