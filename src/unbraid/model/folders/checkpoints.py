"""A training loop's state, saved at intervals and on SIGTERM."""

import logging
import signal
import time
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any, Self

import torch

from unbraid.storage.atomic import atomically

logger = logging.getLogger(__name__)
State = dict[str, Any]


class Checkpoints:
    """Saves and restores a loop's state. In a `with` block, SIGTERM waits for the step's end."""

    def __init__(self, file: Path, seconds: float, writes: bool = True) -> None:
        self._file, self._seconds, self._writes = file, seconds, writes
        self._last, self._terminated = time.monotonic(), False
        self.stored: State | None = None
        if file.exists():
            self.stored = torch.load(file, map_location="cpu", weights_only=True)

    def __enter__(self) -> Self:
        self._handler = signal.signal(signal.SIGTERM, self._on_sigterm)
        return self

    def __exit__(self, *_: object) -> None:
        signal.signal(signal.SIGTERM, self._handler)

    def after_step(self, steps_done: int, state: Callable[[], State]) -> None:
        """Save `state()` if a checkpoint is due, and exit if SIGTERM has come."""
        stop = self._terminated
        if self._writes and (stop or time.monotonic() - self._last >= self._seconds):
            # Save to memory first, because torch's own writer hides the cause when the disk is
            # full.
            contents = BytesIO()
            torch.save(state() | {"steps_done": steps_done}, contents)
            with atomically(self._file) as partial:
                partial.write_bytes(contents.getbuffer())
            self._last = time.monotonic()
            logger.debug("checkpoint after step %d", steps_done)
            if stop:
                logger.warning("Stopped after step %d. Run again to go on from there.", steps_done)
                raise SystemExit(128 + signal.SIGTERM)

    def _on_sigterm(self, *_: object) -> None:
        self._terminated = True
