"""A trainer's groups of rollouts, as rows in which one prompt means one group.

A trainer compares the rollouts that stand together in its batch, whatever their prompts say. A
table's responses are compared where their prompts have the same text. So a group whose text does
not tell it from others gets its step and its place added to that text.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from unbraid.reading.prompts import identity_of
from unbraid.storage.tables import Row

Group = Sequence[Row]  # its rows have a `prompt` and a `response`, each a text or messages


def as_rows(step: int, groups: Sequence[Group], before: Group | None) -> Iterator[Row]:
    """The rows of one step. `before` is the last group of the step before.

    With one group to a step, only that shows a prompt which never changes, as an environment's.
    """
    uses = Counter(_text_of(each[0]["prompt"]) for each in filter(None, [before, *groups]))
    for number, group in enumerate(groups, 1):
        prompt = group[0]["prompt"]
        text = _text_of(prompt)
        tells_the_group = (
            uses[text] == 1
            and _is_a_question_in_words(prompt)
            and all(row["prompt"] == prompt for row in group)
        )
        for row in group:
            own = (
                {"step": step} | row | {key: _in_words(row[key]) for key in ("prompt", "response")}
            )
            marked = f"{text}\n\n(step {step}, group {number})".lstrip()
            yield own if tells_the_group else own | {"prompt": marked, "asked": own["prompt"]}


def _is_a_question_in_words(prompt: Any) -> bool:
    """Whether a table's reader would take all of this prompt: it drops a prefill, for one."""
    if not isinstance(prompt, list) or not prompt:
        return bool(_text_of(prompt))
    contents = (turn.get("content") for turn in prompt)
    parts = (part for each in contents if isinstance(each, list) for part in each)
    return (
        all(part.get("type") == "text" for part in parts)
        and prompt[-1]["role"] in ("user", "tool")
        and bool(_in_words(prompt)[-1]["content"].strip())
    )


def _text_of(prompt: Any) -> str:
    if isinstance(prompt, list):
        turns = (each for each in _in_words(prompt) if each["content"].strip())
        prompt = "\n\n".join(f"{turn['role']}: {turn['content']}" for turn in turns)
    return identity_of(prompt or "")


def _in_words(value: Any) -> Any:
    """Messages whose contents are texts, with `[image]` for an image. A text stays as it is."""
    if not isinstance(value, list):
        return value
    return [turn | {"content": _joined(turn.get("content") or "")} for turn in value]


def _joined(content: Any) -> str:
    if not isinstance(content, list):
        return str(content)
    return "\n".join(
        e["text"] if e.get("type") == "text" else f"[{e.get('type')}]" for e in content
    )
