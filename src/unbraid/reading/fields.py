"""Decides which of a record's fields make its prompt, and asks the user where that is in doubt.

A *context* is a column beside a question, such as its passage or its options. Contexts are left out
while the question alone tells the rows apart. If two rows share a question and differ in a context,
that column is joined to every prompt.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from string import Formatter
from typing import Any

from unbraid.errors import UserError
from unbraid.reading.columns import dotted_names, folded, lookup, parsed, unpacked
from unbraid.reading.conversations import (
    STARTS_LIKE_MESSAGES,
    Messages,
    as_messages,
    checked_ending,
    text_of,
)
from unbraid.reading.formats import EXAMPLE, Record
from unbraid.reading.messages import holds_turns, turns_in
from unbraid.seeds import stable_id
from unbraid.storage.tables import Row

CONVERSATIONS = ("conversations", "conversation", "turns", "chat", "dialog", "dialogue", "contents")
REQUESTS = ["body.messages", "body.prompt", "body.input", "params.messages"]
REQUESTS += ["request.contents", "request.messages", "request.input"]
REQUESTS += ["gen_ai.input.messages", "attributes.gen_ai.input.messages"]
TEXTS = ("instruction", "question", "problem", "query", "text", "input", "inputs", "prompt_text")
# Columns that may belong to a question, in the order in which they are joined to it.
PASSAGES = ("body", "context", "passage", "paragraph", "article", "story", "table")
BEFORE_A_QUESTION = [*PASSAGES, "contexts", "passages", "document", "documents", "premise"]
BEFORE_A_QUESTION += ["schema", "background", "image", "images", "image_url", "image_path"]
LETTERS = list("abcde")
AFTER_A_QUESTION = ["input", "inputs", "question", "hypothesis", "choices", "options", "endings"]
AFTER_A_QUESTION += LETTERS
AFTER_A_QUESTION += [f"{word}_{end}" for word in ("option", "choice") for end in "abcde01234"]
AFTER_A_QUESTION += ["hint", "starter_code"]
CONTEXT_COLUMNS = {*BEFORE_A_QUESTION, *AFTER_A_QUESTION}
# These contexts nearly always belong to the question, so the user is told if one is left out.
LIKELY_CONTEXTS = (*PASSAGES, "choices", "options", "option_a", "a", "starter_code")
SYSTEMS = ["system", "system_prompt", "body.instructions", "params.system", "request.instructions"]
SYSTEMS += ["systeminstruction", "system_instruction"]
SYSTEMS += ["request.systeminstruction", "request.system_instruction"]
TOOLS = ("tools", "body.tools", "params.tools")
HEADINGS = ["prompt", "messages", *CONVERSATIONS, *TEXTS]
# A column with none of these names has no effect on its row's prompt.
AFFECT_A_PROMPT = {*HEADINGS, *CONTEXT_COLUMNS, *SYSTEMS, *TOOLS}
AFFECT_A_PROMPT |= {"params", "request", "attributes", "prefill", "group"}
ASK = "Name the column with --prompt-column, or join several with --prompt-template"


class EmptyPrompt(UserError):
    """A row has the column of the prompts, and nothing in it."""


class NoPromptColumn(UserError):
    """A row has no column that could hold its prompt."""


class Fields:
    """A record's fields, found by name in any case, with a list of those that the prompt uses."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.used: list[str] = []
        self.kept: list[str] = []  # used, but kept among the row's other columns too
        self._names = _spellings(tuple(record.fields))

    def has_column(self, name: str) -> bool:
        return folded(name) in self._names

    def get(self, name: str) -> Any:
        """Return the field's value, or None. Dots lead into nested objects."""
        if names := self._names.get(folded(name)):
            if len(names) > 1 and (name not in names or name in (*HEADINGS, "group")):
                raise UserError(f"{self.record.where}: there are two {name!r} columns. Keep one.")
            value = self.record.fields[name if name in names else names[0]]
            return value.strip() if self.record.is_cells and isinstance(value, str) else value
        return lookup(self.record.fields, name) if "." in name or "[" in name else None

    def filled(self, *names: str) -> list[str]:
        """Return the `names`, given in lower case, whose field exists and is not empty."""
        present = _present(names, tuple(self._names))
        return [name for name in present if self.get(name) not in (None, "", [])]

    def spelling(self, name: str) -> str:
        return self._names.get(folded(name), [name])[0]

    def take(self, name: str) -> Any:
        """Return the field's value, and record that the prompt uses it."""
        self.used.append(self.spelling(name))
        return self.get(name)

    def others(self) -> Row:
        """Return the columns that are kept beside the prompt."""
        taken = set(self.used).difference(self.kept)
        return {name: each for name, each in self.record.fields.items() if name not in taken}


# Nearly all rows of a table have the same column names, so these two functions are cached.
@lru_cache(256)
def _spellings(names: tuple[str, ...]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name in names:
        found.setdefault(folded(name), []).append(name)
    return found


@lru_cache(1024)
def _present(wanted: tuple[str, ...], names: tuple[str, ...]) -> list[str]:
    return [name for name in wanted if name in names or name.partition(".")[0] in names]


@dataclass(slots=True)
class ParsedPrompt:
    """What one row asks the model."""

    messages: Messages  # a final message of the assistant's is a prefill
    answer: str | None  # the reference answer: final assistant turns, which were taken off
    notes: list[str]  # warnings, each of which is given once for the file


def parse_prompt(
    fields: Fields, column: str | None, template: str | None, is_answered: bool
) -> ParsedPrompt:
    """Build a row's messages from the `template`, the `column`, or else the usual fields.

    `is_answered` is for a table of responses. There a prompt only says which responses belong
    together, so it may be an id, and may lack its context.
    """
    where, notes = fields.record.where, list[str]()
    if template:
        messages = [{"role": "user", "content": _filled_in(template, fields)}]
    elif column:
        messages = _messages(_take_named(column, fields), column, fields, notes, is_answered)
    else:
        messages = _default_messages(fields, notes, is_answered)
    answers: list[str] = []
    while messages and messages[-1]["role"] == "assistant":
        answers.insert(0, messages.pop()["content"])
    checked_ending(messages, where)
    if not messages[-1]["content"].strip() and len(messages) == 1:
        raise _no_prompt(fields)
    if name := next(iter(fields.filled(*SYSTEMS)), None):
        system = {"role": "system", "content": text_of(fields.take(name), where)}
        if messages[0]["role"] != "system":
            messages.insert(0, system)
        elif messages[0]["content"] != system["content"]:
            raise UserError(
                f"{where}: {name!r} and the first message are two system prompts. Keep one."
            )
    if name := next(iter(fields.filled(*TOOLS)), None):
        tools = fields.get(name)
        tools = parsed(tools) if isinstance(tools, str) else tools
        if isinstance(tools, list) and all(isinstance(each, dict) for each in tools):
            fields.take(name)
            if tools:
                messages[0]["tools"] = json.loads(json.dumps(tools, default=str))
        else:
            notes.append(f"{name!r} is not a list of tools' schemas, so the model does not see it.")
    if fields.filled("prefill"):
        messages.append({"role": "assistant", "content": text_of(fields.take("prefill"), where)})
    return ParsedPrompt(messages, "\n\n".join(answers) if answers else None, notes)


def _default_messages(fields: Fields, notes: list[str], is_answered: bool) -> Messages:
    """Return the messages of a row for which the user has named no column."""
    where, contexts = fields.record.where, fields.filled(*LIKELY_CONTEXTS)
    if fields.filled("messages"):
        messages = as_messages(fields.take("messages"), where)
        users = [each["content"].strip() for each in messages if each["role"] == "user"]
        if fields.filled("prompt") and str(fields.take("prompt")).strip() not in users:
            raise UserError(
                f'{where}: has both a "prompt" and "messages", and they differ. '
                "Keep one, or name one with --prompt-column."
            )
        return messages
    if fields.has_column("prompt"):
        notes += map(left_out_note, (contexts or fields.filled("input"))[:1])
        return _messages(fields.take("prompt"), "prompt", fields, notes)
    found = fields.filled(*REQUESTS) or fields.filled(*CONVERSATIONS)
    # Outside Gemini's logs, `contents` is more often a document than a conversation.
    found = [e for e in found if e != "contents" or turns_in(unpacked(fields.get(e)), True)]
    if len(found) == 1:
        return _messages(fields.take(found[0]), found[0], fields, notes)
    found += fields.filled(*TEXTS) or fields.filled("input_prompt")
    parts = [*found, *contexts]
    # Alpaca's `text` column repeats the other columns, the answer among them.
    alpacas = {"instruction", "input", "context", *["text"] * fields.has_column("input")}
    if found[:1] == ["instruction"] and alpacas.issuperset(parts):
        texts = (text_of(fields.take(name), where) for name in parts if name != "text")
        return [{"role": "user", "content": "\n\n".join(texts)}]
    if not found:
        raise _no_prompt(fields)
    if is_answered and len(found) == 1:
        notes += map(left_out_note, contexts[:1])
    elif len(parts) > 1:
        in_order = sorted(parts, key=lambda name: name not in PASSAGES)
        example = " ".join(f"{{{fields.spelling(name)}}}" for name in in_order)
        raise UserError(f"{where}: the prompt may be in more than one column. {ASK} '{example}'.")
    return _messages(fields.take(found[0]), found[0], fields, notes)


def _messages(
    value: Any, name: str, fields: Fields, notes: list[str], is_an_id: bool = False
) -> Messages:
    """Return the messages in a cell of the column `name`: a text, an id, turns or parts."""
    where = fields.record.where
    if isinstance(value, str):
        is_turns = folded(name) in CONVERSATIONS and value.startswith("[")
        if is_turns or STARTS_LIKE_MESSAGES.match(value):
            value = parsed(value)
    value = prompt_inside(value, name)
    if isinstance(value, str):
        return [{"role": "user", "content": value}]
    if isinstance(value, int | float) and not isinstance(value, bool) and is_an_id:
        # pandas makes floats of a column of whole numbers that has a gap.
        return [{"role": "user", "content": str(value).removesuffix(".0")}]
    if isinstance(value, dict) and value:
        raise UserError(
            f"{where}: the prompt under {name!r} is an object with the keys {list(value)}. "
            f"{ASK}, as in {name}.{next(iter(value))}."
        )
    if not (isinstance(value, list) and value):
        raise _no_prompt(fields)
    if turns_in(value, True) or turns_in(value[:1], True):
        return as_messages(value, where)
    if isinstance(value[0], dict) and "type" in value[0]:
        return [{"role": "user", "content": text_of(value, where)}]
    if len(value) > 1:
        notes.append(f"Only the first turn in {name!r} is asked: the others need replies.")
        fields.kept.append(fields.used[-1])
    first = value[0].get("content") if isinstance(value[0], dict) else value[0]
    return [{"role": "user", "content": text_of(first, where)}]


def prompt_inside(value: Any, name: str) -> Any:
    """Unwrap the prompt in what a tracing tool logs as `input`. Other cells pass through."""
    is_an_input = folded(name).rpartition(".")[2] in ("input", "inputs")
    if isinstance(value, str) and value.startswith(("[", "{") if is_an_input else "["):
        value = inner if holds_turns(inner := unpacked(value)) else value
    if isinstance(value, dict) and is_an_input:
        filled = {key: each for key, each in value.items() if each not in (None, "", [], {})}
        keys = [key for key in ("messages", "contents") if key in filled] or list(filled)
        if turns_in([value]):
            return [value]
        if len(keys) == 1 and isinstance(filled[keys[0]], str | list):
            value = filled[keys[0]]
    # LangChain logs a batch of one conversation.
    is_a_batch = isinstance(value, list) and len(value) == 1 and turns_in(value[0])
    return value[0] if is_a_batch else value


def _take_named(column: str, fields: Fields) -> Any:
    """Take a column that the user named. Its value may be null, but the column must exist."""
    outer, _, inner = column.rpartition(".")
    is_null = isinstance(parent := fields.get(outer) if outer else None, dict) and inner in parent
    if fields.get(column) is None and not (fields.has_column(column) or is_null):
        raise UserError(
            f"{fields.record.where}: there is no column {column!r}. "
            f"Choose from {list(dotted_names(fields.record.fields))}."
        )
    return fields.take(column)


def _filled_in(template: str, fields: Fields) -> str:
    """Return the template with the row's values in it. A list is written an item to a line."""
    try:
        pieces = list(Formatter().parse(template))
    except ValueError as error:
        raise UserError(
            f"The prompt template has a lone brace ({error}). Write it twice."
        ) from error
    if not any(name for _, name, _, _ in pieces):
        raise UserError("The prompt template names no column. Write one as {name}.")
    text = ""
    for literal, name, _, _ in pieces:
        value = None if name is None else _take_named(name, fields)
        items = value if isinstance(value, list) else [] if value is None else [value]
        text += literal + "\n".join(map(str, items))
    return text


def left_out_note(name: str) -> str:
    return f"{name!r} is not part of the prompts. If it should be, give --prompt-template."


def _no_prompt(fields: Fields) -> UserError:
    record = fields.record
    if present := [*fields.used, *filter(fields.has_column, HEADINGS)]:
        value = fields.get(present[0])
        is_empty = value in (None, []) or (isinstance(value, str) and not value.strip())
        return (EmptyPrompt if is_empty else UserError)(
            f"{record.where}: {fields.spelling(present[0])!r} must be a prompt that holds text, "
            "and is empty or something else. Fill it in, or remove the row."
        )
    lacks = 'no column is headed "prompt"' if record.is_cells else 'needs a "prompt"'
    return NoPromptColumn(
        f"{record.where}: {lacks} that holds text, like {EXAMPLE}. "
        f"Its keys are {list(record.fields)}. {ASK}."
    )


def contexts_in(fields: Fields, prompt_column: str | None) -> dict[str, str]:
    """Return the text of each context that the prompt does not use yet, by its lower-case name.

    For a nested `prompt_column` such as `doc.question`, the fields of `doc` count too.
    """
    holders = {"": fields.record.fields}
    parent = (prompt_column or "").rpartition(".")[0]
    if parent and isinstance(inner := fields.get(parent), dict):
        holders[f"{folded(parent)}."] = inner
    found = {}
    for prefix, holder in holders.items():
        values = {
            folded(name): each for name, each in holder.items() if folded(name) in CONTEXT_COLUMNS
        }
        for name, value in values.items():
            is_used = any(f"{folded(e)}.".startswith(f"{prefix}{name}.") for e in fields.used)
            # Without a column `b`, `a` may be the answer to `q`, and must not reach the prompt.
            is_lone = name in LETTERS and not {"a", "b"} <= values.keys()
            if not (is_used or is_lone) and (text := text_of_context(value)):
                found[prefix + name] = text
    return found


def with_contexts(messages: Messages, contexts: Mapping[str, str]) -> Messages:
    """Return the messages, with the contexts around the text of the user's last turn."""
    place = max((n for n, each in enumerate(messages) if each["role"] == "user"), default=0)
    before, after = (
        [contexts[name] for each in side for name in contexts if name.rpartition(".")[2] == each]
        for side in (BEFORE_A_QUESTION, AFTER_A_QUESTION)
    )
    content = "\n\n".join([*before, messages[place]["content"], *after])
    return [*messages[:place], messages[place] | {"content": content}, *messages[place + 1 :]]


def text_of_context(value: Any) -> str:
    """Return a context as text: a list with an item to a line, and an image's bytes as a hash."""
    if isinstance(value, list):
        return "\n".join(map(text_of_context, value))
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, sort_keys=True, default=text_of_context)
    if isinstance(value, bytes):
        return f"[{stable_id(value.hex())}]"
    return "" if value is None else str(value).strip()
