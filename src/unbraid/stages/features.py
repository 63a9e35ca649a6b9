"""The frozen model's features of each distinct training response, for the warm start."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from safetensors.torch import load_file, save_file

from unbraid.model.base import Loading, load_base
from unbraid.model.batches import Example
from unbraid.model.features import read_features
from unbraid.model.folders import check_sampled_from
from unbraid.progress import track
from unbraid.prompts.groups import UNGROUPED
from unbraid.running.scratch import once
from unbraid.shards import SAMPLES_IN_A_PART
from unbraid.tables import Row, among, read_parts, write_table

if TYPE_CHECKING:
    from unbraid.config.schema import Compute

# Of one prompt's samples. More add little, and the search has them all in memory.
MOST_SAMPLES = 32


def run(
    samples: Path,
    base: Path,
    out: Path,
    feature_index: Path,
    scratch: Path,
    *,
    most_prompts: int,
    use_groups: bool,
    compute: Compute,
) -> None:
    """Row i of the tensors in `out` belongs to the samples in row i of `feature_index`."""
    check_sampled_from(base, samples)
    distinct = _distinct_responses(samples, most_prompts, use_groups)
    model, _ = load_base(base, Loading.of(compute))

    def read(rows: Sequence[Row], file: Path) -> None:
        examples = [Example(row["prompt_ids"], row["response_ids"]) for row in rows]
        save_file(read_features(model, examples, compute["tokens_per_pass"]), file)

    features: dict[str, torch.Tensor] = {}
    for first in track(range(0, len(distinct), SAMPLES_IN_A_PART), "reading"):
        span = slice(first, first + SAMPLES_IN_A_PART)
        part = load_file(once(scratch / str(first), partial(read, distinct[span])))
        for name, values in part.items():
            if name not in features:
                features[name] = values.new_empty(len(distinct), values.shape[1])
            features[name][span] = values
    save_file(features, out)
    settings = {"most_prompts": most_prompts, "use_groups": use_groups}
    write_table(feature_index, "feature_index", distinct, settings)


def _distinct_responses(samples: Path, most_prompts: int, use_groups: bool) -> list[Row]:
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
