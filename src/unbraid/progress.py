"""Progress with time remaining, for a terminal that parallel jobs share and for logs."""

import logging
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

from tqdm import tqdm

logger = logging.getLogger(__name__)
Item = TypeVar("Item")
# Whole lines at intervals: bars that redraw themselves would overwrite one another.
SECONDS_BETWEEN_LINES = 15
LAYOUT = "{desc} {percentage:3.0f}% ({n}/{total}), {elapsed} gone, {remaining} left"
_outer: list[str] = []


def track(items: Iterable[Item], what: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, and log how many are done and how long the rest will take.

    A nested call names the outer call's current item, and logs nothing if it is quick.
    """
    if total is None:
        assert isinstance(items, Sized)
        total = len(items)
    within = "".join(_outer[-1:])
    start = last_line = time.monotonic()
    for done, item in enumerate(items, 1):
        _outer.append(f"part {done} of {total}: " if total > 1 else "")
        try:
            yield item
        finally:
            _outer.pop()
        now = time.monotonic()
        if now - last_line >= SECONDS_BETWEEN_LINES or (done == total > 1 and not _outer):
            last_line = now
            logger.info(
                tqdm.format_meter(done, total, now - start, prefix=within + what, bar_format=LAYOUT)
            )
