"""The parts of the samples table that later stages work on. The rest is never in memory."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path

import numpy as np

from unbraid.reading.groups import UNGROUPED
from unbraid.storage.tables import Row, among, read_parts, read_rows, read_settings, read_table

# Of one prompt's samples. More add little, and the search has them all in memory.
MOST_SAMPLES = 32
NO_FRAMING: Row = {"prefill": None, "stop": [], "template": None}
# The cap is so many times the length within which this share of the responses end.
ENDING_SHARE, MARGIN = 0.9, 1.25
STEP = 32  # a cap is a multiple of this


def framing_of(samples: Path) -> Row:
    """How these responses were begun and ended. Whatever is generated from them follows suit."""
    return framing_in(read_settings(samples, "samples")["sample"])


def framing_in(settings: Row) -> Row:
    return {key: settings[key] for key in NO_FRAMING}


def prompts_by_group(samples: Path, split: str) -> dict[str, list[Row]]:
    """Return, for each group, one sample of each of its prompts in this split."""
    one_of = {row["prompt_id"]: row for part in _parts(samples, split) for row in part}
    groups = defaultdict(list)
    for prompt in sorted(one_of):
        groups[one_of[prompt]["group"]].append(one_of[prompt])
    return dict(sorted(groups.items()))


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


def distinct_responses(samples: Path, most_prompts: int, use_groups: bool) -> list[Row]:
    """Group by group, on the first prompts of each. Their ids are hashes, so those are random."""
    prompts_of = defaultdict(set)
    for part in read_parts(samples, "samples", ["group", "prompt_id", "split"]):
        for row in part.filter(among("split", ["train"])).to_pylist():
            prompts_of[row["group"] if use_groups else UNGROUPED].add(row["prompt_id"])
    group_of = {p: group for group, ids in prompts_of.items() for p in sorted(ids)[:most_prompts]}
    seen: dict[str, int] = defaultdict(int)
    alike: dict[tuple[str | int, ...], Row] = {}
    columns = ["sample_id", "prompt_id", "prompt_ids", "response_ids"]
    for part in read_parts(samples, "samples", columns):
        for row in part.filter(among("prompt_id", group_of)).to_pylist():
            seen[prompt := row["prompt_id"]] += 1
            if seen[prompt] <= MOST_SAMPLES:
                first = row | {"group": group_of[prompt], "sample_ids": []}
                key = group_of[prompt], prompt, *row["response_ids"]
                alike.setdefault(key, first)["sample_ids"].append(row["sample_id"])
    return [alike[key] for key in sorted(alike)]


def _parts(samples: Path, split: str) -> Iterator[list[Row]]:
    for part in read_parts(samples, "samples"):
        yield part.filter(among("split", [split])).to_pylist()


def cap_for(lengths: Sequence[int]) -> int:
    usual = np.quantile(lengths, ENDING_SHARE, method="inverted_cdf")
    return STEP * math.ceil(MARGIN * usual / STEP)


def cap_of(samples: Path) -> int:
    """The cap under which these samples were drawn, or one that suits a user's own responses."""
    if cap := read_settings(samples, "samples")["sample"].get("max_new_tokens"):
        return int(cap)
    ids = read_table(samples, "samples", ["response_ids"])["response_ids"]
    return cap_for([len(each) for each in ids])
