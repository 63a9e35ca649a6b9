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

from collections.abc import Sequence
from typing import Any, TypedDict

from unbraid.reading.messages import MODEL as MODEL
from unbraid.reading.parts import Kind, parts_of

TAGS = {"reasoning": "think", "call": "tool_call"}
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
