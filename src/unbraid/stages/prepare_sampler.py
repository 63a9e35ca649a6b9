"""Say which sampler runs, and build vLLM's environment if it does. This needs the network."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from unbraid.sampling.vllm_environment import vllm_python

if TYPE_CHECKING:
    from unbraid.config.schema import Vllm

logger = logging.getLogger(__name__)


def run(out: Path, ready: Path, *, vllm: Vllm | None, reason: str) -> None:
    logger.info("Sampling with %s: %s.", "vLLM" if vllm else "transformers", reason)
    if vllm:
        vllm_python(vllm["python"], vllm["requirements"])
    out.touch()
    ready.touch()
