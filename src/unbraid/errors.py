"""The error that users see without a traceback."""

import logging
import re

LONGEST_LINE, MOST_LINES = 700, 20


class UserError(Exception):
    """Bad input. The message names the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(for_a_terminal(message))


class DamagedFile(UserError):
    """A stored file is missing or cannot be parsed, so it may be made again."""


class TerminalFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return for_a_terminal(super().formatMessage(record))


def for_a_terminal(message: str) -> str:
    """Escape control characters and shorten the message, but keep the remedy at its end."""
    lines = message.split("\n")
    if len(lines) > MOST_LINES:
        lines = [*lines[: MOST_LINES - 2], "  …", lines[-1]]
    half = LONGEST_LINE // 2
    cut = (e if len(e) <= LONGEST_LINE else f"{e[: half - 1]}…{e[-half:]}" for e in lines)
    return "\n".join(re.sub(r"[^ -~]", _escaped, line) for line in cut)


def _escaped(match: re.Match[str]) -> str:
    return match[0] if match[0].isprintable() else ascii(match[0])[1:-1]


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")
