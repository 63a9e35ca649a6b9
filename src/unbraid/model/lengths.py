"""A cap on a response's length that lets most responses end by themselves."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from transformers import PreTrainedModel

from unbraid.errors import UserError
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder
from unbraid.storage.tables import read_settings, read_table

# The cap is so many times the length within which this share of the responses end.
ENDING_SHARE, MARGIN = 0.9, 1.25
STEP = 32  # a cap is a multiple of this
LONGEST = 16384
REMEDY = (
    "Give sample.stop the strings that end a response, or use a model that is tuned to chat. To "
    "work on beginnings alone, set sample.max_new_tokens to a number."
)


def cap_for(lengths: Sequence[int]) -> int:
    usual = np.quantile(lengths, ENDING_SHARE, method="inverted_cdf")
    return STEP * math.ceil(MARGIN * usual / STEP)


def cap_of(samples: Path) -> int:
    """The cap under which these samples were drawn, or one that suits a user's own responses."""
    if cap := read_settings(samples, "samples")["sample"].get("max_new_tokens"):
        return int(cap)
    ids = read_table(samples, "samples", ["response_ids"])["response_ids"]
    return cap_for([len(each) for each in ids])


def first_lengths(
    responder: Responder, model: PreTrainedModel, requests: Sequence[Request], longest: int
) -> list[int]:
    """Sample until enough responses have ended, or to `longest` tokens. Return all their lengths.

    It goes on in rounds, so that a few responses that never end cost little.
    """
    lengths, going = list[int](), list(requests)
    length, allowed = 0, (1 - ENDING_SHARE) * len(requests)
    while len(going) > allowed and length < longest:
        more = min(max(2 * STEP, length // 2), longest - length)
        drawn = zip(going, responder.respond(model, going, more), strict=True)
        going = []
        for request, row in drawn:
            if row["finished"]:
                lengths.append(length + len(row["response_ids"]))
            else:
                ids = request.prompt_ids + row["response_ids"]
                going.append(replace(request, prompt_ids=ids, seed=request.seed // 2))
        length += more
    if len(going) > len(lengths):
        raise UserError(
            f"{len(going)} of the first {len(requests)} responses did not end within {length:,} "
            f"tokens, so most would be cut off. {REMEDY}"
        )
    return lengths + [length] * len(going)
