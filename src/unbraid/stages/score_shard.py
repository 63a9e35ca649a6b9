"""The reference pass over some of the samples: their surprisals, once for all variants."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import torch

from unbraid.backbone.batches import Example
from unbraid.backbone.loading import Loading, load_base
from unbraid.backbone.precision import in_float32
from unbraid.backbone.reference import score
from unbraid.storage.base_folders import check_sampled_from
from unbraid.storage.shards import SAMPLES_IN_A_PART, Shard
from unbraid.storage.tables import Row, write_parts

if TYPE_CHECKING:
    from unbraid.config.schema import Compute


def run(
    samples: Path, base: Path, out: Path, scratch: Path, *, shard: int, compute: Compute
) -> None:
    check_sampled_from(base, samples)
    model, _ = load_base(base, Loading.of(compute))

    def scored(rows: list[Row]) -> list[Row]:
        # Evaluation compares the held-out samples' scores with the generator's.
        apart = model.dtype != torch.float32
        held_out = [row for row in rows if apart and row["split"] != "train"]
        with in_float32(model):
            add_scores(held_out)
        add_scores([row for row in rows if "surprisal" not in row])
        return rows

    def add_scores(rows: list[Row]) -> None:
        examples = [Example(row["prompt_ids"], row["response_ids"]) for row in rows]
        scores = score(model, examples, compute["tokens_per_pass"]) if rows else []
        for row, each in zip(rows, scores, strict=True):
            row |= each

    own = Shard(samples, "samples", SAMPLES_IN_A_PART, shard, compute["shards"])
    parts = own.results(scored, "reference", scratch, "scoring")
    write_parts(out, "reference", parts, {"precision": compute["precision"]})
