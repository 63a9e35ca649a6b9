"""Cache the step features of as many samples as fit. The sampler may have cached some already."""

import json
import logging
from pathlib import Path

from unbraid.model.backbone.batches import examples_of
from unbraid.model.backbone.loading import Loading, load_base, load_outline
from unbraid.model.backbone.step_features import bytes_per_position, read_step_features
from unbraid.model.folders.base_folders import check_sampled_from, identity
from unbraid.model.guiding.feature_cache import FeatureCache
from unbraid.progress import track
from unbraid.settings.schema import Compute
from unbraid.storage.tables import Row, among, read_parts, read_rows

logger = logging.getLogger(__name__)
SAMPLES_IN_A_FILE = 256
# If the cache is already this full, the remaining space is not worth a forward pass.
FULL_SHARE = 0.8


def run(samples: Path, base: Path, out: Path, *, megabytes: int, compute: Compute) -> None:
    """Fill the cache in the folder of `out`, and list the cached samples' ids in `out`."""
    check_sampled_from(base, samples)
    kept, loading = FeatureCache(out.parent, identity(base)), Loading.of(compute)
    size = bytes_per_position(load_outline(base, loading)[0])

    def every() -> list[Row]:
        columns = ["sample_id", "prompt_ids", "response_ids"]
        return [
            {"id": row["sample_id"], "tokens": len(row["response_ids"]), "file": kept.file_of(row)}
            for part in read_parts(samples, "samples", columns)
            for row in part.to_pylist()
        ]

    # Ids are hashes, so the first are a random few.
    rows, bound = sorted(every(), key=lambda row: row["id"]), megabytes * 10**6
    used, wanted = kept.keep_only({row["file"] for row in rows}, bound), []
    missing = [row for row in rows if not (row["file"] and row["file"].exists())]
    for row in missing if used < FULL_SHARE * bound else ():
        if (used := used + size * row["tokens"]) <= bound:
            wanted.append(row["id"])
    if wanted:
        model, _ = load_base(base, loading)
        new = read_rows(samples, "samples", among("sample_id", wanted))
        for first in track(range(0, len(new), SAMPLES_IN_A_FILE), "reading states"):
            some = new[first : first + SAMPLES_IN_A_FILE]
            kept.add(some, read_step_features(model, examples_of(some), compute["tokens_per_pass"]))
    ids = [row["id"] for row in every() if row["file"]]
    if len(ids) < len(rows):
        message = (
            "The states of %d of the %d samples fit in guide.megabytes, and the head uses those."
        )
        logger.info(message, len(ids), len(rows))
    out.write_text(json.dumps(ids))
