"""What the benchmarks share."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

from unbraid.pipeline.job import peak_megabytes
from unbraid.settings.validation import resolve

ROOT = Path(__file__).resolve().parents[1]
SMALL_MODEL = ROOT / "results/published/full/base"
CONFIG = resolve({})


def in_a_new_process(work: Callable[..., Any], *arguments: Any) -> tuple[Any, int]:
    """The result, and that process's peak memory in MB, libraries and weights included."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_measured, torch.get_num_threads(), work, *arguments).result()


def _measured(threads: int, work: Callable[..., Any], *arguments: Any) -> tuple[Any, int]:
    torch.set_num_threads(threads)
    return work(*arguments), peak_megabytes()
