"""Cache the step features of every sample. The sampler may have cached them already."""

import json
import logging
from math import ceil
from pathlib import Path

from unbraid.model.backbone.loading import Loading, load_base, load_outline
from unbraid.model.folders.base_folders import check_sampled_from, identity
from unbraid.model.guiding.feature_cache import FeatureCache, dense_for
from unbraid.model.samples import SAMPLES_AT_ONCE, token_parts
from unbraid.progress import track
from unbraid.settings.schema import Compute
from unbraid.storage.tables import count_rows, read_settings

logger = logging.getLogger(__name__)


def run(samples: Path, base: Path, out: Path, *, megabytes: int, compute: Compute) -> None:
    """Fill the cache in the folder of `out`, and say in `out` which positions it keeps."""
    check_sampled_from(base, samples)
    loading, count = Loading.of(compute), count_rows(samples, "samples")
    longest = read_settings(samples, "samples")["sample"].get("max_new_tokens") or max(
        len(row["response_ids"]) for part in token_parts(samples) for row in part
    )
    dense = dense_for(megabytes, count, longest, load_outline(base, loading)[0])
    kept = FeatureCache(out.parent, identity(base), dense)
    keys = {kept.key(row) for part in token_parts(samples) for row in part}
    kept.keep_only(keys)
    if not all(key in kept for key in keys):
        model, _ = load_base(base, loading)
        for part in track(token_parts(samples), "reading states", ceil(count / SAMPLES_AT_ONCE)):
            kept.fill(part, model, compute["tokens_per_pass"])
    if dense < longest:
        message = "Within guide.megabytes, a response keeps its first %d positions, and some later."
        logger.info(message, dense)
    out.write_text(json.dumps({"dense": dense}))
