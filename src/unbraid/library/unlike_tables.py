"""Warns when axes are applied to a table that is unlike the one they were fitted on.

Most axes are present or absent, and an unrelated text simply lacks them all. So the values alone
would not show the mismatch, but the share of unknown words does.
"""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.stats import binom

from unbraid.axes.adding import groups_in
from unbraid.axes.axes import Axes, Group
from unbraid.axes.features import LINE_BREAK, RARE, START, Array
from unbraid.errors import UserError, for_a_terminal
from unbraid.reading.response_frames import searched_frames
from unbraid.storage.frames import Table

logger = logging.getLogger(__name__)
MOST_RESPONSES, MOST_CHARACTERS = 2000, 2000  # read from a table, and from a response
# A response is foreign if its share of known words is under this quantile of the fitted responses'
# shares, and also this far under their median.
LOWEST_SHARE, LEAST_GAP = 0.02, 0.15
# A share stands out if it is this multiple of the fitted table's and this much above it (or else
# halfway from there to 1), and if its binomial p-value is under the last number.
LEAST_MULTIPLE, LEAST_RISE, BY_CHANCE = 3, 0.1, 0.001


class Count(NamedTuple):
    some: int
    of: int

    def stands_out_from(self, fitted: "Count") -> bool:
        share, usual = self.some / max(1, self.of), (fitted.some + 1) / (fitted.of + 2)
        is_large = share >= min(max(LEAST_MULTIPLE * usual, usual + LEAST_RISE), (1 + usual) / 2)
        is_beyond_chance = binom.sf(self.some - 1, self.of, usual) < BY_CHANCE
        return bool(is_large and (is_beyond_chance or self.some == self.of))

    def __str__(self) -> str:
        return f"{self.some:,} of {self.of:,}"


@dataclass(frozen=True)
class ReadTable:
    """Some responses, and their values on the axes."""

    responses: Table
    values: Table

    def texts(self, axes: Axes) -> pl.DataFrame:
        """Return evenly spaced responses, each with the group whose axes serve it."""
        step, start, parts = -(-len(self.responses) // MOST_RESPONSES), 0, []
        text = pl.col("response").fill_null("").str.head(MOST_CHARACTERS) + ""  # which copies it
        for part in searched_frames(self.responses, True):
            some = part.gather_every(step, -start % step)
            parts.append(some.select(text, groups_in(axes, some)))
            start += len(part)
        return pl.concat(parts)

    def without_value(self, axes: Axes) -> dict[tuple[str, int], Count]:
        """Count the responses that have no value, for each group and found axis."""
        counts: dict[tuple[str, int], Count] = {}
        aligned = self.responses.frames(["group"]), self.values.frames(["values"])
        for groups, values in zip(*aligned, strict=True):
            for own in values.with_columns(groups_in(axes, groups)).partition_by("group"):
                for axis in (e for e in axes.of(own["group"][0]) if e.is_found):
                    read = own["values"].list.get(axis.number, null_on_oob=True)
                    before = counts.get(key := (own["group"][0], axis.number), Count(0, 0))
                    counts[key] = Count(before.some + read.null_count(), before.of + len(own))
        return counts


def warn_if_unlike(axes: Axes, fitted: ReadTable, new: ReadTable) -> None:
    lines: list[str] = []
    for check in (_on_words, _on_values):
        # The axes still apply if their folder has lost the responses or their values.
        with suppress(UserError):
            lines += check(axes, fitted, new)
    if lines:
        said = [
            "This table is unlike the one that the axes were fitted on.",
            *(f"  {for_a_terminal(line)}" for line in lines),
            "The axes say little of such responses. Give this table to `discover` for its own.",
        ]
        logger.warning("%s", "\n".join(said))


def _on_words(axes: Axes, fitted: ReadTable, new: ReadTable) -> Iterator[str]:
    before, after = fitted.texts(axes), new.texts(axes)
    is_whole = len(after) == len(new.responses)
    for name, group in axes.groups.items():
        tables = [each.filter(group=name) for each in (before, after)]
        if not (group.vocabulary.names and all(map(len, tables))):
            continue
        known = [_share_known(group, each) for each in tables]
        cut = min(np.quantile(known[0], LOWEST_SHARE), np.median(known[0]) - LEAST_GAP)
        usual, now = (Count(int((each < cut).sum()), len(each)) for each in known)
        if now.stands_out_from(usual):
            yield (
                f"{_place(axes, name)}{now} {'' if is_whole else 'sampled '}responses are empty, "
                f"or over {1 - cut:.0%} of their words are new to the axes. "
                f"In the fitted table, {usual} are so."
            )


def _on_values(axes: Axes, fitted: ReadTable, new: ReadTable) -> Iterator[str]:
    before, after = fitted.without_value(axes), new.without_value(axes)
    for name, group in axes.groups.items():
        for axis in group.axes:
            usual, now = (e.get((name, axis.number), Count(0, 0)) for e in (before, after))
            if not axis.is_added and now.stands_out_from(usual):
                yield (
                    f"{_place(axes, name)}{now} responses have no value on axis {axis.number}, "
                    f"{axis.name}, since they show none of its values. "
                    f"In the fitted table, {usual} have none."
                )


def _share_known(group: Group, rows: pl.DataFrame) -> Array:
    """Return the share of each response's words that the vocabulary has, or 0 if it is empty."""
    words = group.vocabulary.words_only().features(rows)
    is_a_word = ~np.isin(words.ids, [START, LINE_BREAK])
    known, every = (
        np.bincount(words.rows, e) for e in (is_a_word & (words.ids != RARE), is_a_word)
    )
    return np.asarray(known / every.clip(1))


def _place(axes: Axes, group: str) -> str:
    return f"In the group {group!r}, " if len(axes.groups) > 1 else ""
