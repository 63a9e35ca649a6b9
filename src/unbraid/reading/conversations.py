"""Converts a prompt's conversation, in any known shape, to chat messages and to text."""

import json
import re
from itertools import groupby
from typing import Any

from unbraid.errors import UserError
from unbraid.reading.columns import parsed
from unbraid.reading.messages import (
    MODEL,
    Message,
    Messages,
    is_the_models,
    placed,
    role_of,
    turns_in,
)
from unbraid.reading.transcripts import Part, content_of

KEPT_KEYS = ("name", "tool_calls", "tool_call_id", "reasoning_content")
STARTS_LIKE_MESSAGES = re.compile(r"""\s*\[\s*\{\s*["'](role|content|from|value)["']\s*:""")


def as_messages(value: Any, where: str) -> Messages:
    """Return a prompt's turns, in any known shape, as the messages that a chat template takes."""
    value = parsed(value) if isinstance(value, str) else value
    if not (turns := turns_in(value, is_a_prompt=True)):
        items = value if isinstance(value, list) else []
        odd = next((e for e in items if isinstance(e, dict) and not turns_in([e], True)), None)
        raise UserError(
            f'{where}: "messages" must be a JSON list like [{{"role": "user", "content": "Hi"}}].'
            + (f" One of them has the keys {list(odd)}." if odd else "")
        )
    return [message for turn in turns for message in _chat_messages(turn, where)]


def text_of(content: Any, where: str) -> str:
    """Return the text of a content, which is a string or a list of content parts."""
    if isinstance(content, str):
        return content
    return "\n".join(part.text for part in _parts({"role": "user", "content": content}, where))


def _chat_messages(turn: Message, where: str) -> Messages:
    """Convert one turn to a message, or to several if tools' results are among its parts."""
    role = role_of(turn) or (MODEL if is_the_models(turn) else "tool")
    kept = {key: turn[key] for key in KEPT_KEYS if role_of(turn) and turn.get(key)}
    if isinstance(text := turn.get("content", turn.get("value")), str) and role_of(turn):
        return [{"role": role, "content": text} | kept]
    messages = []
    for speaker, group in groupby(_parts(turn, where), lambda part: part.role):
        parts = list(group)
        text, reasoning = ([e.text for e in parts if e.kind == k] for k in ("text", "reasoning"))
        more = {
            "tool_calls": [_as_a_call(each.text) for each in parts if each.kind == "call"],
            "reasoning_content": "\n".join(reasoning),
        }
        more = {key: each for key, each in more.items() if each} | (kept if speaker == role else {})
        messages.append({"role": speaker, "content": "\n".join(text)} | more)
    return messages or [{"role": role, "content": ""} | kept]


def _parts(turn: Message, where: str) -> list[Part]:
    with placed(where):
        parts = content_of(turn)
    # With a stand-in for their images, different prompts would become one.
    if media := next((each.media for each in parts if each.media and each.role != "tool"), None):
        raise UserError(f"{where}: a message holds {media!r}, and only text is read. Remove it.")
    return parts


def _as_a_call(text: str) -> Message:
    name, _, arguments = text.removesuffix(")").partition("(")
    return {"type": "function", "function": {"name": name, "arguments": arguments}}


def written_out(messages: Messages) -> str:
    """Return a conversation as tables and pages show it. Different ones give different texts."""
    if len(messages) == 1 and messages[0].keys() == {"role", "content"}:
        return str(messages[0]["content"])

    def turn(message: dict[str, Any]) -> str:
        rest = {key: each for key, each in message.items() if key not in ("role", "content")}
        more = f" {json.dumps(rest, ensure_ascii=False, default=str)}" if rest else ""
        return f"{message['role']}: {message['content']}{more}"

    return "\n\n".join(map(turn, messages))


def checked_ending(messages: Messages, where: str) -> Messages:
    if not messages or messages[-1]["role"] not in ("user", "tool"):
        last = messages[-1]["role"] if messages else "assistant"
        raise UserError(
            f"{where}: the last message is the {last}'s. "
            "End with the user's: the model writes the reply."
        )
    return messages
