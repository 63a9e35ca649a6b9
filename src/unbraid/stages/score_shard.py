"""The reference pass over some of the samples: their surprisals, once for all variants."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from unbraid.backbone.batches import Example
from unbraid.backbone.loading import Loading, load_base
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
        examples = [Example(row["prompt_ids"], row["response_ids"]) for row in rows]
        scores = score(model, examples, compute["tokens_per_pass"])
        return [row | each for row, each in zip(rows, scores, strict=True)]

    own = Shard(samples, "samples", SAMPLES_IN_A_PART, shard, compute["shards"])
    parts = own.results(scored, "reference", scratch, "scoring")
    write_parts(out, "reference", parts, {"precision": compute["precision"]})
