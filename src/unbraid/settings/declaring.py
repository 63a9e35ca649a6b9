"""How a setting is declared: `name: Annotated[TYPE, Setting(default, help, limits)]`.

Only checking a config needs pydantic, so a GPU host without it can still read the defaults.
"""

import copy
import os
from collections.abc import Callable
from typing import Any, get_type_hints

from typing_extensions import TypedDict, is_typeddict

LARGEST = 2**32


class Section(TypedDict):
    """A group of settings. At run time it is a plain dict."""


Section.__pydantic_config__ = {  # type: ignore[attr-defined]
    "extra": "forbid",
    "allow_inf_nan": False,
    "coerce_numbers_to_str": True,
}


class Limits:
    """pydantic's limits on a value, such as `ge=1`. `read` converts the value before the check."""

    def __init__(self, read: Callable[[Any], Any] | None = None, **limits: Any) -> None:
        self._read, self._limits = read, limits

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core.core_schema import no_info_before_validator_function

        schema = handler(source)
        (schema["schema"] if schema["type"] == "nullable" else schema).update(self._limits)
        return no_info_before_validator_function(self._read, schema) if self._read else schema


class Setting(Limits):
    """The default, the help and the limits of one setting."""

    def __init__(
        self, default: Any, help: str = "", read: Callable[[Any], Any] | None = None, **limits: Any
    ) -> None:
        super().__init__(read, **limits)
        self.default, self.help = default, help


def count(default: int, help: str = "", least: int = 1, most: int = LARGEST) -> Setting:
    return Setting(default, help, as_number, ge=least, le=most)


def number(default: float | None, help: str = "", **limits: float) -> Setting:
    return Setting(default, help, as_number, **limits)


def share(default: float, help: str = "") -> Setting:
    return number(default, help, ge=0, le=1)


def text(help: str) -> Setting:
    """Declare an optional text, which is null by default."""
    return Setting(None, help, lambda value: None if value in ("null", "") else value)


def path(help: str, default: str | None = None) -> Setting:
    """Declare an optional path or model name, in which a leading ~ is expanded."""
    return Setting(default, help, _as_path)


def names(help: str) -> Setting:
    """Declare a list that is empty by default. One name may stand for a list of one."""
    return Setting([], help, _as_list)


def as_number(value: Any) -> Any:
    """Refuse a flag, which pydantic would take for 0 or 1, and read `--config`'s "null" as None."""
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return None if value == "null" else value


def _as_path(value: Any) -> Any:
    if value in ("null", "~", ""):
        return None
    if isinstance(value, str) and "\0" in value:
        raise ValueError("should have no null character")
    return os.path.expanduser(value) if isinstance(value, str) else value  # noqa: PTH111


def _as_list(value: Any) -> Any:
    if value in (None, "null", ""):
        return []
    return value if isinstance(value, list) else [value]


def defaults_of(section: Any) -> Any:
    """Return the default of every setting in a section, nested as the config is."""
    return {
        name: defaults_of(hint) if is_typeddict(hint) else copy.deepcopy(setting_in(hint).default)
        for name, hint in get_type_hints(section, include_extras=True).items()
    }


def setting_in(hint: Any) -> Setting:
    return next(each for each in hint.__metadata__ if isinstance(each, Setting))
