"""Finds the responses in a row: which columns hold them, and whether they were cut off.

A cell may hold a text, a list of responses, a transcript, or an API's reply.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from unbraid.errors import UserError
from unbraid.reading import part_types
from unbraid.reading.columns import dotted_names, first_step, folded, lookup, unpacked
from unbraid.reading.fields import CONVERSATIONS, HEADINGS, REQUESTS
from unbraid.reading.formats import Record
from unbraid.reading.messages import (
    CALL_KEYS,
    CONTENT_KEYS,
    KNOWN_ROLES,
    MODEL,
    REMEDY,
    SAYING_KEYS,
    Messages,
    UnknownShape,
    as_message,
    holds_turns,
    is_the_models,
    is_turn,
    placed,
    role_of,
    turns_in,
    type_of,
    unknown,
)
from unbraid.reading.transcripts import is_a_part, parts_of, text_in
from unbraid.storage.tables import Row

SINGULAR = ["response", "completion", "generation", "rollout", "sample", "output"]
RESPONSE_COLUMNS = [*SINGULAR, *(f"{name}s" for name in SINGULAR)]
RESPONSE_COLUMNS += ["generated", "generated_text", "resps"]
TRANSCRIPT_COLUMNS = ["traj", "trajectory", "transcript", "messages_and_choices"]
# A list under one of these names is always the turns of one response.
TURN_COLUMNS = [*TRANSCRIPT_COLUMNS, "messages", "conversations", "conversation", "contents"]
TURN_COLUMNS += ["history", "steps", "events"]
# What APIs and people wrap responses in, outermost first.
WRAPPERS = ["body", "choices", "candidates", "message", "messages", *RESPONSE_COLUMNS]
WRAPPERS += [*TRANSCRIPT_COLUMNS, "contents"]
# An object with one of these keys and no text is a request that failed or was blocked.
FAILURES = ("error", "finishReason", "finish_reason", "promptFeedback", "prompt_feedback")
# An object with one of the STEP_KEYS is a step, and one with RESPONSE_KEYS a whole response.
STEP_KEYS = ("speaker", "sender", "actor", "action", "observation")
RESPONSE_KEYS = re.compile(r"reward|score|correct|rating|finish_?reason|stop_reason|^model$")
NUMBERED = re.compile(rf"(?:{'|'.join(RESPONSE_COLUMNS)})([ _.-]?(?:\d+|[a-h]))")
# Where APIs put their replies. `choices` may also be those of a question.
REPLIES = {
    "choices": "choices.message",
    "result": "result.message",
    "candidates": "candidates.content",
}
# The names that ART, SkyRL and OpenTelemetry give to the column of responses.
TOOL_COLUMNS = ["trajectories", "output_response"]
TOOL_COLUMNS += ["gen_ai.output.messages", "attributes.gen_ai.output.messages"]
TASK_IDS = ["task_id", "example_id", "problem_id", "question_id", "prompt_id", "instance_id"]
TASK_IDS += ["doc_id", "custom_id", "uid"]

# Names are compared without their underscores, so that `finishReason` is `finish_reason`.
REASON_KEYS = ("finishreason", "finishreasons", "stopreason", "donereason", "status", "exitstatus")
CUT_OFF_FLAGS = ("istruncated", "truncated", "finished")
# A `status` is the response's only below these keys.
STATUS_PARENTS = ("", "response", "body", "output", "outputs", "responsemetadata")
CUT_OFF = {"length", "max_tokens", "max_new_tokens", "max_output_tokens", "model_length"}
CUT_OFF |= {"max_length", "incomplete", "truncated", "abort", "aborted"}
CUT_OFF |= {"model_context_window_exceeded", "max_turns", "max_steps", "too_many_tool_calls"}
# A provider's filter stopped the model.
CUT_OFF |= {"content_filter", "safety", "recitation", "blocklist", "prohibited_content", "spii"}
# SWE-agent stopped the run.
CUT_OFF |= {"exit_cost", "exit_context", "exit_format", "exit_total_execution_time", "exit_api"}
CUT_OFF |= {"exit_command_timeout", "exit_environment_error", "exit_error"}
# The text around a reason, as in `submitted (exit_cost)` and `FinishReason.MAX_TOKENS`.
AROUND_A_REASON = re.compile(r"^submitted \(|\)$|^[a-z]+\.")


class NoResponseColumn(UserError):
    """No column, or more than one, is plainly that of the responses."""

    def __init__(self, record: Record, cause: str) -> None:
        names = list(dotted_names(record.fields, depth=2))
        super().__init__(
            f"{record.where}: {cause}. Name theirs with --response-column, from {names}."
        )


def response_columns(
    peeked: Sequence[Record], given: Sequence[str], prompt: str | None
) -> list[str]:
    """Return the `given` columns, or else the usual ones. `peeked` are the first records."""
    names = dict.fromkeys(
        name for record in peeked for name in record.fields if folded(name) != folded(prompt or "")
    )

    def cells(name: str) -> list[Any]:
        values = (lookup(record.fields, name) for record in peeked)
        return [each for each in values if each not in (None, "")]

    for name in given:
        key, rest = first_step(names, name)
        if key is None or (rest and not cells(name)):
            raise NoResponseColumn(peeked[0], f"there is no column {name!r}")
    if given:
        return list(given)
    usual = [name for name in names if folded(name) in RESPONSE_COLUMNS]
    rarer = [name for name in names if folded(name) in TRANSCRIPT_COLUMNS and cells(name)]
    rarer += [name for name, inner in REPLIES.items() if name in names and cells(inner)]
    rarer = rarer or [name for name in TOOL_COLUMNS if first_step(names, name)[0] and cells(name)]
    # A column such as `sample` may only number the rows.
    filled = [name for name in usual if not all(str(e).isdecimal() for e in cells(name))] or rarer
    filled = list({folded(name): name for name in filled}.values())
    whole = [
        name
        for name in names
        if folded(name) in ("messages", *CONVERSATIONS, *TRANSCRIPT_COLUMNS)
        and any(map(_has_a_reply, cells(name)))
    ]
    for name in whole:
        others = [each for each in filled if each != name]
        if all(_is_the_last_reply(record, each, name) for each in others for record in peeked):
            return [name]
    if len(filled) > 1:
        doubt = f"the responses may be in {' or '.join(map(repr, filled))}"
        raise NoResponseColumn(peeked[0], doubt)
    numbered = [name for name in names if NUMBERED.fullmatch(folded(name))]
    if found := filled or numbered or [e for e in usual if folded(e) != "sample"][:1]:
        return found
    raise NoResponseColumn(peeked[0], "no column holds responses")


def task_column(first: Record, responses: Sequence[str]) -> str | None:
    """Return the column of task ids that stands for the prompt, if the table has no prompts.

    In tau-bench's `traj`, even the first turn is simulated, and differs between trials.
    """
    others = [name for name in first.fields if name not in responses or name in HEADINGS]
    has_prompts = any(folded(name) in HEADINGS for name in others) or any(
        lookup(first.fields, name) for name in REQUESTS
    )
    ids = [name for wanted in TASK_IDS for name in others if folded(name) == wanted]
    return None if has_prompts or not ids else ids[0]


def _has_a_reply(cell: Any) -> bool:
    """Whether a conversation has a turn of the model's, or ends in one that may be."""
    turns = turns_in(unpacked(cell)) or [{"role": "user"}]
    return any(map(is_the_models, turns)) or role_of(turns[-1]) not in (*KNOWN_ROLES, None)


def _is_the_last_reply(record: Record, column: str, conversation: str) -> bool:
    """Whether this column only repeats how the conversation ends, as agents' logs often do."""
    turns = turns_in(unpacked(lookup(record.fields, conversation)))
    text = lookup(record.fields, column)
    if not (text and turns):
        return not text
    own = [turn for turn in turns if is_the_models(turn)]
    with placed(record.where):
        return bool(own) and isinstance(text, str) and text_in(own[-1]).endswith(text.strip())


@dataclass(slots=True)
class RawResponse:
    """One response as a cell holds it. A missing response has no turns."""

    turns: Messages
    fields: Row = field(default_factory=dict)  # the fields beside the response, such as its score
    column: str = ""


def responses_in(value: Any, column: str) -> list[RawResponse]:
    """Unwrap the cell `value` of the `column`, down to the turns of each response.

    Raises:
        UnknownShape: The cell holds objects that may be responses, or parts of one, or neither.
    """
    if isinstance(value, list):
        return _in_a_list(value, column)
    if isinstance(value, dict):
        return _in_an_object(as_message(value), column)
    return [RawResponse([{"role": MODEL, "content": value}])]


def logged_in(text: str, column: str) -> Any:
    """Parse a text that holds messages as JSON, as exports do. Other texts pass through."""
    name = _last_name(column)
    # Under other names, an object in JSON may well be what the model wrote.
    if text[:1] != "[" and not (text[:1] == "{" and name in ("output", "outputs", *TURN_COLUMNS)):
        return text
    value = unpacked(text)
    has_steps = name in TURN_COLUMNS and isinstance(value, list) and dict in map(type, value)
    return value if has_steps or holds_turns(value) else text


def _in_a_list(items: list[Any], column: str) -> list[RawResponse]:
    name = _last_name(column)
    is_one = name in (*SINGULAR, *TURN_COLUMNS, "content", "parts") and "choices" not in column
    turns = turns_in(items)
    if turns is not None and not _are_alternatives(turns, column, is_one):
        return [RawResponse(_with_known_roles(turns))]
    if turns is None:
        has_parts = any(is_a_part(e) and (is_one or type_of(e) != "text") for e in items)
        if has_parts and not any(isinstance(e, dict) and role_of(e) for e in items):
            return [RawResponse([{"role": MODEL, "content": items}])]
        _check_are_responses(items, column, is_one)
    # LangChain has a list of generations for each prompt. Any other inner list is one response.
    inner = [column if name == "generations" and _are_generations(e) else "response" for e in items]
    found = [held for each in zip(items, inner, strict=True) for held in responses_in(*each)]
    return found or [RawResponse([])]


def _in_an_object(value: Row, column: str) -> list[RawResponse]:
    beside = {k: e for k, e in value.items() if k not in (*WRAPPERS, *SAYING_KEYS, "role")}
    if is_turn(value):
        return [RawResponse(_with_known_roles([value]), beside)]
    content = value.get("content")
    if isinstance(content, dict) and role_of(content):  # a candidate of Gemini's
        # A candidate that reached its limit while thinking has no parts, and counts as empty.
        nothing = {"content": ""} if was_cut_off(beside, 0, 1) and not parts_of(content) else {}
        return [RawResponse(_with_known_roles([content | nothing]), beside)]
    for key in (each for each in WRAPPERS if value.get(each) is not None):
        return [replace(e, fields=beside | e.fields) for e in responses_in(value[key], key)]
    # Reasoning alone will not do, since the answer is then under a name that is not known.
    if not value.keys().isdisjoint((*CONTENT_KEYS, *CALL_KEYS)):
        return [RawResponse([value], beside)]
    if any(map(value.get, FAILURES)) or not value.keys().isdisjoint(WRAPPERS):
        return [RawResponse([], beside)]
    remedy = f"Name the field that holds its text with --response-column {column}.NAME."
    raise unknown("a response is", value, remedy)


def _are_alternatives(turns: Messages, column: str, is_one: bool) -> bool:
    """Whether the turns are several responses, as under `responses`, and not one `completion`."""
    if not turns or not all(role_of(e) and is_the_models(e) for e in turns):
        return False
    is_opentelemetrys = all(each.get("parts") and each.get("finish_reason") for each in turns)
    if is_opentelemetrys or column.endswith("gen_ai.output.messages"):
        # OpenTelemetry has a message per choice, but some agents log calls and then a reply.
        calls = [any(part.kind == "call" for part in parts_of(each)) for each in turns]
        return len(turns) > 1 and (calls[-1] or not all(calls[:-1]))
    return not is_one


def _check_are_responses(items: list[Any], column: str, is_one: bool) -> None:
    """Refuse a list that is no known conversation, unless each item is plainly a response."""
    items = list(map(as_message, items))
    turns = [each for each in items if is_turn(each)]
    is_a_conversation = _last_name(column) in TURN_COLUMNS or (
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
    if any(key in STEP_KEYS for key in keys):
        return False
    if not is_in_doubt or any(map(RESPONSE_KEYS.search, keys)):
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


def was_cut_off(fields: Row, place: int, row_size: int, inside: str = "", depth: int = 0) -> bool:
    """Whether these fields, or any inside them, say that a response did not end by itself.

    A list with `row_size` entries has one for each response of the row, and `place` indexes it.
    """
    for name, value in fields.items():
        key = _comparable_key(name)
        is_a_marker = key in CUT_OFF_FLAGS or (
            key in REASON_KEYS and (key != "status" or inside in STATUS_PARENTS)
        )
        if is_a_marker:
            value = unpacked(value)
        elif isinstance(value, str):
            continue
        if isinstance(value, list) and len(value) == row_size:
            value = value[place]
        if is_a_marker:
            if _says_cut_off(key, value):
                return True
        elif isinstance(value, dict):
            if key == "incompletedetails" and value.get("reason"):
                return True
            if depth < 3 and was_cut_off(value, place, row_size, key, depth + 1):
                return True
    return False


def _says_cut_off(key: str, value: Any) -> bool:
    said = str(value.get("type") if isinstance(value, dict) else value).strip().lower()
    if key in REASON_KEYS:
        return AROUND_A_REASON.sub("", said) in CUT_OFF
    if key == "finished":
        return said in ("false", "0", "0.0", "no")
    return said in ("true", "1", "1.0", "yes")


@lru_cache(4096)
def _comparable_key(name: str) -> str:
    """Normalize a field's name. Of `gen_ai.response.finish_reasons`, only the end counts."""
    *outer, key = folded(name).replace("_", "").split(".")
    return "" if key == "status" and outer and outer[-1] not in STATUS_PARENTS else key
