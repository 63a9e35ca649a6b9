"""Evidence and readers as JSON: an object's fields, and its type's name in a registry."""

from collections.abc import Mapping
from dataclasses import fields
from pkgutil import resolve_name
from typing import Any

from unbraid.errors import UserError

# The metadata of a dataclass field that is left out of the JSON.
NOT_STORED = {"stored": False}


def type_name(registry: Mapping[str, str], item: Any) -> str:
    return next(name for name, path in registry.items() if resolve_name(path) is type(item))


def as_stored(registry: Mapping[str, str], item: Any) -> dict[str, Any]:
    names = [each.name for each in fields(item) if each.metadata != NOT_STORED]
    return {"type": type_name(registry, item)} | {name: getattr(item, name) for name in names}


def from_stored(registry: Mapping[str, str], stored: Mapping[str, Any]) -> Any:
    arguments = dict(stored)
    if (kind := arguments.pop("type")) not in registry:
        raise UserError(f"These axes use the type {kind!r}, which is unknown. Upgrade unbraid.")
    return resolve_name(registry[kind])(**arguments)
