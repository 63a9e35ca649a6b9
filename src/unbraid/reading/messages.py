"""The ways in which tools write down a conversation, as one list of messages with roles."""

import re
from typing import Any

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
# A key of ours, on a turn that a tool's log marks as sampled.
BEGINS_THE_RESPONSE = "begins_the_response"
NESTS = ("messages", "message", "contents", "content", "output", "choices", "candidates")
NESTS_IN_LANGCHAIN = ("generations", "kwargs", "data")
# SWE-agent logs why it stopped a run as if the model had thought so.
STOPPED_BY_THE_HARNESS = re.compile(r"Exit(ing)? due to ")


def turns_in(value: Any, is_a_prompt: bool = False) -> Messages | None:
    """The list as messages and items of the Responses API, or None if it is no conversation."""
    if not (isinstance(value, list | tuple) and value):
        return None
    if all(isinstance(e, dict) and e.keys() == {"role", "content"} and role_of(e) for e in value):
        return list(value)  # by far the commonest case, and so spared the work below
    if all(isinstance(e, dict) and "action" in e and not is_turn(e) for e in value):
        return _of_steps(value)
    # Among responses, a lone pair such as ["AI", "human"] is more likely two of them.
    takes_pairs = is_a_prompt or len(value) > 1
    turns = [
        {"role": e[0], "content": e[1]} if takes_pairs and _is_a_pair(e) else as_message(e)
        for e in value
    ]
    if is_a_prompt or any(map(is_turn, turns)):  # Gemini lets the user's role be left out
        turns = [e | {"role": "user"} if _has_only_parts(e) else e for e in turns]
    if not all(map(is_turn, turns)):
        # ART puts the API's choices among the messages. Choices alone are alternatives.
        turns = [_chosen(each) for each in turns]
        if not all(map(is_turn, turns)) or all(map(is_the_models, turns)):
            return None
    return [each for each in turns if type_of(each) not in part_types.NOTES]


def as_message(value: Any) -> Any:
    """A message of LangChain's, however it was saved, with a `role`. All else is unchanged."""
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
    """Who wrote a message, by OpenAI's name for that role."""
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
        value = [value.get(key) for key in (*NESTS, *NESTS_IN_LANGCHAIN)]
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


def _chosen(value: Any) -> Any:
    """The message inside one of an API's choices, marked as sampled. All else is unchanged."""
    if not (isinstance(value, dict) and not is_turn(value) and is_turn(value.get("message"))):
        return value
    reason = value.get("finish_reason")
    return value["message"] | {"finish_reason": reason, BEGINS_THE_RESPONSE: reason is not None}


def _of_steps(steps: Any) -> Messages | None:
    """Steps of thought, action and observation, as SWE-agent logs them."""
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
