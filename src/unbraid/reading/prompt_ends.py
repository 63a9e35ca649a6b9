"""Where, in a whole conversation, the prompt ends and the response begins.

An agent's transcript and a chat with a fixed history look alike: user, assistant, user, assistant.
In the first, all the assistant's turns were sampled. In the second only the last was, and the
table shows it: the earlier turns are the same in every row that gets that far.
"""

from array import array
from collections.abc import Iterable
from typing import Any

import numpy as np

from unbraid.reading.disagreements import Disagreements
from unbraid.reading.messages import BEGINS_THE_RESPONSE, Messages, is_the_models
from unbraid.reading.parts import parts_of


def histories_are_given(conversations: Iterable[Messages]) -> bool:
    """Whether the turns before the user's last belong to the prompt, in most of a table's rows.

    That is so of a row if those turns recur in another, and the replies among them never vary.
    """
    replies = Disagreements()  # by the hash of all the turns before the reply
    histories = array("q")  # that hash for the last reply, in each row that has several
    earlier = array("q")  # pairs of that hash for an earlier reply, and for its row's last
    for turns in conversations:
        starts, so_far = _starts_of_replies(turns), [0]
        for turn in turns[: starts[-1] + 1] if starts else ():
            # As a key it is hashed again, which changes a number unless it is below 2**61 - 1.
            so_far.append(hash((so_far[-1], *parts_of(turn))) % 2**60)
        for start in starts:
            replies.add(so_far[start], {"reply": so_far[start + 1]})
        for start in starts[:-1]:
            earlier.extend([so_far[start], so_far[starts[-1]]])
        if len(starts) > 1:
            histories.append(so_far[starts[-1]])
    if not histories:
        return False
    before_a_reply, its_history = np.reshape(earlier, (-1, 2)).T
    varied = its_history[np.isin(before_a_reply, replies.keys("reply"))]
    distinct, counts = np.unique(histories, return_counts=True)
    return bool(2 * counts[(counts > 1) & ~np.isin(distinct, varied)].sum() > len(histories))


def start_of_response(turns: Messages, asked: str | None, history_is_given: bool) -> int:
    """The place of the response's first turn. `asked` is the prompt, if a column states it."""
    for place, turn in enumerate(turns):
        if turn.get(BEGINS_THE_RESPONSE) or turn.get("trainable") is True:  # the second is ART's
            return place
    starts = _starts_of_replies(turns)
    for start in starts if asked else ():
        if text_in(turns[start - 1]) == asked and (start != starts[0] or not history_is_given):
            return start
    return starts[-1 if history_is_given else 0] if starts else len(turns)


def text_in(turn: dict[str, Any]) -> str:
    return "\n".join(part.text for part in parts_of(turn)).strip()


def _starts_of_replies(turns: Messages) -> list[int]:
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
