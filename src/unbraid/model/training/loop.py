"""The one loop that trains every variant, and the job around it: snapshots, curves and storage."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from unbraid.errors import UserError, first_line
from unbraid.model.backbone.adapters import unwrap
from unbraid.model.backbone.batches import collate, group_by_length, group_by_prompt
from unbraid.model.backbone.loading import Loading, load_base
from unbraid.model.backbone.memory import checkpoint_if_memory_is_short, enable_checkpointing
from unbraid.model.factorization import Factorization
from unbraid.model.folders.base_folders import link_or_copy
from unbraid.model.folders.checkpoints import Checkpoints, State
from unbraid.model.folders.factorizations import load_weights, save_factorization, save_weights
from unbraid.model.latents.registry import LATENTS
from unbraid.model.training.data import Draw, TrainingData, assigned_steps
from unbraid.model.training.data_parallel import ONE_PROCESS, DataParallel
from unbraid.model.training.guidance import Guide
from unbraid.model.training.objective import (
    Step,
    beta_at,
    effective_beta_factor,
    objective,
    reconstruction,
)
from unbraid.model.training.optimizers import Descent, Muon
from unbraid.progress import track
from unbraid.settings.schema import Compute, Tracking, Training
from unbraid.storage.atomic import atomically
from unbraid.storage.tables import Row, write_manifest, write_table

logger = logging.getLogger(__name__)
RECORDED = ("reconstruction", "base_reconstruction", "kl")
NO_TRACKING: Tracking = {"tensorboard": False, "wandb_project": None}


def train(
    model: Factorization,
    draws: Iterable[Draw],
    scale: float,
    settings: Training,
    tokens_per_pass: int,
    checkpoints: Checkpoints | None = None,
    parallel: DataParallel = ONE_PROCESS,
    guide: Guide | None = None,
) -> Iterator[dict[str, float]]:
    """Minimise J, yielding each step's record once the step is taken."""
    weights = model.learned()
    descent = Descent(_optimizers(model, settings), settings["steps"])
    records = []
    if checkpoints and checkpoints.stored:
        model.load_state_dict(checkpoints.stored["weights"], strict=False)
        descent.load_state(checkpoints.stored["descent"])
        records += checkpoints.stored["records"]

    def state() -> State:
        return {"weights": weights, "descent": descent.state(), "records": records}

    remaining = islice(enumerate(draws), len(records), None)
    for number, draw in track(remaining, "training", settings["steps"] - len(records)):
        step = Step(
            settings, scale, beta_at(number, settings), number < assigned_steps(settings), guide
        )
        means = add_gradients(model, draw, step, tokens_per_pass, parallel)
        gradients = [each.grad for each in weights.values() if each.grad is not None]
        if not (means.sum() + torch.nn.utils.get_total_norm(gradients)).isfinite():
            raise UserError(
                f"The loss stopped being a number at step {number + 1}. "
                "Lower this variant's learning rates."
            )
        descent.step()
        record = dict(zip(RECORDED, means.tolist(), strict=True), step=number + 1, beta=step.beta)
        logger.debug("step %(step)d: R %(reconstruction).4f, KL %(kl).4f, beta %(beta).4g", record)
        records.append(record)
        yield record
        if checkpoints:
            checkpoints.after_step(number + 1, state)


def add_gradients(
    model: Factorization,
    draw: Draw,
    step: Step,
    tokens_per_pass: int,
    parallel: DataParallel = ONE_PROCESS,
) -> Tensor:
    """Accumulate the gradients of J's mean over the draw. Return the means of RECORDED."""
    size, means = len(draw.examples), torch.zeros(len(RECORDED), device=model.device)
    own = parallel.share_of(range(size))
    examples = [draw.examples[row] for row in own]
    if step.settings["samples_together"] > 1:
        passes = group_by_prompt(examples, tokens_per_pass)
    else:
        passes = group_by_length(list(map(len, examples)), tokens_per_pass)
    for indices in passes:
        rows = [own[index] for index in indices]
        batch = collate([draw.examples[row] for row in rows], model.device)
        terms = model.latent.terms(model, batch, draw.noise[rows].to(model.device), step)
        j = objective(terms.reconstruction, terms.kl, step.beta, step.settings["free_nats"])
        ((j + terms.side_loss).sum() / size).backward()
        of_base = reconstruction(batch.surprisal, batch, step.scale, step.settings)
        means += torch.stack([terms.reconstruction, of_base, terms.kl]).detach().sum(1) / size
    return parallel.all_reduce(list(model.learned().values()), means)


def _optimizers(model: Factorization, settings: Training) -> list[Optimizer]:
    adapters = [weight for name, weight in model.learned().items() if "lora_" in name]
    heads = [{"params": [weight], "lr": rate} for weight, rate in model.heads().values()]
    adapter_optimizer = Muon if settings["optimizer"] == "muon" else torch.optim.AdamW
    return [
        adapter_optimizer(adapters, lr=settings["learning_rate"], weight_decay=0.0),
        torch.optim.AdamW(heads, weight_decay=0.0),
    ]


@dataclass(frozen=True)
class Session:
    """One training job, on one rank."""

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
