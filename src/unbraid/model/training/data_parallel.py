"""Several processes on one host that train one model, each on its share of every batch."""

import logging
import multiprocessing
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from logging.handlers import QueueHandler, QueueListener
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from unbraid.errors import UserError

Item = TypeVar("Item")


@dataclass(frozen=True)
class DataParallel:
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this is the one process that writes files."""
        return self.rank == 0

    def share_of(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.world_size]

    def all_reduce(self, weights: Sequence[Tensor], totals: Tensor) -> Tensor:
        """Sum the gradients of `weights` over the ranks, in place, and `totals` too."""
        if self.world_size == 1:
            return totals
        gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
        flat = torch.cat([tensor.flatten() for tensor in (*gradients, totals)])
        distributed.all_reduce(flat)
        *summed, totals = flat.split([tensor.numel() for tensor in (*weights, totals)])
        for weight, gradient in zip(weights, summed, strict=True):
            weight.grad = gradient.view_as(weight)
        return totals


ONE_PROCESS = DataParallel()


def run_on_every_rank(work: Callable[[DataParallel], None], world_size: int, on_cpu: bool) -> None:
    """Call a picklable `work` in each process, and pass their logs and errors on to this one."""
    if world_size == 1:
        return work(ONE_PROCESS)
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.launcher.api import LaunchConfig, elastic_launch

    if sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    # torch's launcher would otherwise print each rank's traceback.
    logging.getLogger("torch.distributed.elastic").setLevel(logging.CRITICAL)
    this_host = {"rdzv_backend": "c10d", "rdzv_endpoint": "127.0.0.1:0", "local_addr": "127.0.0.1"}
    config = LaunchConfig(1, 1, world_size, max_restarts=0, **this_host)  # type: ignore[arg-type]
    records = multiprocessing.get_context("spawn").Queue()
    listener = QueueListener(records, *logging.root.handlers, respect_handler_level=True)
    listener.start()
    try:
        threads = max(1, torch.get_num_threads() // world_size)
        elastic_launch(config, _as_one_rank)(work, records, threads, on_cpu)
    except SignalException as stop:
        raise SystemExit(128 + stop.sigval) from None
    except ChildFailedError as error:
        raise _cause(error.get_first_failure()[1].message) from None
    finally:
        listener.stop()


def _as_one_rank(
    work: Callable[[DataParallel], None], records: Any, threads: int, on_cpu: bool
) -> None:
    torch.set_num_threads(threads)
    if not on_cpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("gloo" if on_cpu else "nccl")
    parallel = DataParallel(distributed.get_rank(), distributed.get_world_size())
    logging.root.addHandler(QueueHandler(records))
    logging.getLogger("unbraid").setLevel(logging.DEBUG if parallel.is_main else logging.ERROR)
    work(parallel)
    distributed.destroy_process_group()


def _cause(report: Any) -> Exception:
    """Rebuild a rank's error. A rank that raised left a record, and a killed one only a string."""
    if isinstance(report, str):
        return UserError(
            "One of this job's processes was killed, probably for its memory. "
            "Lower compute.tokens_per_pass, and run again."
        )
    name, _, message = report["message"].partition(": ")
    if name == UserError.__name__:
        return UserError(message)
    return RuntimeError(report["extraInfo"]["py_callstack"])
