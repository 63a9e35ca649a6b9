"""Join the shards of scores, check the sampler's calibration, and add the global scale c."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import pyarrow as pa

from unbraid.analysis.calibration import CALIBRATION_LIMIT, NOT_SAMPLED_HERE, calibration
from unbraid.errors import UserError
from unbraid.storage.tables import read_parts, read_settings, write_parts

logger = logging.getLogger(__name__)


def run(samples: Path, shards: list[Path], out: Path) -> None:
    def parts() -> Iterator[pa.Table]:
        for shard in shards:
            yield from read_parts(shard, "reference")

    splits = (s for p in read_parts(samples, "samples", ["split"]) for s in p["split"].to_pylist())
    surprisals = (values for part in parts() for values in part["surprisal"].to_pylist())
    pairs = zip(splits, surprisals, strict=True)
    scale = fmean(fmean(surprisal) for split, surprisal in pairs if split == "train")
    if not math.isfinite(scale):
        raise UserError("The base model's scores are not numbers. Set compute.precision: float32.")
    if scale <= 0:
        raise UserError(
            "The base model is sure of every token, so there is nothing to factor. "
            "Use a model and prompts whose responses vary."
        )
    statistic = calibration(parts())
    logger.info("scale c = %.4f nats a token; calibration = %.2f", scale, statistic)
    if read_settings(samples, "samples")["sampler"] is None:
        logger.warning(NOT_SAMPLED_HERE)
    elif abs(statistic) > CALIBRATION_LIMIT:
        raise UserError(
            f"The samples were not drawn from this model at temperature 1: their calibration is "
            f"{statistic:.1f}, where ±{CALIBRATION_LIMIT:g} is allowed. Nothing is trained. "
            "Remove any vllm.options, or set sampler: transformers or compute.precision: float32. "
            f"Then move {samples} away, and run again."
        )
    scaled = (
        p.drop_columns("scale").append_column("scale", pa.repeat(scale, len(p))) for p in parts()
    )
    write_parts(out, "reference", scaled, read_settings(shards[0], "reference"))
