"""Training curves for TensorBoard and Weights & Biases. Neither is installed or used unasked."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from unbraid.errors import UserError, first_line
from unbraid.settings.schema import Tracking

NO_TRACKING: Tracking = {"tensorboard": False, "wandb_project": None}


@contextmanager
def curves(
    tracking: Tracking, folder: Path, run_id: str, settings: Mapping[str, Any], first_step: int
) -> Iterator[Callable[[Mapping[str, float]], None]]:
    """Yield a function that logs one step's record. A resumed job has the same `run_id`."""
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
