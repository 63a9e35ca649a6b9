"""What one message holds: text, reasoning, tool calls and their results."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from unbraid.reading import part_types
from unbraid.reading.columns import unpacked
from unbraid.reading.messages import (
    BEGINS_THE_RESPONSE,
    CALL_KEYS,
    CONTENT_KEYS,
    MODEL,
    REASONING_KEYS,
    SAYING_KEYS,
    Message,
    role_of,
    type_of,
)
from unbraid.reading.unknown_shapes import unknown

Kind = Literal["text", "reasoning", "call"]
ARGUMENT_KEYS = ("arguments", "input", "args", "parameters", "params", "kwargs")
BUILT_IN_ARGUMENT_KEYS = ("queries", "code", "operation", "revised_prompt", "actions", "action")
RESULT_KEYS = ("content", "output", "outputs", "response", "result", "results", "error")
RARER_RESULT_KEYS = ("server_tool_call_response", "tools", "approve")
# A message or a part with no other keys than these is empty, and not of an unknown shape.
SILENT_KEYS = {"role", "from", "type", "id", "name", "status", "error", "finish_reason", "thought"}
SILENT_KEYS |= {"tool_call_id", "thoughtSignature", "thought_signature", BEGINS_THE_RESPONSE}
SILENT_KEYS |= {"response_metadata", "usage_metadata", "trainable"}


@dataclass(frozen=True)
class Part:
    role: str
    kind: Kind
    text: str
    media: str = ""  # the type of an image or a file, for which the text has only a stand-in


def parts_of(turn: Message) -> list[Part]:
    """What one message holds, in the order in which it was written. A null content holds none."""
    role, text = role_of(turn) or MODEL, turn.get("content")
    if turn.keys() == {"role", "content"} and isinstance(text, str) and role != "function_call":
        return [Part(role, "text", text)]  # by far the commonest case, and so spared the work below
    parts = content_of(turn)
    if _is_an_item(turn):
        return parts
    # LangChain repeats reasoning and calls beside a content that already has them.
    reasoning = _blocks(_first(turn, REASONING_KEYS), role, "reasoning")
    calls = unpacked(_first(turn, CALL_KEYS)) or []
    ids = _call_ids(turn.get("content")) if calls else []
    called = [
        Part(role, "call", _call(each))
        for each in (calls if isinstance(calls, list) else [calls])
        if not (isinstance(each, dict) and each.get("id") in ids)
    ]
    parts = [
        *(e for e in reasoning if e not in parts),
        *parts,
        *(e for e in called if e not in parts),
    ]
    if role != MODEL and (error := turn.get("error")):  # Inspect's, beside an empty content
        parts += _result(error.get("message", error) if isinstance(error, dict) else error, role)
    return parts


def content_of(turn: Message) -> list[Part]:
    """As `parts_of`, without the reasoning and the calls that stand beside the content."""
    role, content = role_of(turn) or MODEL, _first(turn, CONTENT_KEYS)
    if _is_an_item(turn):
        return list(_block(turn, role, "text"))
    if content is None and turn.keys().isdisjoint(SAYING_KEYS) and not _is_silent(turn):
        raise unknown("a message is", turn)
    if role == "function_call":
        return [Part(MODEL, "call", _call(content))]
    return _result(content, role) if role == "tool" else _blocks(content, role, "text")


def is_a_part(value: Any) -> bool:
    """Whether this is plainly a piece of a message's content."""
    return isinstance(value, dict) and type_of(_typed(value)) in part_types.KNOWN


def _is_an_item(turn: Message) -> bool:
    has_content = role_of(turn) and _first(turn, CONTENT_KEYS) is not None
    return type_of(turn) in part_types.ITEMS and not has_content


def _is_silent(fields: Message) -> bool:
    return not any(each for key, each in fields.items() if key not in SILENT_KEYS)


def _blocks(content: Any, role: str, kind: Kind) -> list[Part]:
    """The parts of a content that is a text, a typed block, or a list of those."""
    if isinstance(content, list):
        return _joined([part for each in content for part in _blocks(each, role, kind)], role, kind)
    if isinstance(content, dict):
        return list(_block(_typed(content), role, kind))
    is_null = content is None or content != content  # NaN is not equal to itself
    return [] if is_null else [Part(role, kind, str(content))]


def _block(block: Message, role: str, kind: Kind) -> Iterator[Part]:
    block_type = type_of(block)
    if block_type in part_types.CALLS:
        yield Part(role, "call", _call(block))
        if block_type != "image_generation_call":  # whose result is the image's bytes
            yield from _result(_first(block, RESULT_KEYS[1:]), "tool")
    elif block_type in part_types.RESULTS:
        yield from _result(_first(block, (*RESULT_KEYS, *RARER_RESULT_KEYS)), "tool")
    elif block_type in part_types.REASONING:
        # A redacted block holds cipher text, and perhaps a summary.
        is_redacted = block.get("redacted") or block_type == "redacted_thinking"
        keys: tuple[str, ...] = () if is_redacted else (*REASONING_KEYS, "text", "content")
        shown = _blocks(_first(block, (*keys, "summary")), role, "reasoning")
        # A model that is cut off in hidden reasoning has given an empty response, not none.
        yield from shown or [Part(role, "reasoning", "")]
    elif block_type in part_types.MEDIA:
        yield Part(role, kind, f"[{block_type}]", block_type)
    elif block_type not in part_types.NOTES:
        keys = ("text", "refusal", *(("content", "logs", "value") if block_type else ("parts",)))
        inner = _first(block, keys) if block_type in ("", *part_types.TEXTS) else None
        if inner is None and not (block_type in ("", *part_types.TEXTS) and _is_silent(block)):
            raise unknown("a part of a message is", block)
        yield from _blocks(inner, role, kind)


def _typed(block: Message) -> Message:
    """A part of Gemini's with the `type` that others would give it. Any other is unchanged."""
    if type_of(block):
        return block
    for key, block_type in part_types.BY_KEY.items():
        if isinstance(block.get(key), dict):
            return {**block[key], "type": block_type}
    return block | {"type": "reasoning"} if block.get("thought") is True else block


def _result(content: Any, role: str) -> list[Part]:
    """What a tool gave back. That may be any data, so an object in it is written as JSON."""
    if isinstance(content, list):
        return _joined([part for each in content for part in _result(each, role)], role, "text")
    if not isinstance(content, dict):
        return _blocks(content, role, "text")
    block = _typed(content)
    filled = {k: e for k, e in content.items() if e is not None and k != "encrypted_content"}
    if type_of(block) in part_types.RESULTS | part_types.MEDIA:
        return list(_block(block, role, "text"))
    text = _first(block, ("text", "content", "logs"))
    if isinstance(text, str) and (type_of(block) in part_types.TEXTS or filled.keys() == {"text"}):
        return [Part(role, "text", text)]
    return [Part(role, "text", _json(filled))]


def _joined(parts: list[Part], role: str, kind: Kind) -> list[Part]:
    """Parts that are all of this role and kind as one, a line for each."""
    if len(parts) < 2 or any((part.role, part.kind) != (role, kind) for part in parts):
        return parts
    return [Part(role, kind, "\n".join(e.text for e in parts), max(e.media for e in parts))]


def _call(given: Any) -> str:
    """A call as `name(arguments)`. Its id is left out, since the model did not choose it."""
    call = unpacked(given)
    if not isinstance(call, dict):
        return str(given)
    inner = next((call[e] for e in ("function", "custom") if isinstance(call.get(e), dict)), call)
    name = _first(inner, ("name", "function", "tool_name", "toolName", "tool_type", "toolType"))
    keys: tuple[str, ...] = (*ARGUMENT_KEYS, "server_tool_call")
    if type_of(call) in part_types.BUILT_IN_CALLS:
        name, keys = type_of(call).removesuffix("_call"), (*BUILT_IN_ARGUMENT_KEYS, *keys)
    arguments = _first(inner, keys)
    if name is None and arguments is None:
        if isinstance(given, str):
            return given
        raise unknown("a tool call is", call)
    if isinstance(arguments, dict):
        # Parquet gives each call the keys of all the others, as nulls.
        arguments = _json({key: each for key, each in arguments.items() if each is not None})
    elif isinstance(arguments, list):
        arguments = _json(arguments)
    return f"{name or ''}({arguments or ''})"


def _call_ids(content: Any) -> list[Any]:
    blocks = [e for e in content if isinstance(e, dict)] if isinstance(content, list) else []
    calls = [each for each in blocks if type_of(each) in part_types.CALLS]
    return [call[key] for call in calls for key in ("id", "call_id") if call.get(key)]


def _first(fields: Message, keys: Iterable[str]) -> Any:
    """The first of these fields that holds something, or else the first that is not null."""
    values = [fields[key] for key in keys if fields.get(key) is not None]
    return next(filter(None, values), values[0] if values else None)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
