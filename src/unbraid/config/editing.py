"""The editable config in a run's folder. Edits keep the user's comments and order."""

import filecmp
import shutil
from collections.abc import Iterable, MutableMapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from unbraid.errors import UserError
from unbraid.pipeline_files import PIPELINE
from unbraid.storage.atomic import atomically

Settings = MutableMapping[Any, Any]
CONFIG = "config.yaml"
# What a run writes, and Snakemake would delete first.
OURS = ["*.parquet", "metrics.csv", "report.html", "preview.html", "resolved_config.yaml"]
OURS += ["base", "models", "figures", "jobs", "assignments", "inputs", CONFIG]
PATHS = ("prompts.file", "base.model", "labeller", "vllm.python", "vllm.requirements")


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    return yaml


def open_config(out: Path, prompts: Path | None) -> Settings:
    """The folder's own, or a new one. A folder with other people's files in the way is refused."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Give --out a folder.")
    settings = read_yaml(out / CONFIG) if (out / CONFIG).is_file() else {}
    if settings.get("out") == ".":
        return settings
    for file in (file for pattern in OURS for file in out.glob(pattern)):
        if not (prompts and file.samefile(prompts)) or file.name == "prompts.parquet":
            raise UserError(
                f"{out} is not a folder of `unbraid run`, and {file.name} in it could be "
                "overwritten. Give --out a new folder."
            )
    return read_yaml(PIPELINE / "workflow" / "own_prompts.yaml")


def read_yaml(file: Path) -> Settings:
    try:
        settings = _yaml().load(file)
    except (OSError, YAMLError, UnicodeDecodeError) as error:
        raise UserError(f"{file} cannot be read as YAML in UTF-8. Mend it:\n{error}") from error
    if not isinstance(settings, dict):
        raise UserError(f"{file} must hold settings, such as `seed: 1`.")
    return settings


def parse_assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not (equals and all(key.split("."))):
        raise UserError(f"--set takes KEY=VALUE, such as train.steps=200; got {text!r}.")
    try:
        parsed = _yaml().load(value)
    except YAMLError as error:
        raise UserError(
            f"--set {key}: {value!r} is not YAML. Put text in double quotes."
        ) from error
    return key, parsed


def assign(settings: Settings, assignments: Iterable[tuple[str, Any]]) -> None:
    """Dots nest. A path is taken as seen from here, and stored so that it holds from anywhere."""
    for key, value in assignments:
        if key in PATHS and isinstance(value, str):
            file = value.rpartition(":")[0] if key == "labeller" else value
            if Path(file).expanduser().exists() or key in ("prompts.file", "labeller"):
                value = str(Path(value).expanduser().absolute())
        *sections, last = key.split(".")
        if sections[:1] == ["codes"] and len(sections) > 1:  # a group's name may have dots
            sections = ["codes", ".".join(sections[1:])]
        section = settings
        for name in sections:
            if not isinstance(section.get(name), dict):
                section[name] = {}
            section = section[name]
        # In quotes, or Snakemake's older YAML would read a word such as `no` as a flag.
        quoted = DoubleQuotedScalarString(value) if isinstance(value, str) else value
        section[int(last) if len(sections) == 2 and last.isdecimal() else last] = quoted


def save_config(settings: Settings, out: Path) -> None:
    """With a copy of the prompts, so that the folder can be moved and run again."""
    source = Path(settings.get("prompts", {}).get("file") or "")
    if source.is_absolute():
        copy = out / "inputs" / source.name
        # An untouched copy keeps its date, and so nothing reruns.
        if not (copy.exists() and filecmp.cmp(source, copy, shallow=False)):
            with atomically(copy) as partial:
                shutil.copyfile(source, partial)
        settings["prompts"]["file"] = DoubleQuotedScalarString(str(copy.relative_to(out)))
    with atomically(out / CONFIG) as partial:
        _yaml().dump(settings, partial)
