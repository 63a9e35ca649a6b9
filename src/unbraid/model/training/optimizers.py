"""Optimizers, with the one schedule and the clipping that every loop uses."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler


class Muon(Optimizer):
    """Nesterov momentum, orthogonalised, and scaled to the size of an AdamW update.

    The method is Jordan et al.'s. `torch.optim.Muon` always works in bfloat16, which on a CPU
    without those instructions costs ten times the rest of the step; this one stays in float32.
    """

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for matrix in group["params"]:
                if matrix.grad is not None:
                    by_shape[matrix.shape].append(matrix)
            for shape, matrices in by_shape.items():
                directions = [self._direction(matrix, group["momentum"]) for matrix in matrices]
                updates = _orthogonalise(torch.stack(directions))
                for matrix, update in zip(matrices, updates, strict=True):
                    matrix.mul_(1 - group["lr"] * group["weight_decay"])
                    matrix.sub_(update, alpha=group["lr"] * 0.2 * max(shape) ** 0.5)

    def _direction(self, matrix: Tensor, momentum: float) -> Tensor:
        assert matrix.grad is not None
        average = self.state[matrix].setdefault("average", torch.zeros_like(matrix))
        average.lerp_(matrix.grad, 1 - momentum)
        return matrix.grad.lerp(average, momentum)


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Take five Newton-Schulz steps, which push every singular value near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    x: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return x


class Descent:
    """Steps several optimizers together: clip to norm 1, warm up, hold, then decay to zero."""

    def __init__(self, optimizers: Sequence[Optimizer], steps: int) -> None:
        def rate(step: int) -> float:
            return min((step + 1) / (0.03 * steps), 1.0, (steps - step) / (0.6 * steps))

        self._optimizers = optimizers
        self._schedules = [LambdaLR(optimizer, rate) for optimizer in optimizers]
        self._stateful: list[Optimizer | LRScheduler] = [*optimizers, *self._schedules]
        groups = [group for optimizer in optimizers for group in optimizer.param_groups]
        self._parameters = [parameter for group in groups for parameter in group["params"]]

    def state(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._stateful]

    def load_state(self, state: list[dict[str, Any]]) -> None:
        for part, stored in zip(self._stateful, state, strict=True):
            part.load_state_dict(stored)

    def step(self) -> None:
        torch.nn.utils.clip_grad_norm_(self._parameters, 1.0, foreach=True)
        for optimizer, schedule in zip(self._optimizers, self._schedules, strict=True):
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
