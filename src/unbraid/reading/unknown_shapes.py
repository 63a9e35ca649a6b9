"""Refusing what a log holds in a shape that is not known, since a guess would be misread."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from unbraid.errors import UserError

REMEDY = (
    'Rewrite it as chat messages, like [{"role": "assistant", "content": "Hi"}], or name a field '
    "that holds the text with --response-column or --prompt-column."
)


class UnknownShape(UserError):
    """The code that meets such a shape does not know its row, so `placed` adds that."""


@contextmanager
def placed(where: str) -> Iterator[None]:
    """Begin the message of any `UnknownShape` in this block with the file and line."""
    try:
        yield
    except UnknownShape as error:
        raise UserError(f"{where}: {error}") from error


def unknown(what: str, value: Any, remedy: str = REMEDY) -> UnknownShape:
    """The error for a `value` that cannot be read. `what` leads up to a description of it."""
    if not isinstance(value, dict):
        return UnknownShape(f"{what} {str(value)[:40]!r}, which is not known. {remedy}")
    keys = [key for key, each in value.items() if each is not None]
    typed = f"the type {value['type']!r} and " if isinstance(value.get("type"), str) else ""
    return UnknownShape(
        f"{what} an object with {typed}the keys {keys}, a shape that is not known. {remedy}"
    )
