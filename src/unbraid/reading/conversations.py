"""Conversations in the shapes that they are published in, as chat messages."""

import ast
import json
import re
import warnings
from typing import Any

from unbraid.errors import UserError

Messages = list[dict[str, Any]]
ROLES = {"human": "user", "prompter": "user", "gpt": "assistant", "chatgpt": "assistant"}
ROLES |= {"bot": "assistant", "model": "assistant", "observation": "tool"}
ROLES |= {"ai": "assistant", "agent": "assistant", "function": "tool", "ipython": "tool"}
# A key of ours, on a turn that a tool's log marks as sampled.
BEGINS_THE_RESPONSE = "begins_the_response"
KEPT_KEYS = ("name", "tool_calls", "tool_call_id", "reasoning_content")
STARTS_LIKE_MESSAGES = re.compile(r"""\s*\[\s*\{\s*["'](role|content|from|value)["']\s*:""")

# As Python or numpy prints a list of numbers or flags, which may be NaN.
NUMBERS = re.compile(r"\s*\[(?:[\s,]|(?>[-+.\d][-+.\deE]*)|nan|NaN|None|null|True|False)*+\]\s*")


def parsed(text: str) -> Any:
    """A list as JSON or pandas writes it into a cell. Any other text is returned as it is."""
    # numpy, which pandas has for a column from Parquet, puts no commas between items.
    with_commas = re.sub(r"""(?<=[}'"])\s*\n\s*(?=[{'"])|(?<=\}) (?=\{['"])""", ", ", text)
    if NUMBERS.fullmatch(text):
        text = f"[{', '.join(re.findall(r'[^][, ]+', ' '.join(text.split())))}]"
        text = with_commas = re.sub(r"(?i)\b(nan|null)\b", "None", text)
    for parse, source in ((json.loads, text), (ast.literal_eval, with_commas.strip())):
        try:
            with warnings.catch_warnings(action="ignore"):
                return parse(source)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text


def as_messages(value: Any, where: str) -> Messages:
    turns = parsed(value) if isinstance(value, str) else value
    if not (isinstance(turns, list | tuple) and turns and all(map(is_message, turns))):
        raise UserError(
            f'{where}: "messages" must be a JSON list like [{{"role": "user", "content": "Hi"}}].'
        )
    messages = []
    for turn in turns:
        content = turn.get("content", turn.get("value"))
        kept = {key: turn[key] for key in KEPT_KEYS if turn.get(key)}
        text = "" if content is None else text_of(content, where)
        messages.append({"role": role_of(turn), "content": text} | kept)
    return messages


def is_message(turn: Any) -> bool:
    return isinstance(turn, dict) and role_of(turn) is not None


def role_of(turn: dict[str, Any]) -> str | None:
    """Who wrote a message, by OpenAI's name for that role."""
    role = turn.get("role") or turn.get("from")
    return ROLES.get(role.lower(), role.lower()) if isinstance(role, str) else None


def text_of(content: Any, where: str) -> str:
    """Text, or OpenAI's content parts."""
    parts = content if isinstance(content, list) else [content]
    texts = [part.get("text") if isinstance(part, dict) else part for part in parts]
    for part, text in zip(parts, texts, strict=True):
        if not isinstance(text, str):
            what = part.get("type", "an object") if isinstance(part, dict) else part
            raise UserError(f"{where}: a message holds {what!r}, and only text is read. Remove it.")
    return "\n".join(map(str, texts))


def written_out(messages: Messages) -> str:
    """As tables and pages show it. Two conversations that differ are written differently."""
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
