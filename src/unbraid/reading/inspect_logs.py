"""The samples of an Inspect log, read with Inspect itself."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from unbraid.errors import UserError, first_line
from unbraid.reading.messages import BEGINS_THE_RESPONSE

KEPT = {"id", "epoch", "input", "choices", "target", "messages", "scores", "metadata"}
CUTTING_LIMITS = ("message", "token", "turn", "time", "working", "context", "cost")


def inspect_samples(path: Path) -> Iterator[dict[str, Any]]:
    """A row for each sample and epoch. The log of an interrupted evaluation gives those it has."""
    try:
        from inspect_ai.log import read_eval_log, read_eval_log_samples
    except ImportError as error:
        raise UserError(
            f"{path} is an Inspect log. To read it, run: pip install inspect-ai"
        ) from error
    try:
        about = read_eval_log(str(path), header_only=True).eval
        for sample in read_eval_log_samples(str(path), False, resolve_attachments=True):
            row = sample.model_dump(mode="json", include=KEPT, exclude_none=True)
            for message in row["messages"]:
                message[BEGINS_THE_RESPONSE] = message.get("source") == "generate"
            was_limited = sample.limit is not None and sample.limit.type in CUTTING_LIMITS
            reason = sample.output.stop_reason if sample.output.choices else None
            ending = {"stop_reason": reason, "is_truncated": was_limited}
            yield row | ending | {"task": about.task, "model": about.model}
    except Exception as error:  # from zip, JSON and pydantic, with no common base
        raise UserError(
            f"Inspect cannot read {path} ({first_line(error)}). Copy the log again."
        ) from error
