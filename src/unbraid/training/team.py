"""Several processes on one host that train one model, each on its share of every batch."""

import multiprocessing
import os
import socket
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import reduce
from torch import Tensor

from unbraid.errors import UserError, first_line

Item = TypeVar("Item")


@dataclass(frozen=True)
class Member:
    rank: int = 0
    team_size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader writes anything."""
        return self.rank == 0

    def share_of(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.team_size]

    def add_up(self, weights: Sequence[Tensor], totals: Tensor) -> Tensor:
        """Sum the gradients of `weights` over the team, in place, and `totals` too."""
        if self.team_size == 1:
            return totals
        gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
        flat = torch.cat([each.flatten() for each in (*gradients, totals)])
        *summed, totals = reduce(flat, "sum").split([e.numel() for e in (*weights, totals)])
        for weight, gradient in zip(weights, summed, strict=True):
            weight.grad = gradient.view_as(weight)
        return totals


ALONE = Member()


def as_a_team(work: Callable[[Member], None], size: int, on_cpu: bool) -> None:
    """This process leads. `work` must be picklable."""
    if size == 1:
        return work(ALONE)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    threads = max(1, torch.get_num_threads() // size)
    others = [
        multiprocessing.get_context("spawn").Process(
            target=_follow, args=(work, Member(rank, size), port, threads, on_cpu), daemon=True
        )
        for rank in range(1, size)
    ]
    for process in others:
        process.start()
    try:
        _join(work, Member(0, size), port, threads, on_cpu)
    except RuntimeError as error:
        for process in others:
            process.join(5)
        if any(process.exitcode for process in others):
            raise UserError(
                "Another of this job's processes died. If no cause is given above, it was "
                "probably killed for its memory. Lower compute.tokens_per_pass, and run again."
            ) from error
        raise
    finally:
        for process in others:
            process.kill()


def _follow(
    work: Callable[[Member], None], member: Member, port: int, threads: int, on_cpu: bool
) -> None:
    try:
        _join(work, member, port, threads, on_cpu)
    except (RuntimeError, MemoryError, UserError) as error:
        sys.exit(f"Process {member.rank} stopped: {first_line(error)}.")


def _join(
    work: Callable[[Member], None], member: Member, port: int, threads: int, on_cpu: bool
) -> None:
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), OMP_NUM_THREADS=str(threads))
    for prefix in ("", "LOCAL_"):
        os.environ[f"{prefix}RANK"] = str(member.rank)
        os.environ[f"{prefix}WORLD_SIZE"] = str(member.team_size)
    if sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.set_num_threads(threads)
    state = PartialState(cpu=on_cpu)
    work(member)
    state.destroy_process_group()
