"""Samples by their group, in an order that the rows' own does not affect."""

from collections import defaultdict
from collections.abc import Sequence

from unbraid.tables import Row

# The one group that the method sees when it is told no groups. No group may have this name.
UNGROUPED = "all"


def without_groups(rows: Sequence[Row]) -> list[Row]:
    return [row | {"group": UNGROUPED} for row in rows]


def prompts_by_group(samples: Sequence[Row]) -> dict[str, list[Row]]:
    """One sample for each distinct prompt."""
    groups = defaultdict(list)
    for _, sample in sorted({sample["prompt_id"]: sample for sample in samples}.items()):
        groups[sample["group"]].append(sample)
    return dict(sorted(groups.items()))


def some_of_each_group(samples: Sequence[Row], most: int) -> list[Row]:
    """Always the same samples. Their ids are hashes, so the first are a random few."""
    shuffled = sorted(samples, key=lambda row: row["sample_id"])
    return [
        row
        for group in sorted({row["group"] for row in samples})
        for row in [row for row in shuffled if row["group"] == group][:most]
    ]
