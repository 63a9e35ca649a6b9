"""From one row of a user's table to its prompt and its responses."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from unbraid.reading.columns import first_step, folded, lookup, unpacked, without
from unbraid.reading.fields import HEADINGS, EmptyPrompt, Fields
from unbraid.reading.formats import Record
from unbraid.reading.prompt_ends import histories_are_given, start_of_response, text_in
from unbraid.reading.prompts import Prompt, PromptReader, check_encodable
from unbraid.reading.response_cells import Held, responses_in, was_cut_off
from unbraid.reading.response_columns import NUMBERED
from unbraid.reading.transcripts import Span, as_text, is_the_models, is_transcript

Turns = list[dict[str, Any]]
# A flattened reply has these fields of the API's as columns of their own.
FLATTENED = ("reasoning_content", "tool_calls")


@dataclass(frozen=True, slots=True)
class Response:
    prompt: Prompt
    text: str
    spans: list[Span] | None  # of its parts, unless it is plain text
    finished: bool
    columns: dict[str, Any]  # the row's others
    place: int  # among the responses of its row
    row_size: int


class RowReader:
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
        self._history_is_given = any(map(self.conversations, peeked)) and histories_are_given(
            chain.from_iterable(map(self.conversations, records()))
        )
        self.object_columns = set[str]()  # that hold each response's own fields

    def conversations(self, record: Record) -> list[Turns]:
        """The responses of a row that come with their prompt."""
        return [each.turns for _, each in self._held(record) if _has_its_prompt(each.turns)]

    def read(self, record: Record) -> tuple[list[Response], int, bool]:
        """A row's responses, how many others are left out, and whether it has a prompt."""
        held, rest = self._held(record), record.fields
        for name in self._columns:
            rest = without(rest, name)
        if any(_has_its_prompt(each.turns) for _, each in held):
            held, rest = self._with_prompts_taken_off(held, rest)
        fields = Fields(Record(record.where, rest, record.is_cells))
        try:
            prompt, reference = self._prompts.add(fields)
        except EmptyPrompt as error:
            self._prompts.note_empty(error)
            return [], len(held), False
        others = ({} if reference is None else {"reference": reference}) | fields.others()
        others |= _numbered_together(others, self._columns)
        flattened = {e: others[e] for e in FLATTENED if others.get(e) and len(held) == 1}
        responses = []
        for place, (name, each) in enumerate(held):
            turns = [each.turns[0] | flattened] if len(each.turns) == 1 else each.turns
            text, spans = as_text(turns)
            if text is not None:
                check_encodable(text, record.where)
                last = next(filter(is_the_models, reversed(turns)))
                is_cut = was_cut_off(others | each.fields | last, place, len(held))
                columns = others
                if (
                    each.fields
                    and (key := first_step(record.fields, name)[0] or name) not in others
                ):
                    self.object_columns.add(key)
                    columns = others | {key: each.fields}
                responses.append(
                    Response(prompt, text, spans, not is_cut, columns, place, len(held))
                )
        return responses, len(held) - len(responses), True

    def _held(self, record: Record) -> list[tuple[str, Held]]:
        """Each of a row's responses, with its column."""
        found = []
        for name in self._columns:
            value = lookup(record.fields, name)
            if record.is_cells and isinstance(value, str):
                is_null = value in ("NaN", "nan") or (self._cells_are_packed and not value)
                is_packed = self._cells_are_packed and _is_packed(value)
                value = None if is_null else unpacked(value) if is_packed else value
            elif isinstance(value, str) and value[:1] == "[" and is_transcript(unpacked(value)):
                value = unpacked(value)
            found += [(name, each) for each in responses_in(value, name, record.where)]
        return found

    def _with_prompts_taken_off(
        self, held: list[tuple[str, Held]], rest: dict[str, Any]
    ) -> tuple[list[tuple[str, Held]], dict[str, Any]]:
        """The turns before the first response become the row's prompt, unless it states another."""
        column, template = self._prompts.column, self._prompts.template
        stated = lookup(rest, column or "prompt")
        asked = text_in(stated[-1]) if is_transcript(stated) else str(stated or "").strip()
        head: Turns = []
        responses = []
        for name, each in held:
            start = 0
            if _has_its_prompt(each.turns):
                start = start_of_response(each.turns, asked, self._history_is_given)
            head = head or each.turns[:start]
            responses.append((name, Held(each.turns[start:], each.fields)))
        has_a_question = folded(self._columns[0]) not in HEADINGS and any(
            folded(name) in HEADINGS and each for name, each in rest.items()
        )
        if column or template or has_a_question or (asked and asked not in map(text_in, head)):
            return responses, {"last_turn_of_prompt": "".join(map(text_in, head[-1:]))} | rest
        return responses, without(rest, "prompt") | {"messages": head}


def _has_its_prompt(turns: list[dict[str, Any]]) -> bool:
    return bool(turns) and not is_the_models(turns[0])


def _numbered_together(others: dict[str, Any], columns: Sequence[str]) -> dict[str, Any]:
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
        return is_transcript([value]) or not value.keys().isdisjoint({"choices", "body"})
    return isinstance(value, list) and all(isinstance(e, str | dict | list | None) for e in value)
