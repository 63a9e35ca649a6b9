"""A model's chat template, which may leave out what it does not know without a word."""

import logging
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache, cached_property
from typing import Any

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from unbraid.errors import UserError
from unbraid.reading.conversations import Messages

logger = logging.getLogger(__name__)
PROBE = "unbraid-probe"
Settings = Mapping[str, Any] | None


class ChatTemplate:
    """The first message of a conversation may carry its `tools`."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, settings: Settings = None) -> None:
        """`settings` are `sample.template`, which older runs lack."""
        self._tokenizer, settings = tokenizer, settings or {}
        self.is_used = bool(tokenizer.chat_template) and settings.get("apply", True)
        self._arguments = dict(settings.get("arguments", {}))
        self._clock = _stopped_clock(settings["date"]) if "date" in settings else ""

    def written(self, chats: Sequence[Messages]) -> list[str]:
        shapes = {tuple((turn["role"], *sorted(turn)) for turn in chat): chat for chat in chats}
        for chat in shapes.values():
            self._check_nothing_is_dropped(chat)
        return [
            chat[0]["content"] if self._is_applied(chat) else self._apply(chat) for chat in chats
        ]

    def end_of_turn(self) -> int | None:
        """The special token that closes a reply, which may not be the tokenizer's end token."""
        chat = [{"role": "user", "content": "?"}, {"role": "assistant", "content": PROBE}]
        after = self._apply(chat, asks=False).partition(PROBE)[2].lstrip()
        added = self._tokenizer.added_tokens_decoder.items()
        return next(
            (n for n, token in added if str(token).strip() and after.startswith(str(token))), None
        )

    def _apply(self, chat: Messages, asks: bool = True) -> str:
        turns = [{key: each for key, each in turn.items() if key != "tools"} for turn in chat]
        try:
            tools = chat[0].get("tools")
            source = self._tokenizer.get_chat_template(tools=tools)
            text = self._tokenizer.apply_chat_template(
                turns,
                tools,
                chat_template=self._clock + source if "strftime_now" in source else None,
                add_generation_prompt=asks,
                tokenize=False,
                **self._arguments,
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise UserError(
                f"The model's chat template refuses a prompt ({error}). Change its turns."
            ) from error
        return str(text)

    @cached_property
    def _marks(self) -> tuple[tuple[str, ...], str]:
        """The special tokens that it writes before a prompt, and all that it writes after."""
        before, _, after = self._apply([{"role": "user", "content": PROBE}]).partition(PROBE)
        special = map(str, self._tokenizer.added_tokens_decoder.values())
        return tuple(token for token in special if token.strip() and token in before), after.strip()

    def _is_applied(self, chat: Messages) -> bool:
        text = chat[0]["content"].lstrip()
        if len(chat) > 1 or not text.startswith(("<", "[")) or not text.startswith(self._marks[0]):
            return False
        if self._marks[1] not in text:
            raise UserError(
                f"The prompt {text[:60]!r} holds the model's chat template, but not its last "
                f"part, {self._marks[1]!r}. Give the prompt without the template."
            )
        return True

    def _check_nothing_is_dropped(self, chat: Messages) -> None:
        if len(chat) == 1 and len(chat[0]) == 2:
            return
        marked = [turn | {"content": f"{PROBE}-{n}-"} for n, turn in enumerate(chat)]
        whole = self._apply(marked)
        for turn in marked:
            if turn["content"] not in whole and "tool_calls" not in turn:
                raise UserError(
                    f"The model's chat template leaves out a turn with the role {turn['role']!r}. "
                    "Give it a role that the template knows, such as system or user."
                )
        for key in ("tools", "tool_calls"):
            without = [{name: e for name, e in turn.items() if name != key} for turn in marked]
            if without != marked and self._apply(without) == whole:
                _warn_once(key)


def _stopped_clock(date: str) -> str:
    """A macro in place of the function that gives templates the time. Arguments must be data."""
    day = datetime.fromisoformat(date)
    fields = [f"%{code}" for code in [*"aAbBdeFHIjmMpSyY", "-d", "-m"]]
    filters = "".join(f" | replace('{each}', '{day.strftime(each)}')" for each in fields)
    return "{% macro strftime_now(form) %}{{ form" + filters + " }}{% endmacro %}"


@cache
def _warn_once(key: str) -> None:
    logger.warning("The model's chat template leaves out %r, so the model does not see them.", key)
