"""The reference pass: every sample's surprisals, and the scale c, once for all variants."""

from __future__ import annotations

import logging
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from unbraid.errors import UserError
from unbraid.model.base import load_base, pick_device
from unbraid.model.batches import Example
from unbraid.model.reference import score
from unbraid.sampling.calibration import CALIBRATION_LIMIT, calibration
from unbraid.tables import read_rows, write_table

if TYPE_CHECKING:
    from unbraid.config.schema import Compute

logger = logging.getLogger(__name__)


def run(samples: Path, base: Path, out: Path, *, compute: Compute) -> None:
    model, _ = load_base(base, pick_device(compute["device"]))
    rows = read_rows(samples, "samples")
    keys = [(tuple(row["prompt_ids"]), tuple(row["response_ids"])) for row in rows]
    distinct = list(dict.fromkeys(keys))
    examples = [Example(list(prompt), list(response)) for prompt, response in distinct]
    score_of = dict(zip(distinct, score(model, examples, compute["tokens_per_pass"]), strict=True))
    scores = [score_of[key] for key in keys]
    pairs = list(zip(rows, scores, strict=True))
    scale = fmean(fmean(each["surprisal"]) for row, each in pairs if row["split"] == "train")
    if not scale > 0:
        raise UserError(
            f"The samples' mean surprisal is {scale}, so there is nothing to factor. "
            "Use a model and prompts whose responses vary."
        )
    statistic = calibration(scores)
    logger.info("scale c = %.4f nats a token; calibration = %.2f", scale, statistic)
    if abs(statistic) > CALIBRATION_LIMIT:
        logger.warning("The samples do not look drawn from this model. Sample them again.")
    reference = [each | {"sample_id": row["sample_id"], "scale": scale} for row, each in pairs]
    write_table(out, "reference", reference, {"compute": compute})
