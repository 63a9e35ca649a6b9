"""Which positions of a response the head learns from, when there is no room for all.

The first `dense` positions are all kept, since most choices are made early. After those, each
doubling of the position keeps half as many again. A position is kept whatever comes after it, so
the kept positions are a fair sample of what follows a prefix.
"""

import torch
from torch import Tensor


def is_kept(position: int, dense: int) -> bool:
    return position % (1 << (position // dense).bit_length()) == 0


def kept_positions(dense: int, length: int) -> Tensor:
    parts, start = [torch.arange(min(dense, length))], dense
    while start < length:
        step = 2 * start // dense
        parts.append(torch.arange(start, min(start := 2 * start, length), step))
    return torch.cat(parts)


def dense_within(positions: float, longest: int) -> int:
    """Return the greatest `dense` for which a response keeps at most this many positions.

    It is a power of two, so that a few more prompts seldom change it, and at least 2.
    """
    dense = 2
    while dense < longest and len(kept_positions(2 * dense, longest)) <= positions:
        dense *= 2
    return dense
