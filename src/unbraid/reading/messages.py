"""Converts the many ways in which tools log a conversation to one list of messages with roles.

A shape that is not known is refused, since a guess would be misread in silence.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from unbraid.errors import UserError
from unbraid.reading import part_types

Message = dict[str, Any]
Messages = list[Message]
MODEL = "assistant"
ROLES = {"human": "user", "prompter": "user", "gpt": MODEL, "chatgpt": MODEL}
ROLES |= {"bot": MODEL, "model": MODEL, "ai": MODEL, "agent": MODEL, "tool_call": "function_call"}
ROLES |= dict.fromkeys(["observation", "function", "ipython"], "tool")
ROLES |= dict.fromkeys(["function_response", "tool_response", "tool_result"], "tool")
# ShareGPT gives a call a turn of its own, as `function_call`.
KNOWN_ROLES = ("system", "developer", "user", MODEL, "tool", "environment", "function_call")
REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
CONTENT_KEYS = ("content", "value", "text", "parts", "refusal")
CALL_KEYS = ("tool_calls", "function_call")
SAYING_KEYS = (*CONTENT_KEYS, *CALL_KEYS, *REASONING_KEYS)
# unbraid adds this key to a turn that a tool's log marks as sampled.
BEGINS_THE_RESPONSE = "begins_the_response"
NESTING_KEYS = ("messages", "message", "contents", "content", "output", "choices", "candidates")
LANGCHAIN_NESTING_KEYS = ("generations", "kwargs", "data")
# SWE-agent logs why it stopped a run as if the model had thought so.
STOPPED_BY_THE_HARNESS = re.compile(r"Exit(ing)? due to ")

REMEDY = (
    'Rewrite it as chat messages, like [{"role": "assistant", "content": "Hi"}], or name a field '
    "that holds the text with --response-column or --prompt-column."
)


def turns_in(value: Any, is_a_prompt: bool = False) -> Messages | None:
    """Return a list as messages and Responses API items, or None if it is no conversation."""
    if not (isinstance(value, list | tuple) and value):
        return None
    if all(isinstance(e, dict) and e.keys() == {"role", "content"} and role_of(e) for e in value):
        return list(value)  # a fast path for the commonest case
    if all(isinstance(e, dict) and "action" in e and not is_turn(e) for e in value):
        return _turns_of_steps(value)
    # In a cell of responses, a lone pair such as ["AI", "human"] is more likely two responses.
    takes_pairs = is_a_prompt or len(value) > 1
    turns = [
        {"role": e[0], "content": e[1]} if takes_pairs and _is_a_pair(e) else as_message(e)
        for e in value
    ]
    if is_a_prompt or any(map(is_turn, turns)):  # Gemini lets the user's role be left out
        turns = [e | {"role": "user"} if _has_only_parts(e) else e for e in turns]
    if not all(map(is_turn, turns)):
        # ART puts the API's choices among the messages. Choices alone are alternatives.
        turns = [_message_of_choice(each) for each in turns]
        if not all(map(is_turn, turns)) or all(map(is_the_models, turns)):
            return None
    return [each for each in turns if type_of(each) not in part_types.NOTES]


def as_message(value: Any) -> Any:
    """Give a LangChain message, however it was saved, a `role`. Other values pass through."""
    if not isinstance(value, dict) or isinstance(value.get("role"), str):
        return value
    kind, fields = type_of(value), value
    if value.get("lc") and isinstance(value.get("kwargs"), dict):
        path = value.get("id")
        kind, fields = str(path[-1] if isinstance(path, list) and path else ""), value["kwargs"]
        if kind.endswith(("Generation", "GenerationChunk")):
            return fields
    elif isinstance(value.get("data"), dict):
        fields = value["data"]
    role = _role(fields.get("role") or re.sub(r"Message(Chunk)?$", "", kind))
    if "content" not in fields or not (role in KNOWN_ROLES or fields.get("role")):
        return value
    if kind in part_types.ITEMS or value.get("from"):
        return value
    extra = fields.get("additional_kwargs")
    said = {k: e for k, e in extra.items() if k in SAYING_KEYS} if isinstance(extra, dict) else {}
    lists = (fields.get("tool_calls"), fields.get("invalid_tool_calls"))
    calls = [call for each in lists if isinstance(each, list) for call in each]
    own = {k: e for k, e in fields.items() if k not in ("type", "additional_kwargs") and e != []}
    return said | own | {"role": role} | ({"tool_calls": calls} if calls else {})


def is_turn(value: Any) -> bool:
    """Whether this is a chat message, or an item of OpenAI's Responses API, which has no role."""
    return isinstance(value, dict) and bool(role_of(value) or type_of(value) in part_types.ITEMS)


def role_of(turn: Message) -> str | None:
    """Return who wrote a message, by OpenAI's name for that role."""
    return _role(turn.get("role") or turn.get("from"))


def type_of(value: Message) -> str:
    kind = value.get("type")
    return kind if isinstance(kind, str) else ""


def is_the_models(turn: Message) -> bool:
    role = role_of(turn)
    return role in (MODEL, "function_call") if role else type_of(turn) not in part_types.RESULTS


def holds_turns(value: Any, depth: int = 6) -> bool:
    """Whether some JSON is surely a log of messages, and not data that a model or a user wrote."""
    if isinstance(value := as_message(value), dict):
        if role_of(value) in KNOWN_ROLES and not value.keys().isdisjoint(SAYING_KEYS):
            return True
        value = [value.get(key) for key in (*NESTING_KEYS, *LANGCHAIN_NESTING_KEYS)]
    elif isinstance(value, list) and value and all(map(_is_an_item, value)):
        return True
    return isinstance(value, list) and depth > 0 and any(holds_turns(e, depth - 1) for e in value)


def _role(name: Any) -> str | None:
    return ROLES.get(name.lower(), name.lower()) if isinstance(name, str) else None


def _is_a_pair(value: Any) -> bool:
    """Whether this is LangChain's shorthand for a message, such as ["user", "Hi"]."""
    return isinstance(value, list | tuple) and len(value) == 2 and _role(value[0]) in KNOWN_ROLES


def _is_an_item(value: Any) -> bool:
    return isinstance(value, dict) and type_of(value) in part_types.ITEMS - part_types.NOTES


def _has_only_parts(value: Any) -> bool:
    return isinstance(value, dict) and [k for k, e in value.items() if e is not None] == ["parts"]


def _message_of_choice(value: Any) -> Any:
    """Return the message in an API's choice, marked as sampled. Other values pass through."""
    if not (isinstance(value, dict) and not is_turn(value) and is_turn(value.get("message"))):
        return value
    reason = value.get("finish_reason")
    return value["message"] | {"finish_reason": reason, BEGINS_THE_RESPONSE: reason is not None}


def _turns_of_steps(steps: Any) -> Messages | None:
    """Convert SWE-agent's steps of thought, action and observation to messages."""
    if not any("observation" in step for step in steps):
        return None
    turns: Messages = []
    for step in steps:
        thought = next((step[e] for e in ("thought", "response", "text") if step.get(e)), "")
        if isinstance(thought, str) and STOPPED_BY_THE_HARNESS.match(thought):
            turns.append({"role": "environment", "content": thought})
            continue
        action = step["action"].strip() if isinstance(step["action"], str) else step["action"]
        own = {key: step[key] for key in REASONING_KEYS if key in step}
        turns += [
            own | {"role": MODEL, "content": thought, "tool_calls": [action] if action else []},
            {"role": "tool", "content": step.get("observation")},
        ]
    return turns


class UnknownShape(UserError):
    """A log holds a shape that is not known. `placed` adds the file and line to the message."""


@contextmanager
def placed(where: str) -> Iterator[None]:
    """Begin the message of any `UnknownShape` in this block with the file and line."""
    try:
        yield
    except UnknownShape as error:
        raise UserError(f"{where}: {error}") from error


def unknown(what: str, value: Any, remedy: str = REMEDY) -> UnknownShape:
    """Return the error for a `value` that cannot be read. `what` begins the sentence."""
    if not isinstance(value, dict):
        return UnknownShape(f"{what} {str(value)[:40]!r}, which is not known. {remedy}")
    keys = [key for key, each in value.items() if each is not None]
    typed = f"the type {value['type']!r} and " if isinstance(value.get("type"), str) else ""
    return UnknownShape(
        f"{what} an object with {typed}the keys {keys}, a shape that is not known. {remedy}"
    )
