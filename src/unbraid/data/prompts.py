"""A user's prompts: each a `prompt` or chat `messages`, with an optional `group`."""

import json
import logging
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unbraid.data.formats import EXAMPLE, Record, read_records
from unbraid.data.groups import UNGROUPED
from unbraid.errors import UserError

logger = logging.getLogger(__name__)
DEFAULT_GROUP = "default"
MOST_PROMPTS, MOST_CHARACTERS = 1_000_000, 1_000_000
Messages = list[dict[str, str]]


@dataclass(frozen=True)
class Prompt:
    text: str  # a conversation is written out, one turn after another
    group: str
    messages: Messages | None = None  # unless it is one turn of the user's


def read_prompts(path: Path) -> list[Prompt]:
    """The distinct prompts. Two that differ only in space at their ends are the same."""
    distinct: dict[str, Prompt] = {}
    repeats = []
    for count, record in enumerate(read_records(path), 1):
        if count > MOST_PROMPTS:
            raise UserError(f"{path} has over {MOST_PROMPTS:,} prompts. Give a part of it.")
        prompt = _prompt(record)
        first = distinct.setdefault(unicodedata.normalize("NFC", prompt.text.strip()), prompt)
        if first.group != prompt.group:
            raise UserError(
                f"{record.where}: this prompt is already in the group {first.group!r}. "
                "Keep each prompt in one group."
            )
        if first is not prompt:
            repeats.append(record.where)
    if repeats:
        logger.warning("Repeated prompts are used once: %d, from %s on.", len(repeats), repeats[0])
    if not distinct:
        raise UserError(f"{path} holds no prompts. Add some.")
    _warn_of_groups_spelt_alike({prompt.group for prompt in distinct.values()})
    return list(distinct.values())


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


def checked_messages(value: Any, where: str) -> Messages:
    try:
        turns = json.loads(value) if isinstance(value, str) else value
        messages = [{"role": turn["role"], "content": turn["content"]} for turn in turns]
    except (ValueError, TypeError, KeyError, RecursionError):
        messages = []
    if not messages or not all(isinstance(text, str) for m in messages for text in m.values()):
        raise UserError(
            f'{where}: "messages" must be a JSON list like [{{"role": "user", "content": "Hi"}}].'
        )
    if messages[-1]["role"] != "user":
        raise UserError(
            f"{where}: the last message is the {messages[-1]['role']}'s. "
            "End with the user's: the model writes the reply."
        )
    return messages


def _prompt(record: Record) -> Prompt:
    where, fields = record.where, record.fields
    text, messages = fields.get("prompt"), None
    if fields.get("messages"):
        if text:
            raise UserError(f'{where}: has both a "prompt" and "messages". Keep one.')
        messages = checked_messages(fields["messages"], where)
        text = "\n\n".join(f"{turn['role']}: {turn['content']}" for turn in messages)
        if len(messages) == 1:
            text, messages = messages[0]["content"], None
    if not isinstance(text, str) or not text.strip():
        raise UserError(
            f'{where}: needs a "prompt" that holds text, like {EXAMPLE}, or "messages". '
            f"Its keys are {list(fields)}."
        )
    if len(text) > MOST_CHARACTERS:
        raise UserError(f"{where}: the prompt has over {MOST_CHARACTERS:,} characters. Shorten it.")
    group = _group(fields.get("group"), where)
    try:
        (text + group).encode()
    except UnicodeEncodeError as error:
        raise UserError(f"{where}: holds half of a \\u escape pair. Remove it.") from error
    return Prompt(text, group, messages)


def _group(value: Any, where: str) -> str:
    if isinstance(value, list | dict):
        raise UserError(f'{where}: "group" must be one name, not {value!r}.')
    group = (
        unicodedata.normalize("NFC", "" if value is None else str(value).strip()) or DEFAULT_GROUP
    )
    if group == UNGROUPED:
        raise UserError(f"{where}: the group name {UNGROUPED!r} is reserved. Choose another.")
    return group
