"""`unbraid run` and `unbraid discover` as Python calls."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from unbraid.errors import UserError
from unbraid.pipeline.job import causes_of_failure
from unbraid.pipeline.launch import Launch

Folder = str | PathLike[str]


@dataclass(frozen=True)
class Discovery:
    """Made by `unbraid.discover`."""

    report: Path

    @cached_property
    def axes(self) -> pl.DataFrame:
        """A row for each axis and value."""
        return pl.read_parquet(self.report.with_name("axes.parquet"), glob=False)

    @cached_property
    def assignments(self) -> pl.DataFrame:
        """A row for each response and axis, with your other columns."""
        return pl.read_parquet(self.report.with_name("assignments.parquet"), glob=False)


def discover(
    responses: Any,
    *,
    out: Folder,
    model: Folder | None = None,
    prompt_column: str | None = None,
    prompt_template: str | None = None,
    response_column: str | Sequence[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Discovery:
    """Find the axes in a file, a folder, a glob, a dataset, a data frame or a list of dicts.

    `settings` has any keys of the config, such as {"discover.most_axes": 5}.
    `overwrite` lets these responses replace the results that `out` holds from others.
    """
    columns = [response_column] if isinstance(response_column, str) else response_column
    flags = {"prompts.column": prompt_column, "prompts.template": prompt_template}
    given = flags | {"base.model": model, "responses.columns": columns}
    folder = _launch(out, False, {"responses": responses}, given, settings, overwrite)
    has_trained = (folder / "models").exists()
    return Discovery(folder / ("axes.html" if has_trained else "report.html"))


def run(
    prompts: Any = None,
    *,
    out: Folder,
    model: Folder | None = None,
    responses: Any = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Path:
    """Sample, search and train, as the command does. Returns the folder, for `unbraid.load`.

    `prompts` may be a list of texts or of conversations, or whatever `discover` takes.
    """
    sources = {"prompts": prompts, "responses": responses}
    return _launch(out, True, sources, {"base.model": model}, settings, overwrite)


def _launch(
    out: Folder,
    trains: bool,
    sources: Mapping[str, Any],
    flags: Mapping[str, Any],
    settings: Mapping[str, Any] | None,
    overwrite: bool,
) -> Path:
    given = {key: value for key, value in flags.items() if value} | dict(settings or {})
    plain = json.loads(json.dumps(given, default=str))
    sections = {
        key: each
        for key, each in plain.items()
        if isinstance(each, dict) and each and "." not in key
    }
    values = [(key, each) for key, each in plain.items() if key not in sections]
    folder, began = Path(out).expanduser().absolute(), time.time()
    launch = Launch(folder, "all", trains, sources, [sections], values, overwrites=overwrite)
    if launch.run():
        causes = causes_of_failure(folder / "logs", began)
        raise UserError("\n".join(causes) or "The run stopped. Its cause is printed above.")
    return folder
