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
from unbraid.training.tracking import NO_TRACKING, curves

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

    job = _Job(data, base, scratch, variant, seed, training, factor, compute, tracking)
    work = partial(job.run, out, history, snapshots, Path(curves_folder))
    as_a_team(work, compute["processes"], on_cpu=Loading.of(compute).device.type == "cpu")


@dataclass(frozen=True)
class _Job:
    """What every process of the team needs."""

    data: TrainingData
    base: Path
    scratch: Path
    variant: str
    seed: int
    training: Training
    beta_factor: float
    compute: Compute
    tracking: Tracking

    def run(
        self, out: Path, history: Path, snapshots: Path, curves_folder: Path, member: Member
    ) -> None:
        model = self._new_model()
        records = self._train(model, curves_folder, member)
        if not member.leads:
            return
        if isinstance(model, CategoricalFactorization):
            self._settle_codes(model, records)
        save_factorization(model, out, self.base, self.training, self.seed)
        snapshots.mkdir()
        for step in self._snapshot_steps():
            shutil.copytree(self._snapshot(step), snapshots / str(step), copy_function=link_or_copy)
        write_manifest(snapshots, "snapshots", self.training, steps=self._snapshot_steps())
        names = {"variant": self.variant, "seed": self.seed}
        rows = [names | r | {"effective_beta": r["beta"] * self.beta_factor} for r in records]
        write_table(history, "history", rows, self.training)

    def _new_model(self) -> Factorization:
        torch.manual_seed(self.seed)
        frozen, _ = load_base(self.base, Loading.of(self.compute))
        model = new_factorization(frozen, self.training, self.data.codes)
        if self.compute["gradient_checkpointing"]:
            for adapter in model.adapters().values():
                recompute_layers(unwrap(adapter))
        return model

    def _train(self, model: Factorization, curves_folder: Path, member: Member) -> list[Row]:
        def keep_snapshot(step: int) -> None:
            if member.leads and step in self._snapshot_steps():
                with atomically(self._snapshot(step)) as folder:
                    save_weights(model, folder)

        if not self.training["steps"]:
            return []
        keep_snapshot(0)
        seconds, most_tokens = self.compute["checkpoint_seconds"], self.compute["tokens_per_pass"]
        checkpoints = Checkpoints(self.scratch / "checkpoint", seconds, writes=member.leads)
        records = list(checkpoints.stored["records"]) if checkpoints.stored else []
        tracking = self.tracking if member.leads else NO_TRACKING
        tracker = curves(
            tracking, curves_folder, self.scratch.name, self.training, len(records) + 1
        )
        draws, scale = self.data.draws(self.training, self.seed), self.data.scale
        with checkpoints, tracker as log:
            for each in train(model, draws, scale, self.training, most_tokens, checkpoints, member):
                records.append(each)
                log(each)
                keep_snapshot(len(records))
        return records

    def _settle_codes(self, model: CategoricalFactorization, records: Sequence[Row]) -> None:
        handover = assigned_steps(self.training)
        if not records:
            model.latent.data.zero_()
        elif handover and _collapsed(records, handover):
            logger.warning("The codes collapsed, so the weights of step %d are kept.", handover)
            load_weights(model, self._snapshot(handover))

    def _snapshot(self, step: int) -> Path:
        return self.scratch / "snapshots" / str(step)

    def _snapshot_steps(self) -> list[int]:
        steps, count = self.training["steps"], self.training["snapshots"]
        handover = assigned_steps(self.training)
        evenly = {steps * i // count for i in range(count if steps else 0)}
        return sorted(evenly | {handover} if handover else evenly)


def _collapsed(records: Sequence[Row], handover: int) -> bool:
    """Whether z ended with under half the information that the assignments gave it."""
    before, after = (
        fmean(row["kl"] for row in rows[-20:]) for rows in (records[:handover], records)
    )
    return after < before / 2
