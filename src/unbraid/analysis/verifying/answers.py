"""Whether a response gives the short answer that a table holds for it."""

import re
from collections.abc import Sequence
from typing import Any, Protocol

from unbraid.analysis.verifying.mathematics import Formula
from unbraid.analysis.verifying.statements import Statement, after_thinking, statements
from unbraid.analysis.verifying.wording import Moment, Option, Phrase


class RightAnswer(Protocol):
    """A right answer of one kind, such as a formula. It finds answers of that kind in a text."""

    @property
    def has_several_parts(self) -> bool: ...

    def stated(self, statement: Statement) -> Any:
        """The answer in a box or after an announcement, or None if that holds none of this kind."""

    def implied(self, text: str) -> Any:
        """The answer of a text that announces none, or None."""

    def equals(self, given: Any) -> bool: ...

    def written(self, given: Any) -> str: ...


def check_answer(
    golds: Sequence[str], replies: Sequence[str], finished: bool = True
) -> tuple[bool, str | None]:
    """Whether the response gives one of the `golds`, and the answer that it gives, if any.

    `replies` are its turns, of which the last with an answer counts. A response that was cut off
    must have stated its answer: the number that it happened to end on is none.
    """
    rights = list(map(_right_answer, golds))
    for text in map(after_thinking, reversed(replies)):
        found = [(right, _given(right, text, finished)) for right in rights]
        if found := [(right, given) for right, given in found if given is not None]:
            if any(right.equals(given) for right, given in found):
                # Every spelling of the right answer is one vote.
                own = _given(rights[0], rf"\boxed{{{_final_part(golds[0])}}}", True)
                return True, golds[0] if own is None else rights[0].written(own)
            return False, found[0][0].written(found[0][1])
    return False, None


def _right_answer(gold: str) -> RightAnswer:
    text = _final_part(gold)
    return Option.of(text) or Moment.of(text) or Formula.of(text) or Phrase.of(text)


def _final_part(gold: str) -> str:
    """The answer in a worked solution: what follows `####` (GSM8K), or its last box (MATH)."""
    if "####" in gold:
        return gold.rpartition("####")[2].strip()
    marked = (each for each in statements(gold, joins_boxes=True) if each.is_alone)
    return next((each.text for each in marked), gold.strip())


def _given(right: RightAnswer, text: str, finished: bool) -> Any:
    """The last answer of the right one's kind that the text states, or else implies, or None."""
    for statement in statements(text, right.has_several_parts):
        given = right.stated(statement)
        if given is not None or statement.is_alone:
            return given
        if re.match(r"not\b", statement.text):
            text = text.replace(statement.text, "")
    return right.implied(text) if finished else None
