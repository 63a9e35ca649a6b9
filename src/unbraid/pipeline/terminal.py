"""Prints one line for each stage of a run. Snakemake's own messages go to its log."""

import logging
import sys
import time
from collections.abc import Mapping

from tqdm import tqdm

# Snakemake's chatter while it plans. Its other messages then may be what the user asked for.
PREAMBLE = (
    "Assuming unrestricted",
    "host:",
    "Building DAG",
    "Using shell",
    "Provided ",
    "Rules claiming",
    "Conda environments: ignored",
    "Elapsed time",
)
PLANNING_EVENTS = ("workflow_started", "resources_info", "run_info")


class StageLines(logging.Filter):
    """Filters Snakemake's terminal output down to a line as each stage starts, and warnings."""

    def __init__(self) -> None:
        super().__init__()
        self._descriptions: Mapping[str, str] | None = None
        self._total, self._started, self._began = 0, 0, time.monotonic()

    def expect(self, descriptions: Mapping[str, str], total: int) -> None:
        """Note that `total` jobs are about to start. `descriptions` has a line for each stage."""
        self._descriptions, self._total = descriptions, total

    def filter(self, record: logging.LogRecord) -> bool:
        event, message = str(getattr(record, "event", "")), str(record.msg)
        if self._descriptions is None:
            return event not in PLANNING_EVENTS and not message.startswith(PREAMBLE)
        description = self._descriptions.get(getattr(record, "rule_name", ""))
        if description and event == "job_info":
            self._announce(description, getattr(record, "wildcards", {}))
        # A stage that fails says why, and that is repeated at the end.
        is_about_a_stage = bool(description) or "unbraid stage" in message
        return record.levelno >= logging.WARNING and not is_about_a_stage

    def _announce(self, description: str, wildcards: Mapping[str, str]) -> None:
        self._started = min(self._total, self._started + 1)  # a retry starts again
        which = f" ({', '.join(f'{key} {value}' for key, value in wildcards.items())})"
        elapsed = tqdm.format_interval(time.monotonic() - self._began)
        line = f"{elapsed} Step {self._started} of {self._total}: {description}"
        print(line + which * bool(wildcards), file=sys.stderr)


def quieten_snakemake() -> StageLines:
    lines = StageLines()
    for handler in logging.getLogger("snakemake.logging").handlers:
        is_a_file = isinstance(handler, logging.FileHandler)
        if isinstance(handler, logging.StreamHandler) and not is_a_file:
            handler.addFilter(lines)
    return lines
