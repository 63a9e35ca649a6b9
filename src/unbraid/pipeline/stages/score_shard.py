"""Run the reference pass over one shard of the samples. All variants train on its surprisals."""

import logging
from pathlib import Path
from statistics import fmean

from unbraid.model.backbone.batches import examples_of
from unbraid.model.backbone.loading import Loading, load_base
from unbraid.model.backbone.logits import COLUMNS, MAX_GAP, score
from unbraid.model.folders.base_folders import check_sampled_from
from unbraid.settings.schema import Compute
from unbraid.storage.shards import SAMPLES_IN_A_PART, Shard
from unbraid.storage.tables import Row, write_parts

logger = logging.getLogger(__name__)
# In each part, this many samples are scored again, to check the scores that the sampler kept.
CHECKED = 8


def run(
    samples: Path, base: Path, out: Path, scratch: Path, *, shard: int, compute: Compute
) -> None:
    check_sampled_from(base, samples)
    model, _ = load_base(base, Loading.of(compute))

    def scores_of(rows: list[Row]) -> list[Row]:
        return score(model, examples_of(rows), compute["tokens_per_pass"]) if rows else []

    def add_scores(rows: list[Row]) -> None:
        for row, scores in zip(rows, scores_of(rows), strict=True):
            row |= scores

    def take_from_the_sampler(rows: list[Row]) -> None:
        checked = rows[:: max(1, len(rows) // CHECKED)][:CHECKED]
        gaps = [
            abs(rescored - kept)
            for row, scores in zip(checked, scores_of(checked), strict=True)
            for rescored, kept in zip(scores["surprisal"], row["sampler_scores"][0], strict=True)
        ]
        if fmean(gaps) > MAX_GAP:
            logger.warning(
                "The sampler's scores are off by %.2f nats a token, so all are computed again.",
                fmean(gaps),
            )
            return
        for row in rows:
            row |= zip(COLUMNS, row["sampler_scores"], strict=True)

    def scored(rows: list[Row]) -> list[Row]:
        if known := [row for row in rows if row["sampler_scores"]]:
            take_from_the_sampler(known)
        add_scores([row for row in rows if "surprisal" not in row])
        return rows

    this_shard = Shard(samples, "samples", SAMPLES_IN_A_PART, shard, compute["shards"])
    parts = this_shard.results(scored, "reference", scratch, "scoring")
    write_parts(out, "reference", parts, {"precision": compute["precision"]})
