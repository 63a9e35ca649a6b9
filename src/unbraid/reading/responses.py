"""A user's table of responses: a row for each, or a list of them in a column."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from unbraid.errors import UserError
from unbraid.reading.columns import folded, unpacked
from unbraid.reading.fields import HEADINGS
from unbraid.reading.formats import Record
from unbraid.reading.prompt_ends import start_of_response
from unbraid.reading.prompts import PromptReader, identity_of
from unbraid.reading.response_columns import response_columns, task_column
from unbraid.reading.response_rows import Response, RowReader
from unbraid.reading.rollouts import rollout_records
from unbraid.reading.transcripts import (
    ONLY_SINGLE_REPLIES,
    has_tools_or_turns,
    is_the_models,
)

logger = logging.getLogger(__name__)
RECORDS_PEEKED = 200
MISSING, NO_PROMPT = "missing responses", "responses without a prompt"
REPEATS = "rows that repeat another under a second filter"


class ResponseTable:
    """It is read a row at a time: here for its prompts and counts, and again for its responses."""

    def __init__(
        self, path: Path, column: str | None, template: str | None, given_columns: Sequence[str]
    ) -> None:
        self.path, self._headings = path, PromptReader(path, column, template).headings
        if not (peeked := list(islice(self._records(), RECORDS_PEEKED))):
            raise UserError(f"{path} holds no prompts. Add some.")
        self.columns = response_columns(peeked, given_columns, column)
        column = column or (None if template else task_column(peeked[0], self.columns))
        self.reader = PromptReader(path, column, template, is_answered=True)
        self._rows = RowReader(self.columns, self.reader, peeked, self._records)
        self._count()
        if self.reader.starts_again():
            self._count()
        self.prompts = [e for e in self.reader.finish() if self.counts[identity_of(e.text)]]
        if not self.prompts:
            raise UserError(f"Every response in {path} is missing. Check --response-column.")
        if [folded(name) for name in self.columns] != ["response"]:
            logger.warning("The responses are taken from %s.", ", ".join(map(repr, self.columns)))
        for remark in self.remarks():
            logger.warning("%s", remark)

    def remarks(self) -> list[str]:
        """Sentences on what was left out, and on what was cut off."""
        lines = [f"Left out: {count:,} {why}." for why, count in sorted(self.left_out.items())]
        if self.cut_off:
            total = self.counts.total()
            lines.append(f"The table marks {self.cut_off:,} of {total:,} responses as cut off.")
        return lines

    def check_can_be_searched(self) -> None:
        if max(self.counts.values()) < 2:
            raise UserError(
                f"{self.path} has one response to each prompt. A strategy is what differs between "
                "responses to the same prompt, so give several to each, 8 if you can: in rows "
                "that repeat the prompt, or as a list in one column. If a column of task ids says "
                "which rows belong together, name it with --prompt-column."
            )

    def check_can_be_encoded(self) -> None:
        """A model can read, and be trained on, only what it would have been given and written."""
        if self.reader.has_only_ids or self.with_tools_or_turns:
            what = "ids for prompts" if self.reader.has_only_ids else "tool calls or several turns"
            raise UserError(f"{self.path} has {what}. {ONLY_SINGLE_REPLIES}")

    def responses(self) -> Iterator[Response]:
        """Each with its row's other columns. A list of scores is dealt out with the responses."""
        for record in self._records():
            for each in self._rows.read(record)[0]:
                own = {e: _entry(each.columns[e], each) for e in self._lists & each.columns.keys()}
                yield replace(each, columns=each.columns | own) if own else each

    def may_be_prompts(self) -> bool:
        """Whether the rows are as well read as chats with a fixed history, which await a reply."""
        if folded(self.columns[0]) not in HEADINGS:
            return False
        openings, replies = set(), set()
        for turns in chain.from_iterable(map(self._rows.conversations, self._records())):
            if is_the_models(turns[-1]):
                return False
            if first := start_of_response(turns, None, False) % len(turns):
                openings.add(hash(str(turns[:first])))
                replies.add(hash(str(turns[: first + 1])))
        return len(openings) == len(replies)

    def _count(self) -> None:
        self.counts = Counter[str]()  # of each prompt's responses
        self.cut_off = self.with_tools_or_turns = 0
        left_out = Counter[str]()
        votes = Counter[str]()  # for a column's being a list with an entry for each response
        for record in self._records():
            responses, lacking, has_a_prompt = self._rows.read(record)
            left_out[MISSING if has_a_prompt else NO_PROMPT] += lacking
            left_out[REPEATS] += record.repeats
            for each in responses:
                self.counts[identity_of(each.prompt.text)] += 1
                self.cut_off += not each.finished
                self.with_tools_or_turns += has_tools_or_turns(each.spans)
            for name, value in responses[0].columns.items() if responses else ():
                if value not in (None, "", []):
                    votes[name] += 1 if _is_parallel(value, responses[0].row_size) else -1
        self.left_out, self._lists = +left_out, set(+votes)
        # The columns in which each response of a row has a value of its own.
        self.dealt = self._lists | self._rows.object_columns

    def _records(self) -> Iterator[Record]:
        return rollout_records(self.path, self._headings)


def _is_parallel(value: Any, count: int) -> bool:
    """Not so a list of texts: the options of a question may be as many by chance."""
    value = unpacked(value) if count > 1 else value
    is_list = isinstance(value, list) and len(value) == count
    return is_list and all(each is None or isinstance(each, int | float) for each in value)


def _entry(value: Any, response: Response) -> Any:
    """The response's own entry in a column of lists. A list of the wrong length gives it none."""
    value = unpacked(value)
    if isinstance(value, list):
        return value[response.place] if len(value) == response.row_size else None
    return value if response.row_size == 1 else None
