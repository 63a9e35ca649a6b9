"""The responses in one cell: a text, a list of them, a transcript, or an API's reply."""

from dataclasses import dataclass, field, replace
from typing import Any

from unbraid.errors import UserError
from unbraid.reading.columns import folded, unpacked
from unbraid.reading.conversations import Messages
from unbraid.reading.transcripts import (
    REASONING_KEYS,
    is_the_models,
    is_transcript,
    is_turn,
    parts_of,
)
from unbraid.storage.tables import Row

SINGULAR = ["response", "completion", "generation", "rollout", "sample", "output"]
RESPONSE_COLUMNS = [*SINGULAR, *(f"{name}s" for name in SINGULAR)]
RESPONSE_COLUMNS += ["generated", "generated_text", "resps"]
TRANSCRIPT_COLUMNS = ["traj", "trajectory", "transcript"]
# What APIs and people wrap responses in, outermost first.
WRAPPERS = ["body", "choices", "candidates", "message", "messages", *RESPONSE_COLUMNS]
WRAPPERS += TRANSCRIPT_COLUMNS
TEXT_KEYS = ("content", "text", "value", "tool_calls", "function_call", *REASONING_KEYS)
ENDINGS = ("finish_reason", "stop_reason", "done_reason", "finish_reasons", "status")
FLAGS = ("is_truncated", "truncated", "finished")
CUT_OFF = {"length", "max_tokens", "max_new_tokens", "max_output_tokens", "model_length"}
CUT_OFF |= {"max_length", "incomplete", "truncated", "abort", "aborted"}


@dataclass(slots=True)
class Held:
    """One response as a cell holds it. It has no turns if it is missing."""

    turns: Messages
    fields: Row = field(default_factory=dict)  # those beside it, such as its own score
    column: str = ""


def responses_in(value: Any, column: str, where: str) -> list[Held]:
    """Unwrap the cell `value` of the `column`, down to the turns of each response."""
    if not isinstance(value, list | dict):
        return [Held([{"role": "assistant", "content": value}])]
    if isinstance(value, list):
        if is_transcript(value) and not _is_a_list_of_replies(value, column):
            return [Held(value)]
        found = [held for each in value for held in responses_in(each, "response", where)]
        return found or [Held([])]
    beside = {k: e for k, e in value.items() if k not in (*WRAPPERS, *TEXT_KEYS, "role")}
    if not is_turn(value):
        for key in (each for each in WRAPPERS if value.get(each) is not None):
            found = responses_in(value[key], key, where)
            return [replace(each, fields=beside | each.fields) for each in found]
    if is_turn(value) or any(parts_of(value)):
        return [Held([value], beside)]
    if value.get("error") or not value.keys().isdisjoint((*TEXT_KEYS, *WRAPPERS)):
        return [Held([], beside)]  # a request that failed
    raise UserError(
        f'{where}: a response is an object with no "text" or "content". '
        f"Name its field with --response-column {column}.NAME, from {list(value)}."
    )


def was_cut_off(fields: Row, place: int, row_size: int, depth: int = 0) -> bool:
    """Whether these fields, or any inside them, say that a response did not end by itself.

    `place` is the response's among the `row_size` of its row, for lists with an entry for each.
    """
    for name, value in fields.items():
        key = folded(name)
        # Deeper down, a status may be anything's.
        is_telling = (key in ENDINGS or key in FLAGS) and not (depth and key == "status")
        if is_telling:
            value = unpacked(value)
        elif isinstance(value, str):
            continue
        if isinstance(value, list) and len(value) == row_size:
            value = value[place]
        if is_telling:
            said = str(value.get("type") if isinstance(value, dict) else value).strip().lower()
            flag = ("false", "0", "0.0", "no") if key == "finished" else ("true", "1", "1.0", "yes")
            if said in (CUT_OFF if key in ENDINGS else flag):
                return True
        elif (
            isinstance(value, dict) and depth < 3 and was_cut_off(value, place, row_size, depth + 1)
        ):
            return True
    return False


def _is_a_list_of_replies(turns: Messages, column: str) -> bool:
    """Whether the turns are several responses, as under `responses`, and not one `completion`."""
    last = folded(column).rpartition(".")[2]
    is_one = last in (*SINGULAR, *TRANSCRIPT_COLUMNS, "messages", "conversations", "conversation")
    return all(map(is_the_models, turns)) and ("choices" in folded(column) or not is_one)
