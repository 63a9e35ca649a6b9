"""Train one variant with one seed."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

import torch

from unbraid.atomic import atomically
from unbraid.model.adapters import unwrap
from unbraid.model.base import Loading, load_base
from unbraid.model.categorical import CategoricalFactorization
from unbraid.model.factorization import Factorization
from unbraid.model.folders import check_sampled_from, link_or_copy
from unbraid.model.recomputing import recompute_layers
from unbraid.model.storage import load_weights, new_factorization, save_factorization, save_weights
from unbraid.tables import Row, write_manifest, write_table
from unbraid.training.checkpoints import Checkpoints
from unbraid.training.data import TrainingData
from unbraid.training.loop import train
from unbraid.training.objective import effective_beta_factor
from unbraid.training.schedule import assigned_steps
from unbraid.training.team import Member, as_a_team
from unbraid.training.tracking import curves

if TYPE_CHECKING:
    from unbraid.config.schema import Compute, Tracking, Training

logger = logging.getLogger(__name__)


def run(
    samples: Path,
    reference: Path,
    assignments: Path | None,
    base: Path,
    out: Path,
    history: Path,
    snapshots: Path,
    scratch: Path,
    *,
    variant: str,
    seed: int,
    training: Training,
    use_groups: bool,
    compute: Compute,
    tracking: Tracking,
    curves_folder: str,
) -> None:
    check_sampled_from(base, samples)
    data = TrainingData(samples, reference, assignments, use_groups)
    factor = effective_beta_factor(training, data.mean_length, data.scale)
    if training["effective_beta"] is not None:
        training["beta"] = training["effective_beta"] / factor
    logger.info("effective beta = %.3g", training["beta"] * factor)
    if training["beta"] * factor >= 1:
        logger.warning("At an effective beta of 1 or more, ignoring z is optimal: expect collapse.")
    if training["latent"] == "categorical" and max(data.codes.values()) == 1:
        logger.warning("With one code there is nothing to train: the result is the base model.")
        training["steps"] = 0

    job = _Job(data, base, scratch, seed, training, compute, tracking, Path(curves_folder))
    finish = partial(_finish, job, variant, factor, out, history, snapshots)
    on_cpu = Loading.of(compute).device.type == "cpu"
    as_a_team(partial(_train, job, finish), compute["processes"], on_cpu)


@dataclass(frozen=True)
class _Job:
    data: TrainingData
    base: Path
    scratch: Path
    seed: int
    training: Training
    compute: Compute
    tracking: Tracking
    curves_folder: Path

    @property
    def snapshot_steps(self) -> list[int]:
        steps, count = self.training["steps"], self.training["snapshots"]
        handover = assigned_steps(self.training)
        evenly = {steps * i // count for i in range(count if steps else 0)}
        return sorted(evenly | {handover} if handover else evenly)


def _train(job: _Job, finish: partial[None], member: Member) -> None:
    torch.manual_seed(job.seed)
    frozen, _ = load_base(job.base, Loading.of(job.compute))
    model = new_factorization(frozen, job.training, job.data.codes)
    if job.compute["gradient_checkpointing"]:
        for adapter in model.adapters().values():
            recompute_layers(unwrap(adapter))

    def snapshot(step: int) -> None:
        if member.leads and step in job.snapshot_steps:
            with atomically(job.scratch / "snapshots" / str(step)) as folder:
                save_weights(model, folder)

    snapshot(0)
    seconds, most_tokens = job.compute["checkpoint_seconds"], job.compute["tokens_per_pass"]
    checkpoints = Checkpoints(job.scratch / "checkpoint", seconds, writes=member.leads)
    records = list(checkpoints.stored["records"]) if checkpoints.stored else []
    off: Tracking = {"tensorboard": False, "wandb_project": None}
    where = job.curves_folder, job.scratch.name, job.training, len(records) + 1
    draws = job.data.draws(job.training, job.seed) if job.training["steps"] else iter(())
    with checkpoints, curves(job.tracking if member.leads else off, *where) as log:
        for record in train(
            model, draws, job.data.scale, job.training, most_tokens, checkpoints, member
        ):
            records.append(record)
            log(record)
            snapshot(len(records))
    if member.leads:
        finish(model, records)


def _finish(
    job: _Job,
    variant: str,
    factor: float,
    out: Path,
    history: Path,
    snapshots: Path,
    model: Factorization,
    records: Sequence[Row],
) -> None:
    kept, handover = job.scratch / "snapshots", assigned_steps(job.training)
    if isinstance(model, CategoricalFactorization):
        if not records:
            model.latent.data.zero_()
        elif handover and _collapsed(records, handover):
            logger.warning("The codes collapsed, so the weights of step %d are kept.", handover)
            load_weights(model, kept / str(handover))
    save_factorization(model, out, job.base, job.training, job.seed)
    snapshots.mkdir()
    for step in job.snapshot_steps:
        shutil.copytree(kept / str(step), snapshots / str(step), copy_function=link_or_copy)
    write_manifest(snapshots, "snapshots", job.training, steps=job.snapshot_steps)
    names = {"variant": variant, "seed": job.seed}
    rows = [names | each | {"effective_beta": each["beta"] * factor} for each in records]
    write_table(history, "history", rows, job.training)


def _collapsed(records: Sequence[Row], handover: int) -> bool:
    """Whether z ended with under half the information that the assignments gave it."""
    before, after = (
        fmean(row["kl"] for row in rows[-20:]) for rows in (records[:handover], records)
    )
    return after < before / 2
