"""Reads a user's table of responses, which has a row for each or a list of them in a column."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

from unbraid.errors import UserError
from unbraid.reading.columns import folded, unpacked
from unbraid.reading.fields import HEADINGS, REQUESTS
from unbraid.reading.formats import HALF_WRITTEN, Record
from unbraid.reading.memory_tables import Source
from unbraid.reading.messages import is_the_models
from unbraid.reading.prompts import PromptReader, identity_of
from unbraid.reading.response_columns import response_columns, task_column
from unbraid.reading.response_rows import Response, RowReader, start_of_response
from unbraid.reading.rollouts import MISSING, rollout_records
from unbraid.reading.totals import Totals
from unbraid.reading.transcripts import ONLY_SINGLE_REPLIES, has_tools_or_turns

logger = logging.getLogger(__name__)
RECORDS_PEEKED = 200
NO_PROMPT = "responses without a prompt"
REPEATS = "rows that repeat another under a second filter"


class ResponseTable:
    """A table that is streamed: once here, to count and check it, and again by `responses`.

    Attributes:
        path: The source.
        columns: The columns that hold the responses.
        size: The number of responses.
        prompts: The distinct prompts that have a response.
        counts: The number of responses to each prompt, by its `identity_of`.
        left_out: The number of responses that were left out, by reason.
        cut_off: The number of responses that the table marks as cut off.
        with_tools_or_turns: The number of responses that are more than a single reply.
        dealt: The other columns in which each response of a row has a value of its own.
    """

    def __init__(
        self,
        source: Source,
        column: str | None,
        template: str | None,
        given_columns: Sequence[str],
        keeps_prompts: bool = True,
    ) -> None:
        """Find the columns, count the responses, and log any warnings.

        Args:
            source: What `as_a_source` returned.
            column: The column of the prompts. By default it is found by its name.
            template: A text such as `{Body} {Question}`, which makes a prompt from several columns.
            given_columns: The columns of the responses. If empty, they are found by their names.
            keeps_prompts: False leaves `prompts` and `counts` empty, so that a table may have any
                number of prompts. Memory then grows by only some tens of bytes a row.
        """
        self.path, self._keeps_prompts = source, keeps_prompts
        headings = PromptReader(source, column, template).headings
        all_records = partial(rollout_records, source, headings)
        self._with_left_out: Callable[[], Iterator[Record]] = all_records
        peeked = self._peek()
        self.columns = response_columns(peeked, given_columns, column)
        column = column or (None if template else task_column(peeked[0], self.columns))
        self.reader = PromptReader(
            source, column, template, is_answered=True, keeps_prompts=keeps_prompts
        )
        prompts = [column] if column else [*headings, *REQUESTS, "input_prompt"]
        self._with_left_out = Totals(all_records, prompts, self.columns).marked
        self._rows = RowReader(self.columns, self.reader, self._peek(), self._records)
        self._count()
        while self.reader.starts_again():
            self._count()
        self.prompts = [e for e in self.reader.finish() if self.counts[identity_of(e.text)]]
        if not self.size:
            raise UserError(f"Every response in {source} is missing. Check --response-column.")
        if [folded(name) for name in self.columns] != ["response"]:
            logger.warning("The responses are taken from %s.", ", ".join(map(repr, self.columns)))
        for where in self._half_written[:1]:
            logger.warning(
                "%s is half-written. If nothing is writing the file, it is damaged.", where
            )
        for remark in self.remarks():
            logger.warning("%s", remark)

    def remarks(self) -> list[str]:
        """Return sentences on what was left out, and on what was cut off."""
        lines = [f"Left out: {count:,} {why}." for why, count in sorted(self.left_out.items())]
        if self.cut_off:
            lines.append(f"The table marks {self.cut_off:,} of {self.size:,} responses as cut off.")
        return lines

    def check_can_be_searched(self) -> None:
        """Warn that topics may pass for strategies if each prompt has only one response."""
        if max(self.counts.values()) < 2:
            logger.warning(
                "%s has one response to each prompt, so similar prompts stand in for one, and a "
                "topic may pass for a strategy. If a column of task ids says which rows belong "
                "together, name it with --prompt-column.",
                self.path,
            )

    def check_can_be_encoded(self) -> None:
        """Refuse a table that no model can be fitted to: it has ids for prompts, or transcripts."""
        if self.reader.has_only_ids or self.with_tools_or_turns:
            what = "ids for prompts" if self.reader.has_only_ids else "tool calls or several turns"
            raise UserError(f"{self.path} has {what}. {ONLY_SINGLE_REPLIES}")

    def responses(self) -> Iterator[Response]:
        """Stream the responses. From a list such as a row's scores, each takes its own entry."""
        for record in self._records():
            for each in self._rows.read(record).responses:
                own = {e: _entry(each.columns[e], each) for e in self._lists if e in each.columns}
                yield replace(each, columns=each.columns | own) if own else each

    def may_be_prompts(self) -> bool:
        """Whether the rows could be prompts: chats with a fixed history and no reply yet."""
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
        self.counts = Counter[str]()
        self.size = self.cut_off = self.with_tools_or_turns = 0
        left_out = Counter[str]()
        votes = Counter[str]()  # by column: rows with a number per response, less the other rows
        self._half_written: list[str] = []
        for record in self._with_left_out():
            if reason := record.left_out_as:
                left_out[reason] += 1
                self._half_written += [record.where] * (reason == HALF_WRITTEN)
                continue
            row = self._rows.read(record)
            left_out[MISSING if row.has_a_prompt else NO_PROMPT] += row.left_out
            left_out[REPEATS] += record.repeats
            if not row.responses:
                continue
            first = row.responses[0]
            self.size += len(row.responses)
            if self._keeps_prompts:
                self.counts[identity_of(first.prompt.text)] += len(row.responses)
            for each in row.responses:
                self.cut_off += not each.finished
                self.with_tools_or_turns += has_tools_or_turns(each.spans)
            for name, value in first.columns.items():
                if value not in (None, "", []):
                    votes[name] += 1 if _has_a_number_for_each(value, first.row_size) else -1
        self.left_out, self._lists = +left_out, set(+votes)
        self.dealt = self._lists | self._rows.object_columns

    def _records(self) -> Iterator[Record]:
        return (each for each in self._with_left_out() if not each.left_out_as)

    def _peek(self) -> list[Record]:
        """Return the first records that are not left out. A table that has none is refused."""
        if peeked := list(islice(self._records(), RECORDS_PEEKED)):
            return peeked
        if reasons := sorted({each.left_out_as for each in self._with_left_out()}):
            raise UserError(
                f"{self.path} holds only {' and '.join(reasons)}. Give a table with responses."
            )
        raise UserError(f"{self.path} holds no prompts. Add some.")


def _has_a_number_for_each(value: Any, count: int) -> bool:
    """Whether this is a list of `count` numbers. A list of texts may be a question's options."""
    value = unpacked(value) if count > 1 else value
    is_list = isinstance(value, list) and len(value) == count
    return is_list and all(each is None or isinstance(each, int | float) for each in value)


def _entry(value: Any, response: Response) -> Any:
    """Return the response's own entry in a column of lists, or None if the length is wrong."""
    value = unpacked(value)
    if isinstance(value, list):
        return value[response.place] if len(value) == response.row_size else None
    return value if response.row_size == 1 else None
