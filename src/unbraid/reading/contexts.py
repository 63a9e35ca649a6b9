"""Columns beside a question, such as its passage or its options, that make it another prompt.

They are left out of the prompt while the question alone tells the rows apart. Where two rows
share a question and differ in one of them, it is joined to every prompt.
"""

import json
from typing import Any

from unbraid.reading.columns import folded
from unbraid.reading.conversations import Messages
from unbraid.reading.fields import BEFORE_A_QUESTION, Fields
from unbraid.seeds import stable_id

BEFORE = [*BEFORE_A_QUESTION, "contexts", "passages", "document", "documents", "premise", "schema"]
BEFORE += ["background", "image", "images", "image_url", "image_path"]
LETTERS = list("abcde")
AFTER = ["input", "inputs", "question", "hypothesis", "choices", "options", "endings", *LETTERS]
AFTER += [f"{word}_{end}" for word in ("option", "choice") for end in [*LETTERS, *"01234"]]
AFTER += ["hint", "starter_code"]
KNOWN = {*BEFORE, *AFTER}


class Contexts:
    def __init__(self, column: str | None, is_wanted: bool) -> None:
        """`column` is that of the prompts. If it is nested, so are the columns beside it."""
        self._parent, self._is_wanted = (column or "").rpartition(".")[0], is_wanted
        self._seen: dict[str, dict[str, int]] = {}
        self._differing: set[str] = set()
        self._joined: set[str] = set()

    def compare(self, prompt: str, fields: Fields) -> None:
        """Notes the columns in which this row differs from the first row with its prompt."""
        if self._is_wanted:
            own = {name: hash(text) for name, text in self._beside(fields).items()}
            first = self._seen.setdefault(prompt, own)
            self._differing.update(name for name, _ in first.items() ^ own.items())

    def join_those_that_differ(self) -> bool:
        """Returns whether there are any. Nothing more is compared after this."""
        self._joined, self._seen, self._is_wanted = self._differing, {}, False
        return bool(self._joined)

    def joined_to(self, messages: Messages, fields: Fields) -> Messages:
        """The messages, with the joined columns around the last turn of the user's."""
        if not self._joined:
            return messages
        texts = {name: e for name, e in self._beside(fields).items() if name in self._joined}
        fields.used += map(fields.spelling, texts)
        fields.kept += map(fields.spelling, texts)
        place = max((n for n, each in enumerate(messages) if each["role"] == "user"), default=0)
        before, after = (
            [texts[name] for each in side for name in texts if name.rpartition(".")[2] == each]
            for side in (BEFORE, AFTER)
        )
        content = "\n\n".join([*before, messages[place]["content"], *after])
        return [*messages[:place], messages[place] | {"content": content}, *messages[place + 1 :]]

    def _beside(self, fields: Fields) -> dict[str, str]:
        holders = {"": fields.record.fields}
        if self._parent and isinstance(parent := fields.get(self._parent), dict):
            holders[f"{folded(self._parent)}."] = parent
        found = {}
        for prefix, holder in holders.items():
            values = {folded(name): each for name, each in holder.items() if folded(name) in KNOWN}
            for name, value in values.items():
                is_used = any(f"{folded(e)}.".startswith(f"{prefix}{name}.") for e in fields.used)
                # Alone, `a` may be the answer to `q`, which must never reach the prompt.
                is_lone = name in LETTERS and not {"a", "b"} <= values.keys()
                if not (is_used or is_lone) and (text := _text(value)):
                    found[prefix + name] = text
        return found


def _text(value: Any) -> str:
    """A list is written an item to a line, and bytes, such as an image's, as a hash."""
    if isinstance(value, list):
        return "\n".join(map(_text, value))
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, sort_keys=True, default=_text)
    if isinstance(value, bytes):
        return f"[{stable_id(value.hex())}]"
    return "" if value is None else str(value).strip()
