"""Where, in a whole conversation, the prompt ends and the response begins.

An agent's transcript and a chat with a fixed history look alike: user, assistant, user, assistant.
In the first, all the assistant's turns were sampled. In the second only the last was, and the
table shows it: the earlier turns are the same in every row that gets that far.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from unbraid.reading.conversations import BEGINS_THE_RESPONSE
from unbraid.reading.transcripts import is_the_models, parts_of

Turns = Sequence[dict[str, Any]]


def histories_are_given(conversations: Iterable[Turns]) -> bool:
    """Whether the turns before the user's last belong to the prompt, in most of a table's rows."""
    reply_to: dict[int, int] = {}
    varied: set[int] = set()
    histories: Counter[tuple[int, ...]] = Counter()
    for turns in conversations:
        starts, so_far = _starts_of_replies(turns), [0]
        for turn in turns[: starts[-1] + 1] if starts else ():
            so_far.append(hash((so_far[-1], *parts_of(turn))))
        for start in starts:
            if reply_to.setdefault(so_far[start], so_far[start + 1]) != so_far[start + 1]:
                varied.add(so_far[start])
        if len(starts) > 1:
            histories[tuple(so_far[start] for start in starts)] += 1
    given = sum(n for each, n in histories.items() if n > 1 and varied.isdisjoint(each[:-1]))
    return 2 * given > histories.total()


def start_of_response(turns: Turns, asked: str | None, history_is_given: bool) -> int:
    """The place of the response's first turn. `asked` is the prompt, if a column states it."""
    for place, turn in enumerate(turns):
        if turn.get(BEGINS_THE_RESPONSE):
            return place
    starts = _starts_of_replies(turns)
    for start in starts if asked else ():
        if text_in(turns[start - 1]) == asked and (start != starts[0] or not history_is_given):
            return start
    return starts[-1 if history_is_given else 0] if starts else len(turns)


def text_in(turn: dict[str, Any]) -> str:
    return "\n".join(part.text for part in parts_of(turn)).strip()


def _starts_of_replies(turns: Turns) -> list[int]:
    """The places at which the model answers the user. A tool's result begins no new reply."""
    starts, is_asked = [], False
    for place, turn in enumerate(turns):
        if not is_the_models(turn):
            is_asked |= any(part.role == "user" for part in parts_of(turn))
        elif is_asked:
            starts.append(place)
            is_asked = False
    # Some agents get their whole task in the system prompt.
    return starts or [n for n, turn in enumerate(turns) if is_the_models(turn)][:1]
