"""One training job on one rank: a new model, the loop, its snapshots, and what is stored."""

import logging
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from unbraid.errors import UserError, first_line
from unbraid.model.backbone.adapters import unwrap
from unbraid.model.backbone.loading import Loading, load_base
from unbraid.model.backbone.memory import checkpoint_if_memory_is_short, enable_checkpointing
from unbraid.model.factorization import Factorization
from unbraid.model.folders.base_folders import link_or_copy
from unbraid.model.folders.checkpoints import Checkpoints
from unbraid.model.folders.factorizations import load_weights, save_factorization, save_weights
from unbraid.model.latents.registry import LATENTS
from unbraid.model.training.data import TrainingData, assigned_steps
from unbraid.model.training.data_parallel import DataParallel
from unbraid.model.training.guidance import Guide
from unbraid.model.training.loop import train
from unbraid.model.training.objective import effective_beta_factor
from unbraid.settings.schema import Compute, Tracking, Training
from unbraid.storage.atomic import atomically
from unbraid.storage.tables import Row, write_manifest, write_table

logger = logging.getLogger(__name__)
NO_TRACKING: Tracking = {"tensorboard": False, "wandb_project": None}


@dataclass(frozen=True)
class Session:
    data: TrainingData
    base: Path
    scratch: Path
    variant: str
    seed: int
    training: Training
    compute: Compute
    tracking: Tracking
    curves_folder: Path

    def run(self, out: Path, history: Path, snapshots: Path, parallel: DataParallel) -> None:
        factor, model = self._resolve_beta(), self._new_model()
        if model.latent.switch_off_if_constant():
            logger.warning("With one code there is nothing to train: the result is the base model.")
            self.training["steps"] = 0
        records = self._train(model, parallel) if self.training["steps"] else []
        if not parallel.is_main:
            return
        handover = assigned_steps(self.training)
        if handover and model.latent.has_collapsed([row["kl"] for row in records], handover):
            logger.warning("The codes collapsed, so the weights of step %d are kept.", handover)
            load_weights(model, self._snapshot(handover))
        if records and LATENTS[self.training["latent"]].has_axes:
            model.latent.refit_router(model, self.data.assigned(), self.compute["tokens_per_pass"])
        save_factorization(model, out, self.base, self.training, self.seed, **self.data.framing)
        snapshots.mkdir()
        for step in self._snapshot_steps():
            shutil.copytree(self._snapshot(step), snapshots / str(step), copy_function=link_or_copy)
        write_manifest(snapshots, "snapshots", self.training, steps=self._snapshot_steps())
        names = {"variant": self.variant, "seed": self.seed}
        rows = [names | row | {"effective_beta": row["beta"] * factor} for row in records]
        write_table(history, "history", rows, self.training)

    def _resolve_beta(self) -> float:
        """Set beta from `effective_beta`, if that is given. Return the factor between the two."""
        training = self.training
        factor = effective_beta_factor(training, self.data.mean_length, self.data.scale)
        if training["effective_beta"] is not None:
            training["beta"] = training["effective_beta"] / factor
        logger.info("effective beta = %.3g", training["beta"] * factor)
        if training["beta"] * factor >= 1:
            logger.warning(
                "At an effective beta of 1 or more, ignoring z is optimal: expect collapse."
            )
        return factor

    def _new_model(self) -> Factorization:
        torch.manual_seed(self.seed)
        frozen, _ = load_base(self.base, Loading.of(self.compute))
        model = Factorization(frozen, self.training, self.data.codes)
        tokens = max(self.compute["tokens_per_pass"], self.data.longest) * len(model.adapters())
        for adapter in model.adapters().values():
            if self.compute["gradient_checkpointing"]:
                enable_checkpointing(unwrap(adapter))
            checkpoint_if_memory_is_short(unwrap(adapter), tokens)
        return model

    def _train(self, model: Factorization, parallel: DataParallel) -> list[Row]:
        def keep_snapshot(step: int) -> None:
            if parallel.is_main and step in self._snapshot_steps():
                with atomically(self._snapshot(step)) as folder:
                    save_weights(model, folder)

        keep_snapshot(0)
        seconds, pass_size = self.compute["checkpoint_seconds"], self.compute["tokens_per_pass"]
        checkpoints = Checkpoints(self.scratch / "checkpoint", seconds, writes=parallel.is_main)
        records = list(checkpoints.stored["records"]) if checkpoints.stored else []
        training, data, guide = self.training, self.data, None
        tracking = self.tracking if parallel.is_main else NO_TRACKING
        run_id, first_step = self.scratch.name, len(records) + 1
        tracker = curves(tracking, self.curves_folder, run_id, training, first_step)
        draws = data.draws(training, self.seed)
        if training["guided_share"] and data.is_marked:
            guide = Guide(data.assigned(), list(data.codes.values()), training["guide_strength"])
        elif training["guided_share"]:
            logger.warning("An axis shows only in the model's features, so targets are not guided.")
        steps = train(model, draws, data.scale, training, pass_size, checkpoints, parallel, guide)
        with checkpoints, tracker as log:
            for record in steps:
                records.append(record)
                log(record)
                keep_snapshot(len(records))
        return records

    def _snapshot(self, step: int) -> Path:
        return self.scratch / "snapshots" / str(step)

    def _snapshot_steps(self) -> list[int]:
        steps, count = self.training["steps"], self.training["snapshots"]
        handover = assigned_steps(self.training)
        evenly = {steps * i // count for i in range(count if steps else 0)}
        return sorted(evenly | {handover} if handover else evenly)


@contextmanager
def curves(
    tracking: Tracking, folder: Path, run_id: str, settings: Mapping[str, Any], first_step: int
) -> Iterator[Callable[[Mapping[str, float]], None]]:
    """Yield a function that logs a step to TensorBoard and to Weights & Biases, if they are on.

    A resumed job has the same `run_id`.
    """
    board = run = None
    with ExitStack() as stack:
        if tracking["tensorboard"]:
            from torch.utils.tensorboard import SummaryWriter

            board = stack.enter_context(SummaryWriter(str(folder), purge_step=first_step))
        if project := tracking["wandb_project"]:
            wandb = import_module("wandb")
            folder.mkdir(parents=True, exist_ok=True)
            where = {"project": project, "name": folder.name, "id": run_id, "dir": folder}
            try:
                run = stack.enter_context(wandb.init(**where, config=settings, resume="allow"))
            except wandb.Error as error:
                raise UserError(
                    f"Weights & Biases did not start ({first_line(error)}). "
                    "Run `wandb login`, or set WANDB_MODE=offline."
                ) from error

        def log(record: Mapping[str, float]) -> None:
            values = {name: value for name, value in record.items() if name != "step"}
            if board:
                for name, value in values.items():
                    board.add_scalar(name, value, record["step"])
            if run:
                run.log(values, step=record["step"])

        yield log
