"""From one row of a user's table to its prompt and its responses."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from unbraid.reading.columns import first_step, folded, lookup, unpacked, without
from unbraid.reading.endings import was_cut_off
from unbraid.reading.fields import (
    AFFECT_A_PROMPT,
    HEADINGS,
    EmptyPrompt,
    NoPromptColumn,
    prompt_inside,
)
from unbraid.reading.formats import Record
from unbraid.reading.messages import Messages, holds_turns, is_the_models, turns_in
from unbraid.reading.prompt_ends import histories_are_given, start_of_response, text_in
from unbraid.reading.prompts import Prompt, PromptReader, check_encodable
from unbraid.reading.response_cells import Held, logged_in, responses_in
from unbraid.reading.response_columns import NUMBERED
from unbraid.reading.transcripts import Span, as_text
from unbraid.reading.unknown_shapes import UnknownShape, placed
from unbraid.storage.tables import Row

# A flattened reply has these fields of the API's as columns of their own.
FLATTENED = ("reasoning_content", "tool_calls")
NULL_CELLS = ("NaN", "nan")
SPECIAL_NAMES = {*AFFECT_A_PROMPT, *FLATTENED}


@dataclass(frozen=True, slots=True)
class Response:
    """One response from a user's table."""

    prompt: Prompt
    text: str
    spans: list[Span] | None  # of its parts, unless it is plain text
    finished: bool
    columns: Row  # its row's other columns
    place: int  # among the responses of its row
    row_size: int


@dataclass(slots=True)
class RowContents:
    responses: list[Response]
    left_out: int  # responses that are missing, or all of them if the row has no prompt
    has_a_prompt: bool = True


class RowReader:
    """Separates each row of one table into its prompt, its responses and its other columns."""

    def __init__(
        self,
        columns: Sequence[str],
        prompts: PromptReader,
        peeked: Sequence[Record],
        records: Callable[[], Iterable[Record]],
    ) -> None:
        """`columns` hold the responses. `peeked` are the first of the table's `records`."""
        self._columns, self._prompts = columns, prompts
        cells = [lookup(e.fields, name) for e in peeked if e.is_cells for name in columns]
        self._cells_are_packed = any(cells) and all(map(_is_packed, filter(None, cells)))
        try:
            self._history_is_given = any(map(self.conversations, peeked)) and histories_are_given(
                chain.from_iterable(map(self.conversations, records()))
            )
        except UnknownShape:  # `read` meets it again, and knows its row
            self._history_is_given = False
        self.object_columns = set[str]()  # those whose responses are objects with other fields

    def conversations(self, record: Record) -> list[Messages]:
        """Those of a row's responses that are whole conversations, with the prompt's turns."""
        return [each.turns for each in self._held(record) if _has_its_prompt(each.turns)]

    def read(self, record: Record) -> RowContents:
        if plain := self._plain_response(record):
            return RowContents([plain], 0)
        with placed(record.where):
            return self._read_in_full(record)

    def _read_in_full(self, record: Record) -> RowContents:
        held, rest = self._held(record), record.fields
        for name in self._columns:
            rest = without(rest, name)
        if any(_has_its_prompt(each.turns) for each in held):
            held, rest = self._with_prompts_taken_off(held, rest)
        try:
            prompt, others = self._prompts.add(Record(record.where, rest, record.is_cells))
        except EmptyPrompt:
            return RowContents([], len(held), has_a_prompt=False)
        except NoPromptColumn:
            # A run that failed has no conversation, and so no prompt either.
            if any(as_text(each.turns)[0] is not None for each in held):
                raise
            return RowContents([], len(held))
        others |= _numbered_together(others, self._columns)
        flattened = {e: others[e] for e in FLATTENED if others.get(e) and len(held) == 1}
        responses = []
        for place, each in enumerate(held):
            turns = [each.turns[0] | flattened] if len(each.turns) == 1 else each.turns
            text, spans = as_text(turns)
            if text is None:
                continue
            check_encodable(text, record.where)
            last = next(filter(is_the_models, reversed(turns)))
            # The Responses API may call a message completed in a response that is incomplete.
            finished = not any(
                was_cut_off(e, place, len(held)) for e in (others, each.fields, last)
            )
            columns = others
            if each.fields:
                key = first_step(record.fields, each.column)[0] or each.column
                if key not in others:
                    self.object_columns.add(key)
                    columns = others | {key: each.fields}
            responses.append(Response(prompt, text, spans, finished, columns, place, len(held)))
        return RowContents(responses, len(held) - len(responses))

    def _plain_response(self, record: Record) -> Response | None:
        """A shortcut for the commonest row: one text as prompt, and one as response.

        It gives what `_read_in_full` would, in a third of the time, or None for any other row.
        The prompt's column is known once a first row has been read in full.
        """
        prompts, others = self._prompts, dict(record.fields)
        if len(prompts.taken) != 1 or len(self._columns) != 1 or prompts.template:
            return None
        (name,), (column,) = prompts.taken, self._columns
        asked, text = others.pop(name, None), others.pop(column, None)
        group = others.pop("group", asked if folded(name) == "group" else None)
        if not (
            isinstance(asked, str)
            and isinstance(text, str)
            and asked.lstrip()[:1] not in ("", "[", "{")
            and text[:1] not in ("[", "{")
            and folded(name) != "messages"
            and SPECIAL_NAMES.isdisjoint(map(folded, others))
        ):
            return None
        if record.is_cells and (self._cells_are_packed or text in NULL_CELLS):
            return None
        asked = asked.strip() if record.is_cells else asked
        prompt = prompts.add_text(asked, group, record.where, messages=None, contexts={})
        check_encodable(text, record.where)
        return Response(prompt, text, None, not was_cut_off(others, 0, 1), others, 0, 1)

    def _held(self, record: Record) -> list[Held]:
        """The responses in all the response columns of a row."""
        found = []
        for name in self._columns:
            value = lookup(record.fields, name)
            if record.is_cells and isinstance(value, str):
                is_null = value in NULL_CELLS or (self._cells_are_packed and not value)
                is_packed = self._cells_are_packed and _is_packed(value)
                value = None if is_null else unpacked(value) if is_packed else value
            value = logged_in(value, name) if isinstance(value, str) else value
            with placed(record.where):
                found += [replace(each, column=name) for each in responses_in(value, name)]
        return found

    def _with_prompts_taken_off(self, held: list[Held], rest: Row) -> tuple[list[Held], Row]:
        """Cut whole conversations where the response begins, and add the prompt to the `rest`.

        The turns before the first response become the row's prompt, unless it states another.
        """
        column, template = self._prompts.column, self._prompts.template
        asked = _last_asked(rest, column or "prompt")
        # A traced run's output may repeat its input, with the earlier turns of a thread.
        repeated = asked or _last_asked(rest, "inputs") or _last_asked(rest, "input")
        head: Messages = []
        responses = []
        for each in held:
            start = 0
            if _has_its_prompt(each.turns):
                start = start_of_response(each.turns, repeated, self._history_is_given)
            head = head or each.turns[:start]
            responses.append(replace(each, turns=each.turns[start:]))
        has_a_question = folded(self._columns[0]) not in HEADINGS and any(
            folded(name) in HEADINGS and each for name, each in rest.items()
        )
        if column or template or has_a_question or (asked and asked not in map(text_in, head)):
            return responses, {"last_turn_of_prompt": "".join(map(text_in, head[-1:]))} | rest
        return responses, without(rest, "prompt") | {"messages": head}


def _last_asked(row: Row, column: str) -> str:
    """The prompt in this column or, if that is a conversation, its last turn."""
    stated = prompt_inside(lookup(row, column), column)
    turns = turns_in(stated, is_a_prompt=True)
    return text_in(turns[-1]) if turns else str(stated or "").strip()


def _has_its_prompt(turns: Messages) -> bool:
    return bool(turns) and not is_the_models(turns[0])


def _numbered_together(others: Row, columns: Sequence[str]) -> Row:
    """Beside `response_1` and `response_2`, `score_1` and `score_2` make a list called `score`."""
    if len(columns) < 2:
        return {}
    ends = [match[1] for name in columns if (match := NUMBERED.fullmatch(folded(name)))]
    if len(ends) < len(columns):
        return {}
    stems = (name[: -len(ends[0])] for name in others if folded(name).endswith(ends[0]))
    return {
        stem: [lookup(others, stem + end) for end in ends]
        for stem in stems
        if stem not in others and all(first_step(others, stem + end)[0] for end in ends)
    }


def _is_packed(cell: Any) -> bool:
    """Whether a CSV cell holds a list of responses or an API's reply, and not plain text."""
    value = unpacked(cell)
    if isinstance(value, dict):
        return holds_turns(value) or not value.keys().isdisjoint({"choices", "body"})
    return isinstance(value, list) and all(isinstance(e, str | dict | list | None) for e in value)
