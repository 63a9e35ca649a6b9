"""The one loop that trains every variant."""

import logging
from collections.abc import Iterable, Iterator
from itertools import islice

import torch
from torch import Tensor
from torch.optim import Optimizer

from unbraid.errors import UserError
from unbraid.model.backbone.batches import collate, group_by_length, group_by_prompt
from unbraid.model.factorization import Factorization
from unbraid.model.folders.checkpoints import Checkpoints, State
from unbraid.model.training.data import Draw, assigned_steps
from unbraid.model.training.data_parallel import ONE_PROCESS, DataParallel
from unbraid.model.training.guidance import Guide
from unbraid.model.training.objective import Step, beta_at, objective, reconstruction
from unbraid.model.training.optimizers import Descent, Muon
from unbraid.progress import track
from unbraid.settings.schema import Training

logger = logging.getLogger(__name__)
RECORDED = ("reconstruction", "base_reconstruction", "kl")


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
