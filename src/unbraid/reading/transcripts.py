"""Splits messages into parts (reasoning, text, tool calls, results), and joins those as one text.

The text keeps the roles in tags, for people and for their verifiers:

    <think>
    The order must be looked up.
    </think>

    <tool_call>
    find_order({"id": 7})
    </tool_call>

    <tool>
    shipped
    </tool>

    It is on its way.

A list of spans beside the text says exactly where each part is and who wrote it.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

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
    unknown,
)

TAGS = {"reasoning": "think", "call": "tool_call"}
ONLY_SINGLE_REPLIES = (
    "A model can be fitted only to single replies to prompts in words. "
    "Search the text alone: `unbraid discover`, without --model."
)

Kind = Literal["text", "reasoning", "call"]
ARGUMENT_KEYS = ("arguments", "input", "args", "parameters", "params", "kwargs")
BUILT_IN_ARGUMENT_KEYS = ("queries", "code", "operation", "revised_prompt", "actions", "action")
RESULT_KEYS = ("content", "output", "outputs", "response", "result", "results", "error")
RARER_RESULT_KEYS = ("server_tool_call_response", "tools", "approve")
# A message or a part with no other keys than these is empty, and not of an unknown shape.
METADATA_KEYS = {"role", "from", "type", "id", "name", "status", "error", "finish_reason"}
METADATA_KEYS |= {"tool_call_id", "thought", "thoughtSignature", "thought_signature"}
METADATA_KEYS |= {"response_metadata", "usage_metadata", "trainable", BEGINS_THE_RESPONSE}


@dataclass(frozen=True)
class Part:
    role: str
    kind: Kind
    text: str
    media: str = ""  # the type of an image or a file, for which the text has only a stand-in


class Span(TypedDict):
    """Where one part stands in a response's text, in characters and without its tags."""

    role: str
    kind: Kind
    start: int
    end: int


def as_text(turns: Sequence[dict[str, Any]]) -> tuple[str | None, list[Span] | None]:
    """Return the response's text and spans. Plain text has no spans; a missing one has no text."""
    match turns:
        case [{"role": "assistant", "content": str(plain), **rest}] if not rest:
            return plain, None  # a fast path for the commonest case
    parts = [part for turn in turns for part in parts_of(turn)]
    if not any(part.role == MODEL for part in parts):
        return None, None
    parts = [part for part in parts if part.text]
    if len(parts) < 2 and all((part.role, part.kind) == (MODEL, "text") for part in parts):
        return "".join(part.text for part in parts), None
    text, spans = "", []
    for part in parts:
        tag = TAGS.get(part.kind) if part.role == MODEL else part.role
        text += ("\n\n" if text else "") + (f"<{tag}>\n" if tag else "")
        end = len(text) + len(part.text)
        spans.append(Span(role=part.role, kind=part.kind, start=len(text), end=end))
        text += part.text + (f"\n</{tag}>" if tag else "")
    return text, spans


def written_by_the_model(response: str, spans: Sequence[Span] | None) -> str:
    """Return the response with blanks over all that the model did not write, so no word moves."""
    if spans is None:
        return response
    text = ""
    for span in (each for each in spans if each["role"] == MODEL):
        gap = span["start"] - len(text)
        text += ("\n" if text else "").ljust(gap) + response[span["start"] : span["end"]]
    return text.ljust(len(response))


def has_tools_or_turns(spans: Sequence[Span] | None) -> bool:
    return spans is not None and any(e["role"] != MODEL or e["kind"] == "call" for e in spans)


def replies(response: str, spans: Sequence[Span] | None) -> list[str]:
    """Return what the model said in each turn, without its reasoning and its calls."""
    if spans is None:
        return [response]
    own = (each for each in spans if (each["role"], each["kind"]) == (MODEL, "text"))
    return [response[each["start"] : each["end"]] for each in own]


def parts_of(turn: Message) -> list[Part]:
    """Return a message's parts, in the order in which they were written. Null content has none."""
    role, text = role_of(turn) or MODEL, turn.get("content")
    if turn.keys() == {"role", "content"} and isinstance(text, str) and role != "function_call":
        return [Part(role, "text", text)]  # a fast path for the commonest case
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
    if role != MODEL and (error := turn.get("error")):  # Inspect logs a tool's error in this field
        parts += _result(error.get("message", error) if isinstance(error, dict) else error, role)
    return parts


def content_of(turn: Message) -> list[Part]:
    """Return the parts of a message's content, without the reasoning and calls beside it."""
    role, content = role_of(turn) or MODEL, _first(turn, CONTENT_KEYS)
    if _is_an_item(turn):
        return list(_block(turn, role, "text"))
    if content is None and turn.keys().isdisjoint(SAYING_KEYS) and not _is_empty(turn):
        raise unknown("a message is", turn)
    if role == "function_call":
        return [Part(MODEL, "call", _call(content))]
    return _result(content, role) if role == "tool" else _blocks(content, role, "text")


def text_in(turn: Message) -> str:
    return "\n".join(part.text for part in parts_of(turn)).strip()


def is_a_part(value: Any) -> bool:
    """Whether this is plainly a piece of a message's content."""
    return isinstance(value, dict) and type_of(_typed(value)) in part_types.KNOWN


def _is_an_item(turn: Message) -> bool:
    has_content = role_of(turn) and _first(turn, CONTENT_KEYS) is not None
    return type_of(turn) in part_types.ITEMS and not has_content


def _is_empty(fields: Message) -> bool:
    return not any(each for key, each in fields.items() if key not in METADATA_KEYS)


def _blocks(content: Any, role: str, kind: Kind) -> list[Part]:
    """Return the parts of a content that is a text, a typed block, or a list of those."""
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
        if block_type != "image_generation_call":  # its result is the image's bytes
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
        if inner is None and not (block_type in ("", *part_types.TEXTS) and _is_empty(block)):
            raise unknown("a part of a message is", block)
        yield from _blocks(inner, role, kind)


def _typed(block: Message) -> Message:
    """Give a Gemini part the `type` that other APIs would. Other blocks pass through."""
    if type_of(block):
        return block
    for key, block_type in part_types.BY_KEY.items():
        if isinstance(block.get(key), dict):
            return {**block[key], "type": block_type}
    return block | {"type": "reasoning"} if block.get("thought") is True else block


def _result(content: Any, role: str) -> list[Part]:
    """Return the parts of a tool's result. That may be any data, so an object becomes JSON."""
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
    """Join the parts into one, a line for each, if all are of this role and kind."""
    if len(parts) < 2 or any((part.role, part.kind) != (role, kind) for part in parts):
        return parts
    return [Part(role, kind, "\n".join(e.text for e in parts), max(e.media for e in parts))]


def _call(given: Any) -> str:
    """Write a call as `name(arguments)`. Its id is left out, since the model did not choose it."""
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
    """Return the first of these fields that is not empty, or else the first that is not null."""
    values = [fields[key] for key in keys if fields.get(key) is not None]
    return next(filter(None, values), values[0] if values else None)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
