"""Chooses the responses whose texts a page holds, when not all of them fit.

Every response has a random rank. The sample takes the first few, by that rank, of each set of
responses that the page leads to. For any filter, the responses that rank before the first one
missing are thus a random sample, and the page calls only those random.
"""

import numpy as np
import polars as pl

from unbraid.analysis.estimates import Array
from unbraid.report.browsing.rows import Rows

# The sample is filled in rounds. A round takes the next response of each set, and this many of the
# whole table.
AT_RANDOM = 100
# The other responses to a prompt follow, from this multiple of the round that took its first.
SIBLINGS_AFTER = 8


def random_ranks(count: int) -> Array:
    """Return a different number for each row: MurmurHash3's finalizer, as `table.js` has it too."""
    ranks = np.arange(1, count + 1, dtype=np.uint32)
    ranks = (ranks ^ ranks >> 16) * np.uint32(0x85EBCA6B)
    ranks = (ranks ^ ranks >> 13) * np.uint32(0xC2B2AE35)
    return ranks ^ ranks >> 16


class Sample:
    """An order of a table's rows, any start of which covers each value of each axis."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._ranks = rows, random_ranks(len(rows))
        self._by_rank = self._ranks.argsort()
        self._round = np.empty(len(rows), np.int64)
        self._round[self._by_rank] = np.arange(len(rows)) // AT_RANDOM
        for values in rows.values.T:
            self.cover(np.arange(len(rows)), rows.group.astype(int) * 256 + values)

    def cover(self, rows: Array, keys: Array | None = None) -> None:
        """Give these rows a share of the sample or, with `keys`, each key's rows a share."""
        order = self._by_rank if len(rows) == len(self._rows) else self._ranks[rows].argsort()
        turns = np.arange(len(rows)) if keys is None else _places_among_equals(keys[order])
        self._round[rows[order]] = np.minimum(self._round[rows[order]], turns)

    def in_order(self) -> Array:
        prompt = self._rows.prompt[self._by_rank]
        own, first = self._round[self._by_rank], np.full(len(self._rows.prompt_ids), 2**31)
        np.minimum.at(first, prompt, own)
        as_a_sibling = SIBLINGS_AFTER * (first[prompt] + 1) + _places_among_equals(prompt)
        return np.asarray(self._by_rank[np.minimum(own, as_a_sibling).argsort(kind="stable")])


def _places_among_equals(keys: Array) -> Array:
    places = pl.DataFrame({"key": keys}).select(pl.int_range(pl.len()).over("key"))
    return places.to_series().to_numpy()
