"""The responses in one cell: a text, a list of them, a transcript, or an API's reply."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from unbraid.reading import part_types
from unbraid.reading.columns import folded, unpacked
from unbraid.reading.endings import was_cut_off
from unbraid.reading.messages import (
    CALL_KEYS,
    CONTENT_KEYS,
    KNOWN_ROLES,
    MODEL,
    SAYING_KEYS,
    Messages,
    as_message,
    holds_turns,
    is_the_models,
    is_turn,
    role_of,
    turns_in,
    type_of,
)
from unbraid.reading.parts import is_a_part, parts_of
from unbraid.reading.unknown_shapes import REMEDY, UnknownShape, unknown
from unbraid.storage.tables import Row

SINGULAR = ["response", "completion", "generation", "rollout", "sample", "output"]
RESPONSE_COLUMNS = [*SINGULAR, *(f"{name}s" for name in SINGULAR)]
RESPONSE_COLUMNS += ["generated", "generated_text", "resps"]
TRANSCRIPT_COLUMNS = ["traj", "trajectory", "transcript", "messages_and_choices"]
# A list under one of these names is always the turns of one response.
HOLD_TURNS = [*TRANSCRIPT_COLUMNS, "messages", "conversations", "conversation", "contents"]
HOLD_TURNS += ["history", "steps", "events"]
# What APIs and people wrap responses in, outermost first.
WRAPPERS = ["body", "choices", "candidates", "message", "messages", *RESPONSE_COLUMNS]
WRAPPERS += [*TRANSCRIPT_COLUMNS, "contents"]
# With one of these and no text, an object is a request that failed or was blocked.
FAILURES = ("error", "finishReason", "finish_reason", "promptFeedback", "prompt_feedback")
# Objects with a key of the first kind are steps, and with one of the second whole responses.
OF_A_STEP = ("speaker", "sender", "actor", "action", "observation")
OF_A_RESPONSE = re.compile(r"reward|score|correct|rating|finish_?reason|stop_reason|^model$")


@dataclass(slots=True)
class Held:
    """One response as a cell holds it. It has no turns if it is missing."""

    turns: Messages
    fields: Row = field(default_factory=dict)  # those beside it, such as its own score
    column: str = ""


def responses_in(value: Any, column: str) -> list[Held]:
    """Unwrap the cell `value` of the `column`, down to the turns of each response.

    Raises:
        UnknownShape: The cell holds objects that may be responses, or parts of one, or neither.
    """
    if isinstance(value, list):
        return _in_a_list(value, column)
    if isinstance(value, dict):
        return _in_an_object(as_message(value), column)
    return [Held([{"role": MODEL, "content": value}])]


def logged_in(text: str, column: str) -> Any:
    """The messages that a text holds as JSON, as in an export, or else the text itself."""
    name = _last_name(column)
    # Under other names, an object in JSON may well be what the model wrote.
    if text[:1] != "[" and not (text[:1] == "{" and name in ("output", "outputs", *HOLD_TURNS)):
        return text
    value = unpacked(text)
    has_steps = name in HOLD_TURNS and isinstance(value, list) and dict in map(type, value)
    return value if has_steps or holds_turns(value) else text


def _in_a_list(items: list[Any], column: str) -> list[Held]:
    name = _last_name(column)
    is_one = name in (*SINGULAR, *HOLD_TURNS, "content", "parts") and "choices" not in column
    turns = turns_in(items)
    if turns is not None and not _are_alternatives(turns, column, is_one):
        return [Held(_with_known_roles(turns))]
    if turns is None:
        has_parts = any(is_a_part(e) and (is_one or type_of(e) != "text") for e in items)
        if has_parts and not any(isinstance(e, dict) and role_of(e) for e in items):
            return [Held([{"role": MODEL, "content": items}])]
        _check_are_responses(items, column, is_one)
    # LangChain has a list of generations for each prompt. Any other inner list is one response.
    inner = [column if name == "generations" and _are_generations(e) else "response" for e in items]
    found = [held for each in zip(items, inner, strict=True) for held in responses_in(*each)]
    return found or [Held([])]


def _in_an_object(value: Row, column: str) -> list[Held]:
    beside = {k: e for k, e in value.items() if k not in (*WRAPPERS, *SAYING_KEYS, "role")}
    if is_turn(value):
        return [Held(_with_known_roles([value]), beside)]
    content = value.get("content")
    if isinstance(content, dict) and role_of(content):  # a candidate of Gemini's
        # It has no parts if it reached its limit while thinking, and is then an empty response.
        nothing = {"content": ""} if was_cut_off(beside, 0, 1) and not parts_of(content) else {}
        return [Held(_with_known_roles([content | nothing]), beside)]
    for key in (each for each in WRAPPERS if value.get(each) is not None):
        return [replace(e, fields=beside | e.fields) for e in responses_in(value[key], key)]
    # Reasoning alone will not do, since the answer is then under a name that is not known.
    if not value.keys().isdisjoint((*CONTENT_KEYS, *CALL_KEYS)):
        return [Held([value], beside)]
    if any(map(value.get, FAILURES)) or not value.keys().isdisjoint(WRAPPERS):
        return [Held([], beside)]
    remedy = f"Name the field that holds its text with --response-column {column}.NAME."
    raise unknown("a response is", value, remedy)


def _are_alternatives(turns: Messages, column: str, is_one: bool) -> bool:
    """Whether the turns are several responses, as under `responses`, and not one `completion`."""
    if not turns or not all(role_of(e) and is_the_models(e) for e in turns):
        return False
    is_opentelemetrys = all(each.get("parts") and each.get("finish_reason") for each in turns)
    if is_opentelemetrys or column.endswith("gen_ai.output.messages"):
        # It has a message for each choice, but some agents log their calls and then their reply.
        calls = [any(part.kind == "call" for part in parts_of(each)) for each in turns]
        return len(turns) > 1 and (calls[-1] or not all(calls[:-1]))
    return not is_one


def _check_are_responses(items: list[Any], column: str, is_one: bool) -> None:
    """Refuse a list that is no known conversation, unless each item is plainly a response."""
    items = list(map(as_message, items))
    turns = [each for each in items if is_turn(each)]
    is_a_conversation = _last_name(column) in HOLD_TURNS or (
        bool(turns) and (is_one or not all(role_of(e) and is_the_models(e) for e in turns))
    )
    for item in (each for each in items if each is not None and not is_turn(each)):
        if is_a_conversation:
            raise unknown(f"the list under {column!r} holds", item)
        if isinstance(item, dict) and not _is_a_response(item, is_one or bool(turns), len(items)):
            remedy = (
                f"If each is a response, give --response-column {column}.NAME. If not: {REMEDY}"
            )
            raise unknown(f"the list under {column!r} holds", item, remedy)


def _is_a_response(item: Row, is_in_doubt: bool, count: int) -> bool:
    """Whether one of `count` objects in a list is a whole response, and not a step of one."""
    keys = [folded(key) for key, each in item.items() if each is not None]
    if is_turn(as_message(item.get("message"))) or is_turn(item.get("content")):
        return True
    if any(key in OF_A_STEP for key in keys):
        return False
    if not is_in_doubt or any(map(OF_A_RESPONSE.search, keys)):
        return True
    is_bare = all(key in (*SAYING_KEYS, *WRAPPERS, "error") for key in keys)
    return is_bare or (count == 1 and type_of(item) in ("", *part_types.TEXTS))


def _are_generations(value: Any) -> bool:
    items = map(as_message, value) if isinstance(value, list) else [None]
    return all(isinstance(each, dict) and "text" in each and not is_turn(each) for each in items)


def _with_known_roles(turns: Messages) -> Messages:
    for role in filter(None, map(role_of, turns)):
        if role not in KNOWN_ROLES:
            raise UnknownShape(
                f"a message has the role {role!r}, so it is not known whether the model wrote it. "
                f"Rename the role to one of {list(KNOWN_ROLES[:-1])}."
            )
    return turns


def _last_name(column: str) -> str:
    return folded(column).rpartition(".")[2]
