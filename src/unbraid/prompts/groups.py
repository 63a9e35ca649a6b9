"""Samples by their group, in an order that the rows' own does not affect."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path

from unbraid.tables import Row, among, read_parts, read_rows

# The one group that the method sees when it is told no groups. No group may have this name.
UNGROUPED = "all"


def held_out_samples(
    samples: Path, split: str, most: int
) -> tuple[dict[str, list[Row]], list[Row]]:
    """For each group, one sample of each prompt. And up to `most` samples of each group."""
    one_of = {row["prompt_id"]: row for part in _parts(samples, split) for row in part}
    groups = defaultdict(list)
    for prompt in sorted(one_of):
        groups[one_of[prompt]["group"]].append(one_of[prompt])
    return dict(sorted(groups.items())), some_of_each_group(samples, split, most)


def some_of_each_group(samples: Path, split: str, most: int) -> list[Row]:
    """Always the same samples. Their ids are hashes, so the first are a random few."""
    first: dict[str, list[Row]] = defaultdict(list)
    for part in _parts(samples, split) if most else ():
        for row in part:
            first[row["group"]].append(row)
        for group, rows in first.items():
            first[group] = heapq.nsmallest(most, rows, key=itemgetter("sample_id"))
    return [row for group in sorted(first) for row in first[group]]


def clustered_samples(samples: Path, assignments: Path, group: str) -> list[Row]:
    """A group's training samples that have a first code, with that `code`."""
    assigned = read_rows(assignments, "assignments", among("group", [group, UNGROUPED]))
    code_of = {row["sample_id"]: row["code"] for row in assigned}
    rows = read_rows(samples, "samples", among("group", [group]) & among("sample_id", code_of))
    return [row | {"code": code_of[row["sample_id"]]} for row in rows]


def _parts(samples: Path, split: str) -> Iterator[list[Row]]:
    for part in read_parts(samples, "samples"):
        yield part.filter(among("split", [split])).to_pylist()
