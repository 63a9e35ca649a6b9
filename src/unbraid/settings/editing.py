"""The editable config in a run's folder. Edits keep the user's comments and order."""

import copy
import os
import re
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from unbraid.errors import UserError
from unbraid.settings.validation import merged
from unbraid.settings.yaml_text import read_settings_file, text_of
from unbraid.storage.atomic import atomically
from unbraid.storage.migration import migrate_config
from unbraid.user_functions import TAUGHT, file_of, names_a_file

CONFIG = "config.yaml"
PATHS = (
    "prompts.file",
    "responses.file",
    "base.model",
    "encoder",
    "labeller",
    "verifier.function",
    "vllm.python",
    "vllm.requirements",
)


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    return yaml


class EditableConfig:
    def __init__(self, file: Path) -> None:
        self.values, self._folder = read_settings_file(file), file.parent
        migrate_config(self.values)
        try:
            self._document = _yaml().load(text_of(file))
        except (YAMLError, ValueError) as error:
            raise UserError(
                f"{file} cannot be edited ({error}). Put text in double quotes."
            ) from error
        migrate_config(self._document, warns=False)

    def set(self, key: str, value: Any) -> None:
        """Set one key, such as `train.steps`."""
        self._set(_path_of(key), value)

    def lay_over(self, overlay: Mapping[Any, Any], above: tuple[Any, ...] = ()) -> None:
        """Merge `overlay` into the config key by key, at every depth, as Snakemake does."""
        for key, value in overlay.items():
            if isinstance(value, dict) and value:
                self.lay_over(value, (*above, key))
            elif self._names_own_file([*above, key], value):
                self.put([*above, key], value)
            elif value != {}:
                self._set([*above, key], value)

    def lay_under(self, weaker: Mapping[Any, Any], above: tuple[Any, ...] = ()) -> None:
        """Merge `weaker` into the config, but only where a key has no value yet."""
        for key, value in weaker.items():
            if (own := self.get(".".join(map(str, (*above, key))))) is None:
                self.lay_over({key: value}, above)
            elif isinstance(own, dict) and isinstance(value, dict):
                self.lay_under(value, (*above, key))

    def apply(
        self, overlays: Sequence[Path | Mapping[str, Any]], settings: Sequence[tuple[str, Any]]
    ) -> None:
        """Merge some config files or mappings into the config, and then set some single keys."""
        for overlay in overlays:
            self.lay_over(_read_overlay(overlay))
        for key, value in settings:
            self.set(key, value)

    def get(self, key: str) -> Any:
        value: Any = self.values
        for name in key.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def from_anywhere(self) -> dict[Any, Any]:
        """Return the settings with absolute paths, which hold outside the run's folder too."""

        def absolute(key: list[Any], value: Any) -> Any:
            if isinstance(value, dict):
                return {name: absolute([*key, name], each) for name, each in value.items()}
            if not self._names_own_file(key, value):
                return value
            return TAUGHT * value.startswith(TAUGHT) + str(
                self._folder / value.removeprefix(TAUGHT)
            )

        return dict(absolute([], self.values))

    def save(self, file: Path) -> None:
        with atomically(file) as partial:
            _yaml().dump(self._document, partial)

    def _names_own_file(self, path: list[Any], value: Any) -> bool:
        """Whether the value is a path that exists as seen from the run's own folder."""
        if not _is_a_path(path, value):
            return False
        file = file_of(value) if names_a_file(value) else value
        return os.path.exists(self._folder / file)  # noqa: PTH110 (it never raises)

    def _set(self, path: list[Any], value: Any) -> None:
        if path == ["define"] and isinstance(value, dict) and value:
            self.put(path, {})
            return self.lay_over(value, ("define",))
        if _is_a_path(path, value):
            value = _from_anywhere(value, may_be_a_name=path[0] in ("base", "vllm", "encoder"))
        self.put(_with_axis_number(path), value)

    def put(self, path: Sequence[Any], value: Any) -> None:
        """Store the value as it is, without making a path absolute."""
        for section, write in ((self.values, copy.deepcopy), (self._document, _quoted)):
            for name in path[:-1]:
                key = next((each for each in section if str(each) == str(name)), write(name))
                if not isinstance(section.get(key), dict):
                    section[key] = {}
                section = section[key]
            section[path[-1]] = write(value)


def combined(
    overlays: Sequence[Path | Mapping[str, Any]], settings: Sequence[tuple[str, Any]]
) -> dict[str, Any]:
    """Return a plain config from some config files or mappings, and then some single keys."""
    config: dict[Any, Any] = reduce(merged, map(_read_overlay, overlays), {})
    for key, value in settings:
        *sections, name = _with_axis_number(_path_of(key))
        section = config
        for each in sections:
            if not isinstance(section.get(each), dict):
                section[each] = {}
            section = section[each]
        section[name] = value
    return config


def _read_overlay(overlay: Path | Mapping[str, Any]) -> dict[str, Any]:
    config = read_settings_file(overlay) if isinstance(overlay, Path) else dict(overlay)
    migrate_config(config := copy.deepcopy(config))
    return {key: value for key, value in config.items() if (key, value) != ("out", None)}


def _path_of(key: str) -> list[Any]:
    """Split a dotted key. The name of a group or of a defined axis may have dots of its own."""
    first, *others = key.split(".")
    if first == "axes" and len(others) > 1:
        return [first, ".".join(others[:-1]), others[-1]]
    return key.split(".", 1) if first == "define" else [first, *others]


def _with_axis_number(path: list[Any]) -> list[Any]:
    """Return the path of a key, in which the number of an axis under `axes` is an integer."""
    is_numbered = len(path) == 3 and path[0] == "axes" and re.fullmatch(r"[0-9]{1,9}", str(path[2]))
    return [*path[:2], int(path[2])] if is_numbered else path


def _is_a_path(key: Sequence[Any], value: Any) -> bool:
    if not isinstance(value, str) or value == "null":
        return False
    return names_a_file(value) if key[0] == "define" else ".".join(map(str, key)) in PATHS


def _from_anywhere(value: str, may_be_a_name: bool) -> str:
    """Make a path absolute. A model's name, which is no existing path, stays as it is."""
    if value.startswith(TAUGHT):
        return TAUGHT + _from_anywhere(value.removeprefix(TAUGHT), may_be_a_name)
    expanded = os.path.expanduser(value)  # noqa: PTH111 (these never raise)
    if may_be_a_name and not os.path.exists(expanded):  # noqa: PTH110
        return value
    return str(Path(expanded).absolute())


def _quoted(value: Any) -> Any:
    """Quote texts, so that no YAML reader takes a word such as `no` for a flag."""
    if isinstance(value, dict):
        return {_quoted(key): _quoted(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_quoted, value))
    if not isinstance(value, str):
        return value
    is_plain = re.fullmatch(r"[a-z][a-z_]{3,}", value) and value not in ("true", "false", "null")
    if re.fullmatch(r"[0-9](\.[0-9]+)?e-[0-9]", value):
        return _yaml().load(value)
    return value if is_plain else DoubleQuotedScalarString(value)
