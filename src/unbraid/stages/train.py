"""Train one variant with one seed."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

import torch

from unbraid.model.base import load_base, pick_device
from unbraid.model.storage import load_weights, new_factorization, save_factorization, save_weights
from unbraid.tables import Row, write_manifest, write_table
from unbraid.training.data import read_training_data
from unbraid.training.loop import assigned_steps, train
from unbraid.training.objective import effective_beta_factor

if TYPE_CHECKING:
    from unbraid.config.schema import Compute, Training

logger = logging.getLogger(__name__)


def run(
    samples: Path,
    reference: Path,
    assignments: Path | None,
    base: Path,
    out: Path,
    history: Path,
    snapshots: Path,
    *,
    variant: str,
    seed: int,
    training: Training,
    use_groups: bool,
    compute: Compute,
) -> None:
    data = read_training_data(samples, reference, assignments, use_groups)
    factor = effective_beta_factor(training, data.mean_length, data.scale)
    if training["effective_beta"] is not None:
        training["beta"] = training["effective_beta"] / factor
    logger.info("effective beta = %.3g", training["beta"] * factor)
    if training["beta"] * factor >= 1:
        logger.warning("At an effective beta of 1 or more, ignoring z is optimal: expect collapse.")

    torch.manual_seed(seed)
    frozen, _ = load_base(base, pick_device(compute["device"]))
    model = new_factorization(frozen, training, data.codes)
    count, handover = training["snapshots"], assigned_steps(training)
    snapshot_steps = {training["steps"] * i // count for i in range(count)}
    snapshot_steps |= {handover} if handover else set()
    snapshots.mkdir(parents=True, exist_ok=True)
    if 0 in snapshot_steps:
        save_weights(model, snapshots / "0")
    records: list[Row] = []
    for record in train(
        model, data.examples, data.scale, training, seed, compute["tokens_per_pass"]
    ):
        record["effective_beta"] = record["beta"] * factor
        records.append({"variant": variant, "seed": seed, **record})
        if record["step"] in snapshot_steps:
            save_weights(model, snapshots / str(record["step"]))
    if handover and training["latent"] == "categorical" and _collapsed(records, handover):
        logger.warning("The codes collapsed, so the weights of step %d are kept.", handover)
        load_weights(model, snapshots / str(handover))
    save_factorization(model, out, base, training, seed)
    write_manifest(snapshots, "snapshots", training, steps=sorted(snapshot_steps))
    write_table(history, "history", records, training)


def _collapsed(records: Sequence[Row], handover: int) -> bool:
    """Whether z ended with under half the information that the assignments gave it."""
    before, after = (
        fmean(row["kl"] for row in rows[-20:]) for rows in (records[:handover], records)
    )
    return after < before / 2
