"""A user's prompts: each text or chat messages, with an optional group."""

import json
import logging
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unbraid.data.conversations import Messages, written_out
from unbraid.data.fields import ASK, CONTEXTS, HEADINGS, Fields, asked_in
from unbraid.data.formats import folded, read_records
from unbraid.data.groups import UNGROUPED
from unbraid.errors import UserError
from unbraid.storage.tables import Row

logger = logging.getLogger(__name__)
DEFAULT_GROUP = "default"
MOST_PROMPTS, MOST_CHARACTERS = 1_000_000, 1_000_000
RESPONSE_COLUMNS = ["response", "completion", "generation", "rollout", "sample", "output"]
RESPONSE_COLUMNS += [*(f"{name}s" for name in RESPONSE_COLUMNS), "generated", "generated_text"]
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
    """Keeps the distinct prompts. Two that differ only in space at their ends are the same."""

    def __init__(
        self,
        path: Path,
        column: str | None = None,
        template: str | None = None,
        is_answered: bool = False,
    ) -> None:
        self._is_answered, self._contexts = is_answered, dict[str, str]()
        self._path, self._column, self._template = path, column, template
        self._distinct: dict[str, Prompt] = {}
        self._notes: dict[str, None] = {}
        self._taken: dict[str, None] = {}
        self.headings = [*HEADINGS, *map(folded, re.findall(r"\{([^{}]+)\}", template or ""))]
        self.headings += [folded(column), folded(column).partition(".")[0]] if column else []

    def add(self, fields: Fields) -> tuple[Prompt, str | None]:
        """The prompt as it was first seen, and any final turn of the assistant's."""
        where, asked = (
            fields.record.where,
            asked_in(fields, self._column, self._template, self._is_answered),
        )
        self._taken.update(dict.fromkeys(fields.used))
        self._notes.update(dict.fromkeys(asked.notes))
        text, group = written_out(asked.messages), _group(fields.take("group"), where)
        if len(text) > MOST_CHARACTERS:
            raise UserError(
                f"{where}: the prompt has over {MOST_CHARACTERS:,} characters. Shorten it."
            )
        check_encodable(text + group, where)
        if TEMPLATED.match(text):
            self._notes[
                "Some prompts hold a chat template. It must be the model's, which is applied once."
            ] = None
        key = unicodedata.normalize("NFC", text.strip())
        if key not in self._distinct:
            if len(self._distinct) >= MOST_PROMPTS:
                raise UserError(
                    f"{self._path} has over {MOST_PROMPTS:,} prompts. Give a part of it."
                )
            is_plain = text == asked.messages[0]["content"]
            self._distinct[key] = Prompt(text, group, None if is_plain else asked.messages)
        first = self._distinct[key]
        if self._is_answered and not (self._column or self._template):
            left_out = {
                n: fields.get(n)
                for n in fields.filled(CONTEXTS)
                if fields.spelling(n) not in fields.used
            }
            if left_out and self._contexts.setdefault(key, repr(left_out)) != repr(left_out):
                name = next(iter(left_out))
                raise UserError(f"{where}: this prompt came before with another {name!r}. {ASK}.")
        if first.group != group:
            raise UserError(
                f"{where}: this prompt is already in the group {first.group!r}. "
                "Keep each prompt in one group."
            )
        return first, asked.answer

    def finish(self) -> list[Prompt]:
        if not self._distinct:
            raise UserError(f"{self._path} holds no prompts. Add some.")
        if list(map(folded, self._taken)) not in (["prompt"], ["messages"]):
            logger.warning("The prompts are taken from %s.", ", ".join(map(repr, self._taken)))
        for note in self._notes:
            logger.warning("%s", note)
        _warn_of_groups_spelt_alike({prompt.group for prompt in self._distinct.values()})
        return list(self._distinct.values())


def read_prompts(
    path: Path, column: str | None = None, template: str | None = None
) -> list[Prompt]:
    reader, seen, repeats = PromptReader(path, column, template), set[str](), []
    unused: dict[str, None] = {}
    for record in read_records(path, reader.headings):
        prompt, answer = reader.add(fields := Fields(record))
        if prompt.text in seen:
            repeats.append(record.where)
            continue
        seen.add(prompt.text)
        others = fields.others()
        unused.update({name: None for name in others if folded(name) in RESPONSE_COLUMNS})
        prompt.columns.update(({} if answer is None else {"reference": answer}) | others)
    prompts = reader.finish()
    if repeats:
        logger.warning("Repeated prompts are used once: %d, from %s on.", len(repeats), repeats[0])
    if any("reference" in prompt.columns for prompt in prompts):
        logger.warning(
            "Reference answers are kept beside the prompts, and never shown to the model."
        )
    for name in list(unused)[:1]:
        logger.warning(
            "The responses under %r are not used: new ones are sampled. To use them, give the "
            "file to `unbraid discover`, or to `unbraid run --responses`.",
            name,
        )
    return prompts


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
