"""Which columns of a table hold its responses, and which one says that they belong together."""

import re
from collections.abc import Sequence
from typing import Any

from unbraid.errors import UserError
from unbraid.reading.columns import dotted_names, first_step, folded, lookup, unpacked
from unbraid.reading.fields import CONVERSATIONS, HEADINGS, REQUESTS
from unbraid.reading.formats import Record
from unbraid.reading.messages import KNOWN_ROLES, is_the_models, role_of, turns_in
from unbraid.reading.prompt_ends import text_in
from unbraid.reading.response_cells import RESPONSE_COLUMNS, TRANSCRIPT_COLUMNS
from unbraid.reading.unknown_shapes import placed

NUMBERED = re.compile(rf"(?:{'|'.join(RESPONSE_COLUMNS)})([ _.-]?(?:\d+|[a-h]))")
# Where APIs put their replies. `choices` may also be those of a question.
REPLIES = {
    "choices": "choices.message",
    "result": "result.message",
    "candidates": "candidates.content",
}
# The names that ART, SkyRL and OpenTelemetry give them.
OF_TOOLS = ["trajectories", "output_response"]
OF_TOOLS += ["gen_ai.output.messages", "attributes.gen_ai.output.messages"]
TASK_IDS = ["task_id", "example_id", "problem_id", "question_id", "prompt_id", "instance_id"]
TASK_IDS += ["doc_id", "custom_id", "uid"]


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
    """Those that the user gave, or else the usual ones. `peeked` are the table's first records."""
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
    rarer = rarer or [name for name in OF_TOOLS if first_step(names, name)[0] and cells(name)]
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
    """The column of task ids that stands for the prompt, in a table that has no better one.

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
