"""A callback for TRL's `GRPOTrainer`, which logs what the run is teaching."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments
from trl.trainer.utils import strip_images_from_messages

from unbraid.errors import UserError
from unbraid.library.discovery import Discovery, Folder, load_axes
from unbraid.library.watching import Watch
from unbraid.storage.tables import Row

logger = logging.getLogger(__name__)
# TRL gives a callback no rollouts, and a reward function only its own process's part of a group.
# These attributes hold whole batches, the metrics that await logging, and the batch in training.
NEEDED = ("_logs", "_metrics", "_buffered_inputs")


class StrategyCallback(TrainerCallback):
    """Logs each strategy's share, and its advantage in each reward, to the trainer's own logger.

    Add it with `trainer.add_callback(unbraid.StrategyCallback(trainer))`. It changes no reward.
    It saves the rollouts to `unbraid/rollouts` in the trainer's `output_dir`.

    Args:
        trainer: A `GRPOTrainer`.
        axes: A `Discovery`, or its folder. Without one, axes are fitted on the first steps, and
            kept in `unbraid/found`.
        fit_after: The number of those steps. It doubles until the search finds something.
    """

    def __init__(
        self, trainer: Any, axes: Discovery | Folder | None = None, *, fit_after: int = 20
    ) -> None:
        if not all(hasattr(trainer, name) for name in NEEDED):
            raise UserError(
                f"The callback cannot read the rollouts of this {type(trainer).__name__}. Give it "
                "a GRPOTrainer of TRL 1.20, or save rollouts and run `unbraid discover --by step`."
            )
        found = axes if axes is None or isinstance(axes, Discovery) else load_axes(axes)
        folder = Path(trainer.args.output_dir, "unbraid").absolute()
        self._watch = Watch(folder, found._named_axes() if found else None, fit_after)
        self._trainer, self._rows, self._batch = trainer, list[Row](), None
        self._is_on = False

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        self._is_on = state.is_world_process_zero  # which has every process's rollouts
        if self._is_on:
            with self._sparing_the_run():
                self._watch.begin(state.global_step)

    def on_substep_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        if self._is_on:
            with self._sparing_the_run():
                self._collect()

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        if self._is_on:
            with self._sparing_the_run():
                self._collect()
                rows, self._rows = self._rows, []
                metrics = self._watch.observe(state.global_step, rows) if rows else {}
                for name, value in metrics.items():
                    self._trainer._metrics["train"][f"unbraid/{name}"].append(value)

    def _collect(self) -> None:
        """Takes the latest rollouts, if they are new. One batch may serve several steps."""
        if self._trainer._buffered_inputs is self._batch:
            return
        self._batch, logs = self._trainer._buffered_inputs, self._trainer._logs
        rewards = logs["rewards"]
        for *texts, scores in zip(
            logs["prompt"], logs["completion"], zip(*rewards.values(), strict=True), strict=True
        ):
            prompt, response = map(strip_images_from_messages, texts)
            known = (None if math.isnan(each) else each for each in scores)
            own = dict(zip(rewards, known, strict=True))
            self._rows.append({"prompt": prompt, "response": response, "rewards": own})

    @contextmanager
    def _sparing_the_run(self) -> Iterator[None]:
        """Days of training must not end because watching them failed."""
        try:
            yield
        except (UserError, OSError) as error:
            logger.warning("unbraid leaves out this step: %s", error)
        except Exception:
            self._is_on = False
            logger.exception("unbraid's callback failed, and is now off. Training goes on.")
