"""Reads YAML without guessing types, so `2026_01` and `no` stay as they are written.

The schema then turns text into numbers and flags where it wants those.
"""

import io
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, events
from ruamel.yaml.constructor import SafeConstructor

from unbraid.errors import UserError

DEEPEST, MOST_VALUES, MOST_CHARACTERS = 16, 20_000, 200_000


class _AsWritten(SafeConstructor):
    def literal(self, node: Any) -> Any:
        text = node.value
        if re.fullmatch(r"-?[1-9]\d{0,17}|0", text):
            return int(text)
        if re.fullmatch(r"-?\d+\.\d+", text) and repr(float(text)) == text:
            return float(text)
        return {"true": True, "false": False}.get(text, text)


for _name in ("int", "float", "bool", "timestamp", "binary", "value"):
    _AsWritten.add_constructor(f"tag:yaml.org,2002:{_name}", _AsWritten.literal)


def _yaml(constructor: type[SafeConstructor] = SafeConstructor) -> YAML:
    """Return a parser for YAML 1.1, which is the version that Snakemake reads."""
    yaml = YAML(typ="safe", pure=True)
    yaml.version, yaml.Constructor = (1, 1), constructor
    yaml.width = 200
    yaml.representer.sort_base_mapping_type_on_output = False
    return yaml


def as_yaml(value: Any) -> str:
    _yaml().dump(value, text := io.StringIO())
    return text.getvalue().removeprefix("%YAML 1.1\n---").lstrip()


def as_snakemake_reads(text: str) -> Any:
    """Return the value that Snakemake makes of this text in a file, where `no` is False."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _yaml().load(text)
    except (YAMLError, ValueError, RecursionError):
        return text


def parse(text: str, where: str) -> Any:
    """Parse YAML text. `where` names its source in an error."""
    if len(text) > MOST_CHARACTERS:
        raise UserError(f"{where} has over {MOST_CHARACTERS:,} characters. Give only settings.")
    try:
        depth = 0
        for event in _yaml().parse(text):
            depth += isinstance(event, events.CollectionStartEvent)
            depth -= isinstance(event, events.CollectionEndEvent)
            if depth > DEEPEST:
                raise _too_much(where)
        return _plain(_yaml(_AsWritten).load(text), where, [MOST_VALUES], 0)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise UserError(f"{where} is not YAML ({cause}). Put text in double quotes.") from error


def _plain(value: Any, where: str, room: list[int], depth: int) -> Any:
    """Copy a value without YAML's aliases, with which a short text can expand without end."""
    room[0] -= 1
    if room[0] < 0 or depth > DEEPEST:
        raise _too_much(where)
    if isinstance(value, dict):
        keys = (
            key if type(key) is int else str(key).lower() if isinstance(key, bool) else str(key)
            for key in value
        )
        return {
            key: _plain(each, where, room, depth + 1)
            for key, each in zip(keys, value.values(), strict=True)
        }
    if isinstance(value, list | tuple | set):
        return [_plain(each, where, room, depth + 1) for each in value]
    if isinstance(value, str):
        value.encode()
    return value


def _too_much(where: str) -> UserError:
    return UserError(
        f"{where} is nested over {DEEPEST} deep, or has over {MOST_VALUES:,} values. Flatten it."
    )


def text_of(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            return stream.read(MOST_CHARACTERS + 1)
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"{file} cannot be read as YAML in UTF-8 ({error}). Mend it.") from error


def read_settings_file(file: Path) -> dict[Any, Any]:
    settings = parse(text_of(file), str(file))
    if not isinstance(settings, dict):
        raise UserError(f"{file} must hold settings, such as `seed: 1`.")
    return settings


def parse_assignment(text: str, flag: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not (equals and all(key.split("."))) or key.count(".") > DEEPEST or not key.isprintable():
        raise UserError(f"{flag} takes KEY=VALUE, such as train.steps=200; got {text!r}.")
    return key, parse(value, f"{flag} {key}: {value[:200]!r}")


def as_written(loaded: Any, written: Any) -> Any:
    """Snakemake's reading of some settings, with the text put back that it took for a number."""
    if isinstance(loaded, Mapping) and isinstance(written, Mapping):
        return {
            k: as_written(each, written[k]) if k in written else each for k, each in loaded.items()
        }
    if isinstance(written, str) and not isinstance(loaded, str | Mapping | list):
        same = (
            written == str(loaded)
            or as_snakemake_reads(written) == loaded
            or _is_number(written, loaded)
        )
        return written if same else loaded
    return loaded


def _is_number(text: str, number: Any) -> bool:
    try:
        return bool(float(text) == number)
    except ValueError:
        return False
