"""A callback for TRL's `GRPOTrainer`, which logs what the run is teaching."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from unbraid.axes.features import Array
from unbraid.errors import UserError
from unbraid.library.discovery import Discovery, Folder, load_axes
from unbraid.library.watching import Group, Watch
from unbraid.storage.tables import Row

logger = logging.getLogger(__name__)
# TRL gives a callback no rollouts, and a reward function only its own process's part of a group.
# These attributes hold whole batches, the metrics that await logging, and the number of passes.
NEEDED = ("_logs", "_metrics", "_step", "reward_func_names", "multi_objective_aggregation")


class StrategyCallback(TrainerCallback):
    """Logs each strategy's share, and its advantage in each reward, to the trainer's own logger.

    Add it with `trainer.add_callback(unbraid.StrategyCallback(trainer))`. It changes no reward.
    It saves the rollouts to `unbraid/rollouts` in the trainer's `output_dir`. Every ten steps it
    looks for a new group of unusual responses, and logs any as a warning.

    A reward counts times its weight, and one of weight 0 is left out. Rewards that share a name,
    as lambdas do, get their places added to it, in the trainer's own logs too.

    Args:
        trainer: A `GRPOTrainer`.
        axes: A `Discovery`, or its folder. Without one, axes are fitted on the first steps, and
            kept in `unbraid/found`.
        fit_after: The number of those steps. It doubles until the search finds something.

    Example:
        >>> trainer.add_callback(unbraid.StrategyCallback(trainer))
        >>> trainer.train()  # logs unbraid/share/… and unbraid/advantage/…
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
        self._trainer, self._groups, self._is_on = trainer, list[Group](), False
        # The trainer keeps rewards by name, and so would lose all but the last of each name.
        trainer.reward_func_names = _distinct(trainer.reward_func_names)

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        self._is_on = state.is_world_process_zero  # the main process has all the rollouts
        self._groups = []
        if self._is_on:
            with self._never_raising():
                self._watch.begin(state.global_step)

    def on_substep_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        if self._is_on:
            with self._never_raising():
                self._collect()

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        if self._is_on:
            with self._never_raising():
                self._collect()
                groups, self._groups = self._groups, []
                metrics = self._watch.observe(state.global_step, groups) if groups else {}
                for name, value in metrics.items():
                    self._trainer._metrics["train"][f"unbraid/{name}"].append(value)

    def _collect(self) -> None:
        """Take the rollouts of the pass that has just ended, if that pass generated a new batch.

        One batch may serve several passes. A run that resumes between them generates for the same
        prompts again, and those rollouts were saved before it stopped.
        """
        trainer, logs = self._trainer, self._trainer._logs
        if (trainer._step - 1) % (trainer.args.steps_per_generation * trainer.num_iterations):
            return
        raw = [list(logs["rewards"][name]) for name in trainer.reward_func_names]
        columns = logs["prompt"], logs["completion"], logs["advantages"], zip(*raw, strict=True)
        batch, size = list(zip(*columns, strict=True)), trainer.num_generations
        for start in range(0, len(batch), size):
            prompts, responses, advantages, rewards = zip(*batch[start : start + size], strict=True)
            own = zip(prompts, responses, advantages, self._rewards(np.array(rewards)), strict=True)
            self._groups.append(
                [{"prompt": p, "response": r, **paid, "advantage": a} for p, r, a, paid in own]
            )

    def _rewards(self, raw: Array) -> Iterator[Row]:
        """Yield each response's weighted and raw rewards, from one group's [responses, rewards]."""
        names, weights = self._trainer.reward_func_names, self._trainer.reward_weights.tolist()
        paid, has = raw * weights + 0.0, ~np.isnan(raw)  # adding turns -0.0 into 0.0
        if self._trainer.multi_objective_aggregation == "sum_then_normalize":
            # That sum counts a missing reward as 0, so having one pays where others lack it.
            paid[~has & has.any(0) & has.any(1, keepdims=True)] = 0
        for own, as_given in zip(paid, raw, strict=True):
            rewards = _by_name(names, own)
            yield {
                "rewards": {e: rewards[e] for e, w in zip(names, weights, strict=True) if w},
                "unweighted_rewards": _by_name(names, as_given),
            }

    @contextmanager
    def _never_raising(self) -> Iterator[None]:
        """Log any error and go on, since days of training must not end because logging failed."""
        try:
            yield
        except (UserError, OSError) as error:
            logger.warning("unbraid leaves out this step: %s", error)
        except Exception:
            self._is_on = False
            logger.exception("unbraid's callback failed, and is now off. Training goes on.")


def _by_name(names: Sequence[str], rewards: Array) -> Row:
    return {n: None if np.isnan(e) else float(e) for n, e in zip(names, rewards, strict=True)}


def _distinct(names: Sequence[str]) -> list[str]:
    """Append their positions, from 1, to rewards that share a name: `lambda_1` and `lambda_3`."""
    result = list(names)
    for place, name in enumerate(names):
        if names.count(name) > 1:
            while (name := f"{name.strip('<>')}_{place + 1}") in result:
                pass
            result[place] = name
    return result
