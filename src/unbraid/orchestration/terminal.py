"""What a run prints: a line for each stage. Snakemake's own account goes to its log."""

import logging
import sys
import time
from collections.abc import Mapping

from tqdm import tqdm


class StageLines(logging.Filter):
    """For Snakemake's terminal handler. Each job prints its own progress and time left."""

    def __init__(self) -> None:
        super().__init__()
        self._descriptions: Mapping[str, str] = {}
        self._total, self._started, self._began = 0, 0, time.monotonic()

    def expect(self, descriptions: Mapping[str, str], total: int) -> None:
        """`descriptions` has a line for each rule that is worth one."""
        self._descriptions, self._total = descriptions, total

    def filter(self, record: logging.LogRecord) -> bool:
        event = str(getattr(record, "event", ""))
        if event == "job_info" and (line := self._descriptions.get(vars(record)["rule_name"])):
            self._started = min(self._total, self._started + 1)  # a retry starts again
            which = " ".join(map(str, vars(record).get("wildcards", {}).values()))
            gone = tqdm.format_interval(time.monotonic() - self._began)
            print(
                f"{gone} Step {self._started} of {self._total}: {line}",
                f"({which})" * bool(which),
                file=sys.stderr,
            )
        if event == "job_error" and self._descriptions.get(vars(record).get("rule_name", "")):
            return False  # the job has said why, and that is repeated at the end
        message = str(record.msg)
        is_about_a_job = "CalledProcessError" in message or "unbraid stage" in message
        return message.startswith("Nothing to be done") or (
            record.levelno >= logging.WARNING and not is_about_a_job
        )


def quieten_snakemake() -> StageLines:
    lines = StageLines()
    for handler in logging.getLogger("snakemake.logging").handlers:
        if isinstance(handler, logging.StreamHandler) and not isinstance(
            handler, logging.FileHandler
        ):
            handler.addFilter(lines)
    return lines
