"""Read the parts of the samples table that a stage needs, without loading all of it."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path

import numpy as np

from unbraid.defaults import UNGROUPED
from unbraid.storage.tables import Row, among, read_parts, read_rows, read_settings, read_table

# The most samples of one prompt to search. More add little, and the search holds all in memory.
MOST_SAMPLES = 32
NO_FRAMING: Row = {"prefill": None, "stop": [], "template": None}
# The cap on length is MARGIN times the length within which ENDING_SHARE of the responses end.
ENDING_SHARE, MARGIN = 0.9, 1.25
SAMPLES_AT_ONCE = 256
MOST_FITTED_SAMPLES = 4000  # from which a judge or a rival of the generator learns
STEP = 32  # a cap is a multiple of this


def framing_of(samples: Path) -> Row:
    """Return the samples' prefill, stop strings and template, which later generation reuses."""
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
    """Return up to `most` samples of each group: a fixed random subset, since ids are hashes."""
    first: dict[str, list[Row]] = defaultdict(list)
    for part in _parts(samples, split) if most else ():
        for row in part:
            first[row["group"]].append(row)
        for group, rows in first.items():
            first[group] = heapq.nsmallest(most, rows, key=itemgetter("sample_id"))
    return [row for group in sorted(first) for row in first[group]]


def clustered_samples(
    samples: Path, assignments: Path, group: str, most: int | None = None
) -> list[Row]:
    """Return a group's training samples that were assigned a first code, with that `code`.

    With `most`, they are a fixed random subset, since ids are hashes.
    """
    assigned = read_rows(assignments, "assignments", among("group", [group, UNGROUPED]))
    code_of = {row["sample_id"]: row["code"] for row in assigned}
    where = among("group", [group]) & among("sample_id", code_of)
    ids = read_table(samples, "samples", ["sample_id", "group"], where)["sample_id"].to_pylist()
    rows = read_rows(samples, "samples", among("sample_id", sorted(ids)[:most]))
    return [row | {"code": code_of[row["sample_id"]]} for row in rows]


def distinct_responses(samples: Path, most_prompts: int, use_groups: bool) -> list[Row]:
    """Return the distinct training responses by group, each with the `sample_ids` that share it.

    Only `most_prompts` prompts of each group are used: a random subset, since ids are hashes.
    """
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


def token_parts(samples: Path, split: str | None = None) -> Iterator[list[Row]]:
    """Yield the samples, or one split's, without their texts and a few at a time."""
    columns = ["sample_id", "prompt_id", "group", "split", "prompt_ids", "response_ids"]
    for part in read_parts(samples, "samples", columns, SAMPLES_AT_ONCE):
        yield (part.filter(among("split", [split])) if split else part).to_pylist()


def _parts(samples: Path, split: str) -> Iterator[list[Row]]:
    for part in read_parts(samples, "samples", size=SAMPLES_AT_ONCE):
        yield part.filter(among("split", [split])).to_pylist()


def cap_for(lengths: Sequence[int]) -> int:
    usual = np.quantile(lengths, ENDING_SHARE, method="inverted_cdf")
    return STEP * math.ceil(MARGIN * usual / STEP)


def cap_of(samples: Path) -> int:
    """Return the length cap that these samples had, or one that suits a user's own responses."""
    if cap := read_settings(samples, "samples")["sample"].get("max_new_tokens"):
        return int(cap)
    ids = read_table(samples, "samples", ["response_ids"])["response_ids"]
    return cap_for([len(each) for each in ids])
