"""A user's table of responses: a row for each, or a list of them in a column."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from unbraid.data.columns import first_step, folded, lookup, unpacked, without
from unbraid.data.fields import HEADINGS, EmptyPrompt, Fields
from unbraid.data.formats import Record
from unbraid.data.prompt_ends import histories_are_given, start_of_response, text_in
from unbraid.data.prompts import Prompt, PromptReader, check_encodable, identity_of
from unbraid.data.response_cells import Held, responses_in, was_cut_off
from unbraid.data.response_columns import NUMBERED, response_columns, task_column
from unbraid.data.rollouts import rollout_records
from unbraid.data.transcripts import (
    ONLY_SINGLE_REPLIES,
    Span,
    as_text,
    has_tools_or_turns,
    is_the_models,
    is_transcript,
    parts_of,
)
from unbraid.errors import UserError

logger = logging.getLogger(__name__)
RECORDS_PEEKED = 200
MISSING, NO_PROMPT = "missing responses", "responses without a prompt"
REPEATS = "rows that repeat another under a second filter"


@dataclass(frozen=True)
class Response:
    prompt: Prompt
    text: str
    spans: list[Span] | None  # of its parts, unless it is plain text
    finished: bool
    columns: dict[str, Any]  # the row's others
    place: int  # among the responses of its row
    row_size: int


class ResponseTable:
    """It is read a row at a time: here for its prompts and counts, and again for its responses."""

    def __init__(
        self, path: Path, column: str | None, template: str | None, given_columns: Sequence[str]
    ) -> None:
        self.path, self._headings = path, PromptReader(path, column, template).headings
        if not (peeked := list(islice(self._records(), RECORDS_PEEKED))):
            raise UserError(f"{path} holds no prompts. Add some.")
        self.columns = response_columns(peeked, given_columns, column)
        self._column = column or (None if template else task_column(peeked[0], self.columns))
        self._template = template
        self.reader = PromptReader(path, self._column, template, is_answered=True)
        cells = [lookup(e.fields, name) for e in peeked if e.is_cells for name in self.columns]
        self._cells_are_packed = any(cells) and all(map(_is_packed, filter(None, cells)))
        self._history_is_given = any(map(self._conversations, peeked)) and histories_are_given(
            chain.from_iterable(map(self._conversations, self._records()))
        )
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
        for row in map(self._row, self._records()):
            for each in row if isinstance(row, list) else ():
                if each is not None:
                    own = {
                        name: _entry(each.columns[name], each)
                        for name in self._lists & each.columns.keys()
                    }
                    yield replace(each, columns=each.columns | own) if own else each

    def _count(self) -> None:
        self.counts = Counter[str]()  # of each prompt's responses
        self.left_out = Counter[str]()
        self.cut_off = self.with_tools_or_turns = 0
        self.dealt = set[str]()  # the columns in which each response of a row has its own value
        votes = Counter[str]()  # for a column's having an entry for each response
        for record in self._records():
            row = self._row(record)
            present = [each for each in row if each] if isinstance(row, list) else []
            self.left_out[REPEATS] += record.repeats
            if isinstance(row, int):
                self.left_out[NO_PROMPT] += row
                continue
            self.left_out[MISSING] += len(row) - len(present)
            for each in present:
                self.counts[identity_of(each.prompt.text)] += 1
                self.cut_off += not each.finished
                self.with_tools_or_turns += has_tools_or_turns(each.spans)
            for name, value in present[0].columns.items() if present else ():
                if value not in (None, "", []):
                    votes[name] += 1 if _is_parallel(value, len(row)) else -1
        self.left_out, self._lists = +self.left_out, set(+votes)
        self.dealt |= self._lists

    def _records(self) -> Iterator[Record]:
        return rollout_records(self.path, self._headings)

    def _held(self, record: Record) -> list[tuple[str, Held]]:
        found = []
        for name in self.columns:
            value = lookup(record.fields, name)
            if record.is_cells and isinstance(value, str):
                is_null = value in ("NaN", "nan") or (self._cells_are_packed and not value)
                is_packed = self._cells_are_packed and _is_packed(value)
                value = None if is_null else unpacked(value) if is_packed else value
            elif (
                isinstance(value, str) and value.startswith("[") and is_transcript(unpacked(value))
            ):
                value = unpacked(value)
            found += [(name, each) for each in responses_in(value, name, record.where)]
        return found

    def _conversations(self, record: Record) -> list[list[dict[str, Any]]]:
        """The responses of a row that come with their prompt."""
        return [each.turns for _, each in self._held(record) if _has_its_prompt(each.turns)]

    def _row(self, record: Record) -> list[Response | None] | int:
        """A row's responses, with None for a missing one. Without a prompt, only their number."""
        held, rest = self._held(record), record.fields
        for name in self.columns:
            rest = without(rest, name)
        stated = lookup(rest, self._column or "prompt")
        asked = text_in(stated[-1]) if is_transcript(stated) else str(stated or "").strip()
        starts = [
            start_of_response(each.turns, asked, self._history_is_given)
            if _has_its_prompt(each.turns)
            else 0
            for _, each in held
        ]
        if head := held[0][1].turns[: starts[0]]:
            rest = self._with_prompt(rest, head, asked)
        fields = Fields(replace(record, fields=rest))
        try:
            prompt, reference = self.reader.add(fields)
        except EmptyPrompt as error:
            self.reader.note_empty(error)
            return len(held)
        others = ({} if reference is None else {"reference": reference}) | fields.others()
        others |= _numbered_together(others, self.columns)
        row: list[Response | None] = []
        for place, ((name, each), start) in enumerate(zip(held, starts, strict=True)):
            turns = each.turns[start:]
            if len(held) == 1 and turns:
                turns = [_with_reasoning(turns[0], others), *turns[1:]]
            text, spans = as_text(part for turn in turns for part in parts_of(turn))
            if text is None:
                row.append(None)
                continue
            check_encodable(text, record.where)
            last = next(filter(is_the_models, reversed(turns)))
            is_cut = any(was_cut_off(e, place) for e in (others, each.fields, last))
            column = first_step(record.fields, name)[0] or name
            own = {column: each.fields} if each.fields and column not in others else {}
            self.dealt.update(own)
            row.append(Response(prompt, text, spans, not is_cut, others | own, place, len(held)))
        return row

    def _with_prompt(
        self, rest: dict[str, Any], head: list[dict[str, Any]], asked: str
    ) -> dict[str, Any]:
        """The row with the turns before the response as its prompt, unless it states another."""
        has_own = self._column or self._template or (asked and asked not in map(text_in, head))
        has_own = has_own or (
            folded(self.columns[0]) not in HEADINGS
            and any(folded(name) in HEADINGS and each for name, each in rest.items())
        )
        if not has_own:
            return dict(without(rest, "prompt")) | {"messages": head}
        return {"last_turn_of_prompt": text_in(head[-1])} | rest


def _has_its_prompt(turns: list[dict[str, Any]]) -> bool:
    return bool(turns) and not is_the_models(turns[0])


def _with_reasoning(turn: dict[str, Any], others: dict[str, Any]) -> dict[str, Any]:
    """A flattened reply has the API's fields for reasoning and calls as columns of their own."""
    names = ("reasoning_content", "tool_calls")
    return turn | {name: others[name] for name in names if others.get(name) and not turn.get(name)}


def _numbered_together(others: dict[str, Any], columns: Sequence[str]) -> dict[str, Any]:
    """Beside `response_1` and `response_2`, `score_1` and `score_2` make a list called `score`."""
    ends = [match[1] for name in columns if (match := NUMBERED.fullmatch(folded(name)))]
    if len(ends) < max(2, len(columns)):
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
