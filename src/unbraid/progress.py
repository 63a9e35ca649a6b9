"""Progress with time remaining, for a terminal that parallel jobs share and for logs."""

import logging
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from tqdm import tqdm

logger = logging.getLogger(__name__)
Item = TypeVar("Item")
# Whole lines at intervals: bars that redraw themselves would overwrite one another.
SECONDS_BETWEEN_LINES = 15


def track(items: Sequence[Item], what: str) -> Iterator[Item]:
    """Yield the items, logging how many are done and how long the rest will take."""
    start = last_line = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - last_line >= SECONDS_BETWEEN_LINES or done == len(items):
            last_line = now
            layout = "{desc} {percentage:3.0f}% ({n}/{total}), {elapsed} gone, {remaining} left"
            logger.info(
                tqdm.format_meter(done, len(items), now - start, prefix=what, bar_format=layout)
            )
