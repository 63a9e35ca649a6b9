"""Separates one row of a user's table into its prompt and its responses.

In a whole conversation, the prompt's end must be found. An agent's transcript and a chat with a
fixed history look alike: user, assistant, user, assistant. In a transcript, all the assistant's
turns were sampled. In such a chat only the last was, and the table shows it: the earlier turns are
the same in every row that gets that far.
"""

from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from unbraid.reading.columns import first_step, folded, lookup, unpacked, without
from unbraid.reading.fields import (
    AFFECT_A_PROMPT,
    HEADINGS,
    EmptyPrompt,
    NoPromptColumn,
    prompt_inside,
)
from unbraid.reading.formats import Record
from unbraid.reading.messages import (
    BEGINS_THE_RESPONSE,
    Messages,
    UnknownShape,
    holds_turns,
    is_the_models,
    placed,
    turns_in,
)
from unbraid.reading.prompts import Disagreements, Prompt, PromptReader, check_encodable
from unbraid.reading.response_columns import (
    NUMBERED,
    RawResponse,
    logged_in,
    responses_in,
    was_cut_off,
)
from unbraid.reading.transcripts import Span, as_text, parts_of, text_in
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
    spans: list[Span] | None  # where its parts are; None for plain text
    finished: bool
    columns: Row  # its row's other columns
    place: int  # its index among the responses of its row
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
            self._history_is_given = any(map(self.conversations, peeked)) and _histories_are_given(
                chain.from_iterable(map(self.conversations, records()))
            )
        except UnknownShape:  # `read` raises the error again, with the row's place
            self._history_is_given = False
        self.object_columns = set[str]()  # columns whose responses are objects with more fields

    def conversations(self, record: Record) -> list[Messages]:
        """Return the row's responses that are whole conversations, with the prompt's turns."""
        return [each.turns for each in self._raw_responses(record) if _has_its_prompt(each.turns)]

    def read(self, record: Record) -> RowContents:
        if plain := self._plain_response(record):
            return RowContents([plain], 0)
        with placed(record.where):
            return self._read_in_full(record)

    def _read_in_full(self, record: Record) -> RowContents:
        raw, rest = self._raw_responses(record), record.fields
        for name in self._columns:
            rest = without(rest, name)
        if any(_has_its_prompt(each.turns) for each in raw):
            raw, rest = self._with_prompts_taken_off(raw, rest)
        try:
            prompt, others = self._prompts.add(Record(record.where, rest, record.is_cells))
        except EmptyPrompt:
            return RowContents([], len(raw), has_a_prompt=False)
        except NoPromptColumn:
            # A run that failed has no conversation, and so no prompt either.
            if any(as_text(each.turns)[0] is not None for each in raw):
                raise
            return RowContents([], len(raw))
        others |= _numbered_together(others, self._columns)
        flattened = {e: others[e] for e in FLATTENED if others.get(e) and len(raw) == 1}
        responses = []
        for place, each in enumerate(raw):
            turns = [each.turns[0] | flattened] if len(each.turns) == 1 else each.turns
            text, spans = as_text(turns)
            if text is None:
                continue
            check_encodable(text, record.where)
            last = next(filter(is_the_models, reversed(turns)))
            # The Responses API may call a message completed in a response that is incomplete.
            finished = not any(was_cut_off(e, place, len(raw)) for e in (others, each.fields, last))
            columns = others
            if each.fields:
                key = first_step(record.fields, each.column)[0] or each.column
                if key not in others:
                    self.object_columns.add(key)
                    columns = others | {key: each.fields}
            responses.append(Response(prompt, text, spans, finished, columns, place, len(raw)))
        return RowContents(responses, len(raw) - len(responses))

    def _plain_response(self, record: Record) -> Response | None:
        """Read the commonest row, a text as prompt and a text as response, or else return None.

        The result is that of `_read_in_full`, in a third of the time. The prompt's column is known
        only once a first row has been read in full.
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

    def _raw_responses(self, record: Record) -> list[RawResponse]:
        """Return the responses in all the response columns of a row."""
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

    def _with_prompts_taken_off(
        self, raw: list[RawResponse], rest: Row
    ) -> tuple[list[RawResponse], Row]:
        """Cut whole conversations where the response begins, and add the prompt to the `rest`.

        The turns before the first response become the row's prompt, unless it states another.
        """
        column, template = self._prompts.column, self._prompts.template
        asked = _last_asked(rest, column or "prompt")
        # A traced run's output may repeat its input, with the earlier turns of a thread.
        repeated = asked or _last_asked(rest, "inputs") or _last_asked(rest, "input")
        head: Messages = []
        responses = []
        for each in raw:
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
    """Return the prompt in this column or, if that is a conversation, its last turn."""
    stated = prompt_inside(lookup(row, column), column)
    turns = turns_in(stated, is_a_prompt=True)
    return text_in(turns[-1]) if turns else str(stated or "").strip()


def _has_its_prompt(turns: Messages) -> bool:
    return bool(turns) and not is_the_models(turns[0])


def _numbered_together(others: Row, columns: Sequence[str]) -> Row:
    """Gather `score_1` and `score_2`, beside `response_1` and `response_2`, in a list `score`."""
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


def _histories_are_given(conversations: Iterable[Messages]) -> bool:
    """Whether the turns before the user's last belong to the prompt, in most of a table's rows.

    A row counts if those turns recur in another row, and the replies among them never vary.
    """
    replies = Disagreements()  # keyed by the hash of all the turns before the reply
    histories = array("q")  # the key of the last reply, in each row that has several
    earlier = array("q")  # pairs: the key of an earlier reply, and of its row's last reply
    for turns in conversations:
        starts, so_far = _starts_of_replies(turns), [0]
        for turn in turns[: starts[-1] + 1] if starts else ():
            # `Disagreements` hashes its keys again, which changes only numbers from 2**61 - 1.
            so_far.append(hash((so_far[-1], *parts_of(turn))) % 2**60)
        for start in starts:
            replies.add(so_far[start], {"reply": so_far[start + 1]})
        for start in starts[:-1]:
            earlier.extend([so_far[start], so_far[starts[-1]]])
        if len(starts) > 1:
            histories.append(so_far[starts[-1]])
    if not histories:
        return False
    before_a_reply, own_history = np.reshape(earlier, (-1, 2)).T
    varied = own_history[np.isin(before_a_reply, replies.keys("reply"))]
    distinct, counts = np.unique(histories, return_counts=True)
    return bool(2 * counts[(counts > 1) & ~np.isin(distinct, varied)].sum() > len(histories))


def start_of_response(turns: Messages, asked: str | None, history_is_given: bool) -> int:
    """Return the index of the response's first turn. `asked` is the prompt, if a column has it."""
    for place, turn in enumerate(turns):
        if turn.get(BEGINS_THE_RESPONSE) or turn.get("trainable") is True:  # ART marks `trainable`
            return place
    starts = _starts_of_replies(turns)
    for start in starts if asked else ():
        if text_in(turns[start - 1]) == asked and (start != starts[0] or not history_is_given):
            return start
    return starts[-1 if history_is_given else 0] if starts else len(turns)


def _starts_of_replies(turns: Messages) -> list[int]:
    """Return the turns at which the model answers the user. A tool's result begins no reply."""
    starts, is_asked = [], False
    for place, turn in enumerate(turns):
        if not is_the_models(turn):
            is_asked |= any(part.role == "user" for part in parts_of(turn))
        elif is_asked:
            starts.append(place)
            is_asked = False
    # Some agents get their whole task in the system prompt.
    return starts or [n for n, turn in enumerate(turns) if is_the_models(turn)][:1]
