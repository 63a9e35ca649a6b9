"""The frozen model's features of each distinct training response, for the warm start."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors.torch import save_file

from unbraid.model.base import load_base, pick_device
from unbraid.model.batches import Example
from unbraid.model.features import read_features
from unbraid.prompts.groups import prompts_by_group, without_groups
from unbraid.tables import Row, read_rows, write_table

if TYPE_CHECKING:
    from unbraid.config.schema import Compute


def run(
    samples: Path,
    base: Path,
    out: Path,
    index: Path,
    *,
    most_prompts: int,
    use_groups: bool,
    compute: Compute,
) -> None:
    """Row i of the tensors in `out` belongs to the samples in row i of `index`."""
    training = [row for row in read_rows(samples, "samples") if row["split"] == "train"]
    training = training if use_groups else without_groups(training)
    groups = prompts_by_group(training).values()
    kept = {row["prompt_id"] for prompts in groups for row in prompts[:most_prompts]}
    alike: dict[tuple[str | int, ...], list[Row]] = defaultdict(list)
    for row in training:
        if row["prompt_id"] in kept:
            alike[row["prompt_id"], *row["response_ids"]].append(row)
    distinct = [
        rows[0] | {"sample_ids": [row["sample_id"] for row in rows]}
        for _, rows in sorted(alike.items())
    ]
    model, _ = load_base(base, pick_device(compute["device"]))
    examples = [Example(row["prompt_ids"], row["response_ids"]) for row in distinct]
    write_table(
        index, "feature_index", distinct, {"most_prompts": most_prompts, "use_groups": use_groups}
    )
    save_file(read_features(model, examples, compute["tokens_per_pass"]), out)
