"""Columns beside a question, such as its passage or its options, that make it another prompt.

They are left out of the prompt while the question alone tells the rows apart. Where two rows
share a question and differ in one of them, it is joined to every prompt.
"""

import json
from collections.abc import Mapping
from typing import Any

from unbraid.reading.columns import folded
from unbraid.reading.conversations import Messages
from unbraid.reading.fields import AFTER_A_QUESTION, BEFORE_A_QUESTION, LETTERS, Fields
from unbraid.seeds import stable_id

KNOWN = {*BEFORE_A_QUESTION, *AFTER_A_QUESTION}


def contexts_in(fields: Fields, prompt_column: str | None) -> dict[str, str]:
    """The text of each such column that the prompt does not use yet, by its name in lower case.

    For a nested `prompt_column` such as `doc.question`, the fields of `doc` count too.
    """
    holders = {"": fields.record.fields}
    parent = (prompt_column or "").rpartition(".")[0]
    if parent and isinstance(inner := fields.get(parent), dict):
        holders[f"{folded(parent)}."] = inner
    found = {}
    for prefix, holder in holders.items():
        values = {folded(name): each for name, each in holder.items() if folded(name) in KNOWN}
        for name, value in values.items():
            is_used = any(f"{folded(e)}.".startswith(f"{prefix}{name}.") for e in fields.used)
            # Alone, `a` may be the answer to `q`, which must never reach the prompt.
            is_lone = name in LETTERS and not {"a", "b"} <= values.keys()
            if not (is_used or is_lone) and (text := text_of_context(value)):
                found[prefix + name] = text
    return found


def with_contexts(messages: Messages, contexts: Mapping[str, str]) -> Messages:
    """The messages, with the contexts before and after the text of the user's last turn."""
    place = max((n for n, each in enumerate(messages) if each["role"] == "user"), default=0)
    before, after = (
        [contexts[name] for each in side for name in contexts if name.rpartition(".")[2] == each]
        for side in (BEFORE_A_QUESTION, AFTER_A_QUESTION)
    )
    content = "\n\n".join([*before, messages[place]["content"], *after])
    return [*messages[:place], messages[place] | {"content": content}, *messages[place + 1 :]]


def text_of_context(value: Any) -> str:
    """A list is written an item to a line, and bytes, such as an image's, as a hash."""
    if isinstance(value, list):
        return "\n".join(map(text_of_context, value))
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, sort_keys=True, default=text_of_context)
    if isinstance(value, bytes):
        return f"[{stable_id(value.hex())}]"
    return "" if value is None else str(value).strip()
