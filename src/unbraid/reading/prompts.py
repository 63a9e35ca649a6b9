"""A user's prompts: each text or chat messages, with an optional group."""

import json
import logging
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unbraid.errors import UserError
from unbraid.reading.columns import folded
from unbraid.reading.contexts import Contexts
from unbraid.reading.conversations import Messages, written_out
from unbraid.reading.fields import HEADINGS, EmptyPrompt, Fields, asked_in, left_out_note
from unbraid.reading.formats import read_records
from unbraid.reading.groups import UNGROUPED
from unbraid.reading.response_cells import RESPONSE_COLUMNS
from unbraid.storage.tables import Row

logger = logging.getLogger(__name__)
DEFAULT_GROUP = "default"
MOST_PROMPTS, MOST_CHARACTERS = 1_000_000, 1_000_000
AN_ID = re.compile(r"(?:^|[\W_])(?:u?u?id|idx|index|hash)$|(?-i:[a-z]I[dD])$", re.IGNORECASE)
TEMPLATED = re.compile(r"\s*(<[|｜][^<>\n]{2,40}[|｜]>|(<s>\s*)?\[INST\]|(<bos>)?<start_of_turn>)")  # noqa: RUF001


@dataclass(frozen=True)
class Prompt:
    text: str  # a conversation is written out, one turn after another
    group: str
    messages: Messages | None = None  # unless it is one turn of the user's
    columns: dict[str, Any] = field(default_factory=dict, compare=False)  # the row's others

    def row(self) -> Row:
        """The columns of the prompts table that a split does not give."""
        messages = self.messages and json.dumps(self.messages, default=str)
        return {"messages": messages, "columns": as_json(self.columns)}


class PromptReader:
    """Keeps the distinct prompts. Two that differ only in space at their ends are the same.

    Rows may share a question and differ in a column such as `context`. That is known only once
    all have been added, so the caller then asks `starts_again`, and adds them again if it does.
    """

    def __init__(
        self,
        path: Path,
        column: str | None = None,
        template: str | None = None,
        is_answered: bool = False,
    ) -> None:
        self._path, self.column, self.template = path, column, template
        self._is_answered = is_answered
        self.has_only_ids = is_answered and bool(column and AN_ID.search(column))
        self._contexts = Contexts(column, is_wanted=not (template or self.has_only_ids))
        self._distinct: dict[str, Prompt] = {}
        self._notes: dict[str, None] = {}
        self._first_empty: EmptyPrompt | None = None
        self._group_conflict: UserError | None = None
        self.taken: dict[str, None] = {}  # the columns that the prompts come from
        self.headings = [*HEADINGS, *map(folded, re.findall(r"\{([^{}]+)\}", template or ""))]
        self.headings += [folded(column), folded(column).partition(".")[0]] if column else []

    def add(self, fields: Fields) -> tuple[Prompt, str | None]:
        """The row's prompt, and any final turn of the assistant's."""
        where = fields.record.where
        asked = asked_in(fields, self.column, self.template, self._is_answered)
        messages = self._contexts.joined_to(asked.messages, fields)
        self.taken.update(dict.fromkeys(fields.used))
        self._notes.update(dict.fromkeys(asked.notes))
        text, group = written_out(messages), _group(fields.take("group"), where)
        if len(text) > MOST_CHARACTERS:
            raise UserError(
                f"{where}: the prompt has over {MOST_CHARACTERS:,} characters. Shorten it."
            )
        check_encodable(text + group, where)
        if TEMPLATED.match(text):
            self._notes[
                "Some prompts hold a chat template. It must be the model's, which is applied once."
            ] = None
        self._contexts.compare(key := identity_of(text), fields)
        known = self._distinct.get(key)
        if known is None and len(self._distinct) >= MOST_PROMPTS:
            raise UserError(f"{self._path} has over {MOST_PROMPTS:,} prompts. Give a part of it.")
        if known and known.group != group:
            self._group_conflict = self._group_conflict or UserError(
                f"{where}: this prompt is already in the group {known.group!r}. "
                "Keep each prompt in one group."
            )
        # Which spelling stands for a table's prompt must not depend on the order of the rows.
        if known is None or (self._is_answered and text < known.text):
            is_plain = text == messages[0]["content"]
            self._distinct[key] = Prompt(text, group, None if is_plain else messages)
        return self._distinct[key], asked.answer

    def note_empty(self, error: EmptyPrompt) -> None:
        """A row without a prompt is left out. If all are, this error is raised."""
        self._first_empty = self._first_empty or error

    def starts_again(self) -> bool:
        """Whether further columns are needed to tell the prompts apart. If so, all is forgotten."""
        if needed := self._contexts.join_those_that_differ():
            self._distinct, self._group_conflict = {}, None
            self._notes = {}
        return needed

    def finish(self) -> list[Prompt]:
        if self._group_conflict:
            raise self._group_conflict
        if not self._distinct:
            raise self._first_empty or UserError(f"{self._path} holds no prompts. Add some.")
        if list(map(folded, self.taken)) not in (["prompt"], ["messages"]):
            logger.warning("The prompts are taken from %s.", ", ".join(map(repr, self.taken)))
        outdated = {left_out_note(folded(name)) for name in self.taken}
        for note in (each for each in self._notes if each not in outdated):
            logger.warning("%s", note)
        _warn_of_groups_spelt_alike({prompt.group for prompt in self._distinct.values()})
        return list(self._distinct.values())


def identity_of(text: str) -> str:
    """What two prompts share if they are the same."""
    return unicodedata.normalize("NFC", text.strip())


def read_prompts(
    path: Path, column: str | None = None, template: str | None = None
) -> list[Prompt]:
    reader = PromptReader(path, column, template)
    skipped = _add_rows(path, reader)
    if reader.starts_again():
        skipped = _add_rows(path, reader)
    prompts = reader.finish()
    for what, places in skipped.items():
        logger.warning("%s: %d, from %s on.", what, len(places), places[0])
    names = {name: None for prompt in prompts for name in prompt.columns}
    if "reference" in names:
        logger.warning(
            "Reference answers are kept beside the prompts, and never shown to the model."
        )
    for name in [each for each in names if folded(each) in RESPONSE_COLUMNS][:1]:
        logger.warning(
            "The responses under %r are not used: new ones are sampled. To use them, give the "
            "file to `unbraid discover`, or to `unbraid run --responses`.",
            name,
        )
    return prompts


def _add_rows(path: Path, reader: PromptReader) -> dict[str, list[str]]:
    """Returns the places of the rows that gave no new prompt, by the reason."""
    seen, skipped = set[str](), defaultdict(list)
    for record in read_records(path, reader.headings):
        try:
            prompt, answer = reader.add(fields := Fields(record))
        except EmptyPrompt as error:
            reader.note_empty(error)
            skipped["Rows without a prompt are left out"].append(record.where)
            continue
        if prompt.text in seen:
            skipped["Repeated prompts are used once"].append(record.where)
        else:
            seen.add(prompt.text)
            prompt.columns.update(
                ({} if answer is None else {"reference": answer}) | fields.others()
            )
    return skipped


def as_json(columns: dict[str, Any]) -> str | None:
    """Bytes, such as an image's, are left out."""
    return (
        json.dumps(columns, default=lambda e: None if isinstance(e, bytes) else str(e))
        if columns
        else None
    )


def check_encodable(text: str, where: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise UserError(f"{where}: holds half of a \\u escape pair. Remove it.") from error


def _warn_of_groups_spelt_alike(groups: set[str]) -> None:
    first: dict[str, str] = {}
    for group in sorted(groups):
        other = first.setdefault(unicodedata.normalize("NFKC", group).casefold().rstrip("."), group)
        if other != group:
            logger.warning(
                "%r and %r are two groups. If they are one, spell them alike.", other, group
            )


def texts_by_group(prompts: list[Prompt]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for prompt in prompts:
        groups[prompt.group].append(prompt.text)
    return dict(sorted(groups.items()))


def _group(value: Any, where: str) -> str:
    if isinstance(value, list | dict):
        raise UserError(f'{where}: "group" must be one name, not {value!r}.')
    group = (
        unicodedata.normalize("NFC", "" if value is None else str(value).strip()) or DEFAULT_GROUP
    )
    if group == UNGROUPED:
        raise UserError(f"{where}: the group name {UNGROUPED!r} is reserved. Choose another.")
    return group
