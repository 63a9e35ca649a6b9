"""Stores a source of evidence or a reader as JSON: its fields, and its type's registered name."""

from collections.abc import Mapping
from dataclasses import fields
from pkgutil import resolve_name
from typing import Any

from unbraid.errors import UserError

# The metadata that leaves a dataclass's field out of the JSON.
NOT_STORED = {"stored": False}


def type_name(registry: Mapping[str, str], item: Any) -> str | None:
    """Return the name under which the item's class is registered, or None if it is not."""
    path = f"{type(item).__module__}:{type(item).__name__}"
    return next((name for name, registered in registry.items() if registered == path), None)


def as_stored(registry: Mapping[str, str], item: Any) -> dict[str, Any]:
    names = [each.name for each in fields(item) if each.metadata != NOT_STORED]
    kind = type_name(registry, item)
    assert kind, f"{type(item)} is not registered."
    return {"type": kind} | {name: getattr(item, name) for name in names}


def from_stored(registry: Mapping[str, str], stored: Mapping[str, Any]) -> Any:
    arguments = dict(stored)
    if (kind := arguments.pop("type")) not in registry:
        raise UserError(f"These axes use the type {kind!r}, which is unknown. Upgrade unbraid.")
    return resolve_name(registry[kind])(**arguments)
