"""Adapts what Snakemake gives the Snakefile: its config, and users' files as inputs."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from unbraid.errors import UserError
from unbraid.seeds import stable_id
from unbraid.settings.yaml_text import as_written, parse_assignment, read_settings_file


def with_text_as_written(config: Mapping[str, Any], given: Any) -> Any:
    """Undo Snakemake's guesses at types. `given` is its record of the command line."""
    for file in given.configfiles:
        with suppress(UserError):  # Snakemake has read it, perhaps as a template
            config = as_written(config, read_settings_file(Path(file)))
    for text in given.config_args or []:
        with suppress(UserError):
            config = as_written(config, dict([parse_assignment(text, "--config")]))
    return config


def as_an_input(file: str | Path) -> str:
    """Return a file's path for a rule's input.

    Snakemake takes braces for wildcards, so a path that has them is replaced by a link.
    """
    if not re.search("[{}]", str(file)):
        return str(file)
    target = Path(file).absolute()
    link = Path(".snakemake/inputs", stable_id(str(target)), re.sub("[{}]", "_", target.name))
    if not link.is_symlink():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)
    return str(link)
