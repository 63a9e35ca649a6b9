"""A response of several parts (reasoning, text, tool calls and what came back) as one text.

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

Beside it stands a list of spans, which says exactly where each part is and who wrote it.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from unbraid.reading.columns import unpacked
from unbraid.reading.conversations import role_of

MODEL = "assistant"
Kind = Literal["text", "reasoning", "call"]
TAGS = {"reasoning": "think", "call": "tool_call"}
REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
CALL_TYPES = ("tool_use", "server_tool_use", "tool_call", "function_call", "custom_tool_call")
RESULT_TYPES = ("tool_result", "function_call_output", "custom_tool_call_output")
REASONING_TYPES = ("reasoning", "thinking", "redacted_thinking")
ONLY_SINGLE_REPLIES = (
    "A model can be fitted only to single replies to prompts in words. "
    "Search the text alone: `unbraid discover`, without --model."
)


class Span(TypedDict):
    """Where one part stands in a response's text, in characters and without its tags."""

    role: str
    kind: Kind
    start: int
    end: int


@dataclass(frozen=True)
class Part:
    role: str
    kind: Kind
    text: str


def is_turn(value: Any) -> bool:
    """Whether this is a chat message, or an item of OpenAI's Responses API, which has no role."""
    return isinstance(value, dict) and (
        role_of(value) is not None
        or value.get("type") in (*CALL_TYPES, *RESULT_TYPES, *REASONING_TYPES)
    )


def is_transcript(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(is_turn, value))


def is_the_models(turn: dict[str, Any]) -> bool:
    role = role_of(turn)
    return role in (MODEL, "function_call") if role else turn.get("type") not in RESULT_TYPES


def parts_of(turn: dict[str, Any]) -> Iterator[Part]:
    """What one message holds, in the order in which it was written. A null content holds none."""
    role = role_of(turn) or MODEL
    if not role_of(turn) and turn.get("type") in (*CALL_TYPES, *RESULT_TYPES, *REASONING_TYPES):
        yield from _blocks(turn, role, "text")
        return
    yield from _blocks(_first(turn, REASONING_KEYS), role, "reasoning")
    content = _first(turn, ("content", "value", "text", "parts", "refusal"))
    if role == "function_call":  # as ShareGPT has it
        yield Part(MODEL, "call", _call(content))
    else:
        yield from _blocks(content, role, "text")
    calls = unpacked(_first(turn, ("tool_calls", "function_call"))) or []
    for call in calls if isinstance(calls, list) else [calls]:
        yield Part(role, "call", _call(call))
    if role != MODEL:  # Inspect gives a tool's error beside an empty content
        yield from _blocks(turn.get("error"), role, "text")


def as_text(turns: Sequence[dict[str, Any]]) -> tuple[str | None, list[Span] | None]:
    """The response and its spans. Plain text has no spans, and a missing response no text."""
    match turns:
        case [{"role": "assistant", "content": str(plain), **rest}] if not rest:
            return plain, None  # by far the commonest case, and so spared the work below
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
    """The response with blanks over all that the model did not write. Each word keeps its place."""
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
    """What the model said in each turn, without its reasoning and its calls."""
    if spans is None:
        return [response]
    own = (each for each in spans if (each["role"], each["kind"]) == (MODEL, "text"))
    return [response[each["start"] : each["end"]] for each in own]


def _blocks(content: Any, role: str, kind: Kind) -> Iterator[Part]:
    """Content as text, or as the typed blocks of OpenAI, Anthropic and Inspect."""
    if isinstance(content, list):
        texts = [part for block in content for part in _blocks(block, role, kind)]
        if texts and all((part.role, part.kind) == (role, kind) for part in texts):
            texts = [Part(role, kind, "\n".join(part.text for part in texts))]
        yield from texts
    elif not isinstance(content, dict):
        if content is not None and content == content:  # NaN is not equal to itself
            yield Part(role, kind, str(content))
    elif (block_type := content.get("type")) in CALL_TYPES:
        yield Part(role, "call", _call(content))
    elif block_type in RESULT_TYPES:
        yield from _blocks(_first(content, ("content", "output")), "tool", "text")
    elif block_type in REASONING_TYPES:
        # A redacted block holds cipher text, and perhaps a summary.
        keys = () if content.get("redacted") else (*REASONING_KEYS, "text", "content")
        yield from _blocks(_first(content, (*keys, "summary")), role, "reasoning")
    elif (inner := _first(content, ("text", "refusal", "message"))) is not None:
        yield from _blocks(inner, role, kind)
    else:
        yield Part(role, kind, f"[{block_type}]" if block_type else _json(content))


def _call(call: Any) -> str:
    """A call as `name(arguments)`. Its id is left out, since the model did not choose it."""
    call = unpacked(call)
    if not isinstance(call, dict):
        return str(call)
    inner = call["function"] if isinstance(call.get("function"), dict) else call
    arguments = _first(inner, ("arguments", "input", "args", "parameters"))
    if isinstance(arguments, dict):
        # Parquet gives each call the keys of all the others, as nulls.
        arguments = _json({key: each for key, each in arguments.items() if each is not None})
    return f"{_first(inner, ('name', 'function')) or ''}({arguments or ''})"


def _first(fields: dict[str, Any], keys: Iterable[str]) -> Any:
    """The first of these fields that holds something, or else the first that is not null."""
    values = [fields[key] for key in keys if fields.get(key) is not None]
    return next(filter(None, values), values[0] if values else None)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
