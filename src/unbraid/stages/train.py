"""Train one variant with one seed."""

from __future__ import annotations

import logging
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

import torch

from unbraid.errors import UserError
from unbraid.model.base import load_base, pick_device
from unbraid.model.batches import Example
from unbraid.model.storage import new_factorization, save_factorization, save_weights
from unbraid.tables import read_rows, write_manifest, write_table
from unbraid.training.loop import train
from unbraid.training.objective import effective_beta_factor

if TYPE_CHECKING:
    from unbraid.config.schema import Compute, Training

logger = logging.getLogger(__name__)


def run(
    samples: Path,
    reference: Path,
    base: Path,
    out: Path,
    history: Path,
    snapshots: Path,
    *,
    variant: str,
    seed: int,
    training: Training,
    compute: Compute,
) -> None:
    examples, scale = _training_examples(samples, reference)
    mean_length = fmean(len(example.response_ids) for example in examples)
    factor = effective_beta_factor(training, mean_length, scale)
    effective = training["beta"] * factor
    logger.info("effective beta = %.3g", effective)
    if effective >= 1:
        logger.warning("At an effective beta of 1 or more, ignoring z is optimal: expect collapse.")

    torch.manual_seed(seed)
    model = new_factorization(load_base(base, pick_device(compute["device"]))[0], training)
    count = training["snapshots"]
    snapshot_steps = sorted({training["steps"] * i // count for i in range(count)})
    snapshots.mkdir(parents=True, exist_ok=True)
    if 0 in snapshot_steps:
        save_weights(model, snapshots / "0")
    records = []
    for record in train(model, examples, scale, training, seed, compute["tokens_per_pass"]):
        record["effective_beta"] = record["beta"] * factor
        records.append({"variant": variant, "seed": seed, **record})
        if record["step"] in snapshot_steps:
            save_weights(model, snapshots / str(record["step"]))
    save_factorization(model, out, base, training, seed)
    write_manifest(snapshots, "snapshots", training, steps=snapshot_steps)
    write_table(history, "history", records, training)


def _training_examples(samples: Path, reference: Path) -> tuple[list[Example], float]:
    scores = {row["sample_id"]: row for row in read_rows(reference, "reference")}
    examples = []
    for row in sorted(read_rows(samples, "samples"), key=lambda row: row["sample_id"]):
        surprisal = scores.get(row["sample_id"], {}).get("surprisal", [])
        if len(surprisal) != len(row["response_ids"]):
            raise UserError(f"{reference} does not score {samples}. Delete it and run again.")
        if row["split"] == "train":
            examples.append(Example(row["prompt_ids"], row["response_ids"], surprisal))
    return examples, next(iter(scores.values()))["scale"]
