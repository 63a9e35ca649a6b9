"""Reads a user's prompts. A prompt is a text or chat messages, and may have a group."""

import json
import logging
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unbraid.defaults import UNGROUPED
from unbraid.errors import UserError
from unbraid.reading.columns import folded
from unbraid.reading.conversations import Messages, written_out
from unbraid.reading.fields import (
    HEADINGS,
    EmptyPrompt,
    Fields,
    contexts_in,
    left_out_note,
    parse_prompt,
    with_contexts,
)
from unbraid.reading.formats import Record, read_records
from unbraid.reading.memory_tables import Source, for_json
from unbraid.reading.response_columns import RESPONSE_COLUMNS
from unbraid.storage.tables import Row

logger = logging.getLogger(__name__)
DEFAULT_GROUP = "default"
MOST_PROMPTS, MOST_CHARACTERS = 1_000_000, 1_000_000
AN_ID = re.compile(r"(?:^|[\W_])(?:u?u?id|idx|index|hash)$|(?-i:[a-z]I[dD])$", re.IGNORECASE)
TEMPLATED = re.compile(r"\s*(<[|｜][^<>\n]{2,40}[|｜]>|(<s>\s*)?\[INST\]|(<bos>)?<start_of_turn>)")  # noqa: RUF001
TEMPLATE_NOTE = "Some prompts hold a chat template. It must be the model's, which is applied once."


@dataclass(frozen=True)
class Prompt:
    text: str  # a conversation is written out, one turn after another
    group: str
    messages: Messages | None = None  # None if the prompt is a single turn of the user's
    columns: Row = field(default_factory=dict, compare=False)  # the row's other columns

    def row(self) -> Row:
        """Return the `messages` and `columns` as the stored table of prompts holds them."""
        messages = self.messages and json.dumps(self.messages, default=str)
        return {"messages": messages, "columns": as_json(self.columns)}


class Disagreements:
    """Finds rows that share a key and differ in a column, from 8-byte hashes of keys and cells."""

    def __init__(self) -> None:
        self._keys = array("q")
        self._columns: dict[str, array[int]] = {}

    def add(self, key: Hashable, cells: Mapping[str, Hashable]) -> None:
        """Add a row. A row that lacks a column differs from a row that has it."""
        for name in cells:
            if name not in self._columns:
                self._columns[name] = array("q", [hash(None)]) * len(self._keys)
        self._keys.append(hash(key))
        for name, hashes in self._columns.items():
            hashes.append(hash(cells.get(name)))

    def columns(self) -> set[str]:
        """Return the columns in which any two rows with the same key differ."""
        return {name for name in self._columns if len(self.keys(name))}

    def keys(self, column: str) -> NDArray[np.int64]:
        """Return the hashes of the keys whose rows differ in this column."""
        order = np.argsort(self._keys)
        keys, cells = np.take(self._keys, order), np.take(self._columns.get(column, []), order)
        return np.unique(keys[1:][(keys[1:] == keys[:-1]) & (cells[1:] != cells[:-1])])


class PromptReader:
    """Turns rows into prompts. Texts that differ only in surrounding whitespace are one prompt.

    Rows may share a question and differ in a column such as `context`. That is known only once
    all have been added, so the caller adds them all again for as long as `starts_again` says so.
    """

    def __init__(
        self,
        source: Source,
        column: str | None = None,
        template: str | None = None,
        is_answered: bool = False,
        keeps_prompts: bool = True,
    ) -> None:
        """`is_answered` is for a table of responses. `keeps_prompts` is as in `ResponseTable`."""
        self._source, self.column, self.template = source, column, template
        self._is_answered, self._keeps_prompts = is_answered, keeps_prompts
        self.has_only_ids = is_answered and bool(column and AN_ID.search(column))
        self.taken: dict[str, None] = {}  # the columns that the prompts come from, in order
        self.headings = [*HEADINGS, *map(folded, re.findall(r"\{([^{}]+)\}", template or ""))]
        self.headings += [folded(column), folded(column).partition(".")[0]] if column else []
        self._first_empty: EmptyPrompt | None = None  # raised if no row has a prompt
        self._groups: set[str] = set()
        self._joined: set[str] = set()  # the contexts that are joined to every prompt
        # Each of these two trackers is None once its question is settled, or if it is not needed.
        self._contexts = None if template or self.has_only_ids else Disagreements()
        self._spellings = None if keeps_prompts else Disagreements()
        self._ambiguous: set[int] = set()  # hashes of prompts whose rows differ in text or group
        self._reset()

    def add(self, record: Record) -> tuple[Prompt, Row]:
        """Return the row's prompt and its other columns, or raise `EmptyPrompt`."""
        fields = Fields(record)
        try:
            parsed = parse_prompt(fields, self.column, self.template, self._is_answered)
        except EmptyPrompt as error:
            self._first_empty = self._first_empty or error
            raise
        messages = self._with_contexts(parsed.messages, fields) if self._joined else parsed.messages
        self.taken.update(dict.fromkeys(fields.used))
        self._notes.update(dict.fromkeys(parsed.notes))
        text = written_out(messages)
        prompt = self.add_text(
            text,
            fields.take("group"),
            record.where,
            None if text == messages[0]["content"] else messages,
            contexts_in(fields, self.column) if self._contexts else {},
        )
        reference = {} if parsed.answer is None else {"reference": parsed.answer}
        return prompt, reference | fields.others()

    def add_text(
        self, text: str, group_cell: Any, where: str, messages: Messages | None, contexts: Row
    ) -> Prompt:
        """Add a prompt that has already been taken out of its row, and return it."""
        group = _group(group_cell, where)
        if len(text) > MOST_CHARACTERS:
            raise UserError(
                f"{where}: the prompt has over {MOST_CHARACTERS:,} characters. Shorten it."
            )
        check_encodable(text + group, where)
        if TEMPLATED.match(text):
            self._notes[TEMPLATE_NOTE] = None
        self._groups.add(group)
        key, prompt = identity_of(text), Prompt(text, group, messages)
        if self._contexts:
            self._contexts.add(key, contexts)
        if self._spellings:
            self._spellings.add(key, {"prompt": (text, group)})
        if self._keeps_prompts or hash(key) in self._ambiguous:
            return self._canonical(key, prompt, where)
        return prompt

    def starts_again(self) -> bool:
        """Whether the rows must be added once more. If so, the prompts so far are forgotten."""
        contexts, self._contexts = self._contexts, None
        spellings, self._spellings = self._spellings, None
        if contexts and (differing := contexts.columns()):
            self._joined, self._spellings = differing, spellings and Disagreements()
        elif spellings and (ambiguous := spellings.keys("prompt").tolist()):
            self._ambiguous = set(ambiguous)
        else:
            return False
        self._reset()
        return True

    def finish(self) -> list[Prompt]:
        """Log the warnings, and return the distinct prompts: none without `keeps_prompts`."""
        if self._group_conflict:
            raise self._group_conflict
        if not self._groups:
            raise self._first_empty or UserError(f"{self._source} holds no prompts. Add some.")
        if list(map(folded, self.taken)) not in (["prompt"], ["messages"]):
            logger.warning("The prompts are taken from %s.", ", ".join(map(repr, self.taken)))
        outdated = {left_out_note(folded(name)) for name in self.taken}
        for note in (each for each in self._notes if each not in outdated):
            logger.warning("%s", note)
        _warn_of_groups_spelt_alike(self._groups)
        return list(self._distinct.values()) if self._keeps_prompts else []

    def _reset(self) -> None:
        self._distinct: dict[str, Prompt] = {}
        self._notes: dict[str, None] = {}
        self._group_conflict: UserError | None = None

    def _with_contexts(self, messages: Messages, fields: Fields) -> Messages:
        texts = {k: e for k, e in contexts_in(fields, self.column).items() if k in self._joined}
        fields.used += map(fields.spelling, texts)
        fields.kept += map(fields.spelling, texts)
        return with_contexts(messages, texts)

    def _canonical(self, key: str, prompt: Prompt, where: str) -> Prompt:
        """Remember the prompt, and return the one that stands for all with its `key`."""
        known = self._distinct.setdefault(key, prompt)
        if self._keeps_prompts and len(self._distinct) > MOST_PROMPTS:
            raise UserError(f"{self._source} has over {MOST_PROMPTS:,} prompts. Give a part of it.")
        if known.group != prompt.group:
            self._group_conflict = self._group_conflict or UserError(
                f"{where}: this prompt is already in the group {known.group!r}. "
                "Keep each prompt in one group."
            )
        # Which spelling stands for a table's prompt must not depend on the order of the rows.
        if self._is_answered and prompt.text < known.text:
            self._distinct[key] = prompt
        return self._distinct[key]


def identity_of(text: str) -> str:
    """Return the text as prompts are compared: stripped, and in Unicode NFC."""
    return unicodedata.normalize("NFC", text.strip())


def read_prompts(
    source: Source, column: str | None = None, template: str | None = None
) -> list[Prompt]:
    """Read a table's distinct prompts, each with the other columns of its first row.

    The arguments are those of `ResponseTable`.
    """
    reader = PromptReader(source, column, template)
    skipped = _add_rows(source, reader)
    while reader.starts_again():
        skipped = _add_rows(source, reader)
    prompts = reader.finish()
    for what, places in skipped.items():
        logger.warning("%s: %d, from %s on.", what, len(places), places[0])
    names = {name: None for prompt in prompts for name in prompt.columns}
    if "reference" in names:
        logger.warning(
            "Reference answers are kept beside the prompts, and never shown to the model."
        )
    if name := next((each for each in names if folded(each) in RESPONSE_COLUMNS), None):
        logger.warning(
            "The responses under %r are not used: new ones are sampled. To use them, give the "
            "file to `unbraid discover`, or to `unbraid run --responses`.",
            name,
        )
    return prompts


def _add_rows(source: Source, reader: PromptReader) -> dict[str, list[str]]:
    """Add every row, and return the places of those that gave no new prompt, by the reason."""
    seen, skipped = set[str](), defaultdict(list)
    for record in read_records(source, reader.headings):
        try:
            prompt, others = reader.add(record)
        except EmptyPrompt:
            skipped["Rows without a prompt are left out"].append(record.where)
            continue
        if prompt.text in seen:
            skipped["Repeated prompts are used once"].append(record.where)
        else:
            seen.add(prompt.text)
            prompt.columns.update(others)
    return skipped


def as_json(columns: Row) -> str | None:
    return json.dumps(columns, default=for_json) if columns else None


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
    group = "" if value is None else identity_of(str(value))
    if group == UNGROUPED:
        raise UserError(f"{where}: the group name {UNGROUPED!r} is reserved. Choose another.")
    return group or DEFAULT_GROUP
